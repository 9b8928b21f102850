#include "support/storage/memory_inode.h"

#include "base/lock.h"
#include "format/checksum_private.h"
#include "support/storage/memory_pages.h"

#include <stdatomic.h>

struct byte_range {
	uint64_t start, end;
};

struct memory_inode {
	atomic_size_t references;
	atomic_bool linked;
	pthread_mutex_t mutex;
	struct pages cached, durable;
	uint64_t low_size;           /* the least size since the last sync */
	struct byte_range *unsynced; /* oldest first; they may overlap */
	size_t unsynced_count, unsynced_capacity;
};

enum fate {
	FATE_KEPT,
	FATE_OLDER,
	FATE_ZEROED,
	FATE_GARBLED,
	FATE_TORN, /* kept up to some byte */
	FATE_COUNT,
};

struct memory_inode *memory_inode_new(void)
{
	struct memory_inode *inode = calloc(1, sizeof(*inode));

	if (inode) {
		atomic_init(&inode->references, 1);
		pthread_mutex_init(&inode->mutex, NULL);
	}
	return inode;
}

struct memory_inode *memory_inode_ref(struct memory_inode *inode)
{
	inode->references++;
	return inode;
}

void memory_inode_unref(struct memory_inode *inode)
{
	if (--inode->references > 0)
		return;

	pages_release(&inode->cached);
	pages_release(&inode->durable);
	free(inode->unsynced);
	pthread_mutex_destroy(&inode->mutex);
	free(inode);
}

void memory_inode_note_link(struct memory_inode *inode)
{
	inode->linked = true;
}

bool memory_inode_was_linked(const struct memory_inode *inode)
{
	return inode->linked;
}

uint64_t memory_inode_size(struct memory_inode *inode)
{
	WITH_MUTEX(&inode->mutex);
	return inode->cached.size;
}

uint64_t memory_inode_digest(struct memory_inode *inode)
{
	WITH_MUTEX(&inode->mutex);
	return pages_digest(&inode->cached);
}

int memory_inode_read(struct memory_inode *inode, uint64_t offset, const struct iovec *vectors,
		      size_t count)
{
	size_t size = iovec_total(vectors, count);

	WITH_MUTEX(&inode->mutex);
	if (size > 0 && (offset > inode->cached.size || size > inode->cached.size - offset))
		return -EUCLEAN;

	for (size_t i = 0; i < count; offset += vectors[i++].iov_len)
		pages_read(&inode->cached, offset, vectors[i].iov_base, vectors[i].iov_len);
	return 0;
}

static int note_unsynced(struct memory_inode *inode, struct byte_range range)
{
	size_t count = inode->unsynced_count;

	if (count > 0 && inode->unsynced[count - 1].end == range.start) {
		inode->unsynced[count - 1].end = range.end;
		return 0;
	}
	if (ARRAY_RESERVE(inode->unsynced, inode->unsynced_capacity, count + 1) < 0)
		return -ENOMEM;

	inode->unsynced[inode->unsynced_count++] = range;
	return 0;
}

int memory_inode_write(struct memory_inode *inode, uint64_t offset, const struct iovec *vectors,
		       uint64_t size)
{
	int r;

	if (size == 0)
		return 0;

	WITH_MUTEX(&inode->mutex);
	r = note_unsynced(inode, (struct byte_range){ offset, offset + size });
	for (; r == 0 && size > 0; vectors++) {
		size_t part = (size_t)MIN(size, vectors->iov_len);

		r = pages_write(&inode->cached, offset, slice_of(vectors->iov_base, part));
		offset += part;
		size -= part;
	}
	return r;
}

int memory_inode_resize(struct memory_inode *inode, uint64_t size)
{
	size_t kept = 0;
	int r;

	WITH_MUTEX(&inode->mutex);
	r = pages_resize(&inode->cached, size);
	if (r < 0)
		return r;

	for (size_t i = 0; i < inode->unsynced_count; i++) {
		struct byte_range range = inode->unsynced[i];

		range.end = MIN(range.end, size);
		if (range.start < range.end)
			inode->unsynced[kept++] = range;
	}
	inode->unsynced_count = kept;
	inode->low_size = MIN(inode->low_size, size);
	return 0;
}

/* Brings `disk`, which starts as the durable bytes, as far up to date as `landing` says. */
static int write_out(const struct memory_inode *inode, enum memory_landing landing,
		     struct pages *disk)
{
	int r = pages_resize(disk, MIN(disk->size, inode->low_size));

	for (size_t i = 0; r == 0 && i < inode->unsynced_count; i++) {
		struct byte_range range = inode->unsynced[i];

		r = pages_copy(&inode->cached, range.start,
			       range.start + memory_landed(landing, range.end - range.start), disk);
	}
	return r < 0 ? r : pages_resize(disk, inode->cached.size);
}

int memory_inode_sync(struct memory_inode *inode, enum memory_landing landing)
{
	WITH_MUTEX(&inode->mutex);
	if (landing != LANDS_NOTHING) {
		int r = write_out(inode, landing, &inode->durable);

		if (r < 0)
			return r;
		inode->low_size = inode->cached.size;
	}
	inode->unsynced_count = 0;
	return 0;
}

void memory_inode_drop_cache(struct memory_inode *inode, uint64_t offset)
{
	WITH_MUTEX(&inode->mutex);
	if (inode->unsynced_count == 0 &&
	    pages_copy(&inode->durable, offset, inode->cached.size, &inode->cached) < 0)
		abort(); /* there is nobody to tell */
}

static int flip_byte(struct pages *pages, uint64_t offset, uint8_t mask)
{
	uint8_t byte = 0;

	if (offset >= pages->size)
		return 0;

	pages_read(pages, offset, &byte, 1);
	byte ^= mask;
	return pages_write(pages, offset, slice_of(&byte, 1));
}

int memory_inode_flip(struct memory_inode *inode, uint64_t offset, uint8_t mask)
{
	int r;

	WITH_MUTEX(&inode->mutex);
	if (offset >= inode->cached.size)
		return -ERANGE;

	r = flip_byte(&inode->cached, offset, mask);
	return r < 0 ? r : flip_byte(&inode->durable, offset, mask);
}

/* ---- Crashes ---- */

static uint64_t roll(uint64_t *dice)
{
	*dice = checksum_bind(*dice, 0, 0);
	return *dice;
}

/* [start, end) lies within one block. */
static int harm_block(const struct pages *cached, uint64_t start, uint64_t end, enum fate fate,
		      uint64_t *dice, struct pages *disk)
{
	uint8_t bytes[MEMORY_BLOCK_SIZE] = { 0 };
	size_t size = (size_t)(end - start);

	if (fate == FATE_OLDER)
		return 0;
	if (fate == FATE_TORN)
		return pages_copy(cached, start, start + roll(dice) % size, disk);

	if (fate == FATE_GARBLED) {
		/* From a few bytes, which a parser may well get past, to all of them. */
		size_t from = roll(dice) % 2 ? 0 : (size_t)(roll(dice) % size);
		size_t to = roll(dice) % 2 ? size : MIN(size, from + 8);

		pages_read(cached, start, bytes, size);
		for (; from < to; from++)
			bytes[from] = (uint8_t)roll(dice);
	}
	return pages_write(disk, start, slice_of(bytes, size));
}

static uint64_t choose_size(const struct memory_inode *inode, uint64_t *dice)
{
	uint64_t high = MAX(inode->durable.size, inode->cached.size);

	switch (roll(dice) % 4) {
	case 0:
		return inode->durable.size;
	case 1:
		return inode->low_size + roll(dice) % (high - inode->low_size + 1);
	default:
		return inode->cached.size;
	}
}

static int write_out_randomly(const struct memory_inode *inode, uint64_t dice, struct pages *disk)
{
	/* Were harm always likely, a long tail would never survive far past its start. */
	static const unsigned harm_odds[] = { 1, 2, 2, 8, 64, UINT32_MAX };
	unsigned odds = harm_odds[roll(&dice) % ARRAY_SIZE(harm_odds)];
	uint64_t size = choose_size(inode, &dice);
	int r = 0;

	/* A file that was cut and grew again may show its old bytes or not. */
	if (inode->cached.size > inode->low_size && roll(&dice) % 2)
		r = pages_resize(disk, inode->low_size);

	for (size_t i = 0; i < inode->unsynced_count; i++) {
		struct byte_range range = inode->unsynced[i];

		for (uint64_t at = range.start, next; r == 0 && at < range.end; at = next) {
			enum fate fate = FATE_KEPT;

			next = memory_block_end(at, range.end);
			if (roll(&dice) % odds == 0)
				fate = (enum fate)(1 + roll(&dice) % (FATE_COUNT - 1));
			r = fate == FATE_KEPT
				    ? pages_copy(&inode->cached, at, next, disk)
				    : harm_block(&inode->cached, at, next, fate, &dice, disk);
		}
	}
	return r < 0 ? r : pages_resize(disk, size);
}

static int copy_unsynced(const struct memory_inode *inode, struct memory_inode *image)
{
	int r = pages_clone(&inode->cached, &image->cached);

	for (size_t i = 0; r == 0 && i < inode->unsynced_count; i++)
		r = note_unsynced(image, inode->unsynced[i]);
	image->low_size = inode->low_size;
	return r;
}

struct memory_inode *memory_inode_crash(struct memory_inode *inode, enum memory_crash crash,
					uint64_t seed)
{
	CLEANUP(memory_inode_unrefp) struct memory_inode *image = memory_inode_new();
	int r = 0;

	WITH_MUTEX(&inode->mutex);
	if (!image || pages_clone(&inode->durable, &image->durable) < 0)
		return NULL;

	if (crash == CRASH_PROCESS)
		return copy_unsynced(inode, image) < 0 ? NULL : TAKE(image);

	if (crash == CRASH_KEEP_ALL)
		r = write_out(inode, LANDS_ALL, &image->durable);
	else if (crash == CRASH_RANDOM)
		r = write_out_randomly(inode, seed, &image->durable);

	image->low_size = image->durable.size;
	return r < 0 || pages_clone(&image->durable, &image->cached) < 0 ? NULL : TAKE(image);
}
