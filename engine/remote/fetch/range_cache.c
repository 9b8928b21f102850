#include "remote/fetch/range_cache.h"

#include "base/list.h"
#include "base/lock.h"
#include "format/unseal.h"

#include <assert.h>

#define BLOCK_SIZE_MAX (64 * KIB)
#define BLOCK_SIZE_MIN KIB
#define SLOTS_MIN 16
#define SLOTS_MAX (UINT64_C(1) << 18) /* which bounds the index */
#define FETCH_SIZE_MAX (8 * MIB)

struct slot {
	uint64_t key, block, hash;
	uint8_t *memory;   /* without a file; made on first use */
	struct slot *next; /* in its chain */
	enum {
		SLOT_FREE,
		SLOT_FILLING,
		SLOT_READY
	} state;
	bool recently_used;
};

/* Blocks on their way. The last reader to leave frees it. */
struct fetch {
	struct list link;
	uint64_t key, first, count;
	unsigned readers;
	bool done;
	int result;
	uint8_t bytes[];
};

struct range_cache {
	struct file *file; /* or NULL */
	size_t block_size, slot_count;
	uint64_t fetch_blocks_max;

	struct slot *slots; /* a filling one belongs to its thread, and the rest to the mutex */

	mutex_t mutex; /* never held across I/O */
	pthread_cond_t fetched;
	struct slot **chains GUARDED_BY(mutex);
	size_t hand GUARDED_BY(mutex);    /* the next slot that CLOCK eviction looks at */
	size_t touched GUARDED_BY(mutex); /* the slots that have ever been used */
	struct list fetches GUARDED_BY(mutex);
	/* A scan that has reached an object's end starts the next with this readahead. */
	uint64_t carried_readahead GUARDED_BY(mutex);
};

struct range_reader {
	size_t block_size;
	struct range_source *source;
	uint64_t offset, end;
	struct scatter to;
	uint8_t *block; /* for one that comes from the file */
};

void scatter_copy(struct scatter *to, const uint8_t *bytes, size_t size)
{
	while (size > 0) {
		size_t part = MIN(size, to->vector->iov_len - to->filled);

		if (part > 0)
			memcpy((uint8_t *)to->vector->iov_base + to->filled, bytes, part);
		bytes += part;
		size -= part;
		to->filled += part;
		if (to->filled == to->vector->iov_len)
			*to = (struct scatter){ to->vector + 1, 0 };
	}
}

UNSHARED void range_cache_free(struct range_cache *cache)
{
	file_closep(&cache->file);
	pthread_cond_destroy(&cache->fetched);
	pthread_mutex_destroy(&cache->mutex);
	for (size_t i = 0; i < cache->touched; i++)
		free(cache->slots[i].memory);
	free(cache->slots);
	free(cache->chains);
	free(cache);
}

UNSHARED int range_cache_new(struct file *file, uint64_t size, struct range_cache **ret)
{
	struct range_cache *cache = calloc(1, sizeof(*cache));
	uint64_t block_size = MAX(MIN(size / SLOTS_MIN, BLOCK_SIZE_MAX), BLOCK_SIZE_MIN);
	uint64_t slots = MAX(MIN(size / block_size, SLOTS_MAX), SLOTS_MIN);

	if (!cache) {
		file_closep(&file);
		return -ENOMEM;
	}
	cache->file = file;
	cache->block_size = (size_t)block_size;
	cache->slot_count = (size_t)slots;
	cache->fetch_blocks_max = MIN(FETCH_SIZE_MAX / block_size, slots / 4);
	pthread_mutex_init(&cache->mutex, NULL);
	pthread_cond_init(&cache->fetched, NULL);
	list_init(&cache->fetches);

	cache->slots = calloc(cache->slot_count, sizeof(*cache->slots));
	cache->chains = calloc(cache->slot_count, sizeof(struct slot *));
	if (!cache->slots || !cache->chains) {
		range_cache_free(cache);
		return -ENOMEM;
	}
	*ret = cache;
	return 0;
}

uint64_t range_cache_bytes(struct range_cache *cache)
{
	WITH_MUTEX(&cache->mutex);
	return (uint64_t)cache->touched * cache->block_size;
}

/* ---- The index ---- */

/* Where the block's slot is linked, or would be. */
static struct slot **link_of(struct range_cache *cache, uint64_t key, uint64_t block)
	REQUIRES(cache->mutex)
{
	struct slot **link = &cache->chains[(key + block) % cache->slot_count];

	while (*link && ((*link)->key != key || (*link)->block != block))
		link = &(*link)->next;
	return link;
}

static void forget(struct range_cache *cache, struct slot *slot) REQUIRES(cache->mutex)
{
	*link_of(cache, slot->key, slot->block) = slot->next;
	slot->state = SLOT_FREE;
}

/* Evicts by the CLOCK algorithm. NULL if all are being filled. */
static struct slot *claim_slot(struct range_cache *cache) REQUIRES(cache->mutex)
{
	for (size_t steps = 2 * cache->slot_count; steps > 0; steps--) {
		struct slot *slot = &cache->slots[cache->hand];

		cache->touched = MAX(cache->touched, cache->hand + 1);
		cache->hand = (cache->hand + 1) % cache->slot_count;
		if (slot->state == SLOT_READY && !slot->recently_used)
			forget(cache, slot);
		slot->recently_used = false;
		if (slot->state == SLOT_FREE) {
			slot->state = SLOT_FILLING;
			return slot;
		}
	}
	return NULL;
}

static struct fetch *fetch_of(struct range_cache *cache, uint64_t key, uint64_t block)
	REQUIRES(cache->mutex)
{
	list_for_each(link, &cache->fetches) {
		struct fetch *fetch = container_of(link, struct fetch, link);

		if (fetch->key == key && block - fetch->first < fetch->count)
			return fetch;
	}
	return NULL;
}

static bool is_cached_or_coming(struct range_cache *cache, uint64_t key, uint64_t block)
	REQUIRES(cache->mutex)
{
	return *link_of(cache, key, block) || fetch_of(cache, key, block);
}

/* The longer the run of blocks that leads up to this one, the further it is worth reading on. */
static uint64_t plan_fetch(struct range_cache *cache, const struct range_reader *reader,
			   uint64_t first) REQUIRES(cache->mutex)
{
	uint64_t key = reader->source->key, run = 0, count = 1, ahead, wanted;
	uint64_t left = (reader->source->size - 1) / cache->block_size + 1 - first;

	while (run < MIN(first, cache->fetch_blocks_max) &&
	       is_cached_or_coming(cache, key, first - run - 1))
		run++;
	ahead = first == 0 ? cache->carried_readahead : 2 * run;
	wanted = MAX((reader->end - 1) / cache->block_size + 1 - first, ahead);
	wanted = MIN(wanted, cache->fetch_blocks_max);
	cache->carried_readahead = ahead >= left ? ahead : 0;

	while (count < MIN(wanted, left) && !is_cached_or_coming(cache, key, first + count))
		count++;
	return count;
}

/* ---- Reading, which drops the mutex for I/O ---- */

static size_t length_of(const struct range_reader *reader, uint64_t first, uint64_t count)
{
	return (size_t)MIN(count * reader->block_size,
			   reader->source->size - first * reader->block_size);
}

/* Hands over what is wanted of `count` blocks. */
static void deliver(struct range_reader *reader, const uint8_t *bytes, uint64_t first,
		    uint64_t count)
{
	uint64_t start = first * reader->block_size;
	uint64_t end = MIN(reader->end, start + length_of(reader, first, count));

	scatter_copy(&reader->to, bytes + (reader->offset - start), (size_t)(end - reader->offset));
	reader->offset = end;
}

static uint64_t position_of(const struct range_cache *cache, const struct slot *slot)
{
	return (uint64_t)(slot - cache->slots) * cache->block_size;
}

/* The slot is not pinned: the hash also tells whether it was given away meanwhile. */
static bool read_slot(struct range_cache *cache, struct range_reader *reader, struct slot *slot)
	REQUIRES(cache->mutex)
{
	uint64_t block = slot->block, hash = slot->hash;
	size_t size = length_of(reader, block, 1);
	bool good;

	slot->recently_used = true;
	if (!cache->file) {
		deliver(reader, slot->memory, block, 1);
		return true;
	}

	mutex_unlock(&cache->mutex);
	good = file_read(cache->file, position_of(cache, slot), reader->block, size) == 0 &&
	       seal_whole_holds(slice_of(reader->block, size), hash);
	if (good)
		deliver(reader, reader->block, block, 1);
	mutex_lock(&cache->mutex);

	if (!good && *link_of(cache, reader->source->key, block) == slot)
		forget(cache, slot);
	return good;
}

static void keep_block(struct range_cache *cache, uint64_t key, uint64_t block, struct slice bytes)
	REQUIRES(cache->mutex)
{
	struct slot *slot = claim_slot(cache), **link;
	uint64_t hash = 0;
	int r = 0;

	if (!slot)
		return;

	mutex_unlock(&cache->mutex);
	if (cache->file) {
		hash = seal_whole(bytes);
		r = file_write(cache->file, position_of(cache, slot), bytes);
	} else {
		slot->memory = slot->memory ?: malloc(cache->block_size);
		if (slot->memory)
			slice_copy_to(bytes, slot->memory);
		else
			r = -ENOMEM;
	}
	mutex_lock(&cache->mutex);

	link = link_of(cache, key, block);
	slot->state = SLOT_FREE;
	if (r == 0 && !*link) {
		*slot = (struct slot){ key, block, hash, slot->memory, .state = SLOT_READY };
		*link = slot;
	}
}

static struct fetch *run_fetch(struct range_cache *cache, struct range_reader *reader,
			       uint64_t first) REQUIRES(cache->mutex)
{
	struct range_source *source = reader->source;
	uint64_t count = plan_fetch(cache, reader, first);
	size_t size = length_of(reader, first, count);
	struct fetch *fetch = malloc(sizeof(*fetch) + size);
	int r;

	if (!fetch)
		return NULL;

	*fetch = (struct fetch){ .key = source->key, .first = first, .count = count, .readers = 1 };
	list_append(&cache->fetches, &fetch->link);
	mutex_unlock(&cache->mutex);
	r = source->fetch(source, first * cache->block_size, fetch->bytes, size);
	mutex_lock(&cache->mutex);
	fetch->result = r;
	fetch->done = true;
	pthread_cond_broadcast(&cache->fetched);

	for (uint64_t i = 0; i < count && r == 0; i++)
		keep_block(cache, source->key, first + i,
			   slice_of(fetch->bytes + i * cache->block_size,
				    length_of(reader, first + i, 1)));
	list_remove(&fetch->link);
	return fetch;
}

/* Fetches only the wanted bytes before `limit`, and does not cache them. */
static int read_exactly(struct range_cache *cache, struct range_reader *reader, uint64_t limit)
	REQUIRES(cache->mutex)
{
	size_t size = (size_t)(MIN(reader->end, limit) - reader->offset);
	CLEANUP(freep) uint8_t *bytes = malloc(size);
	int r;

	if (!bytes)
		return -ENOMEM;

	mutex_unlock(&cache->mutex);
	r = reader->source->fetch(reader->source, reader->offset, bytes, size);
	if (r == 0) {
		scatter_copy(&reader->to, bytes, size);
		reader->offset += size;
	}
	mutex_lock(&cache->mutex);
	return r;
}

static int read_missing(struct range_cache *cache, struct range_reader *reader, uint64_t block)
	REQUIRES(cache->mutex)
{
	struct fetch *fetch = fetch_of(cache, reader->source->key, block);
	int r;

	if (reader->source->may_wait && !reader->source->may_wait())
		return -EREMOTEIO;

	if (fetch)
		fetch->readers++;
	else
		fetch = run_fetch(cache, reader, block);
	if (!fetch)
		return -ENOMEM;

	while (!fetch->done)
		pthread_cond_wait(&cache->fetched, &cache->mutex);
	r = fetch->result;
	if (r == 0) {
		mutex_unlock(&cache->mutex);
		deliver(reader, fetch->bytes, fetch->first, fetch->count);
		mutex_lock(&cache->mutex);
	} else if (r == -EUCLEAN) {
		/* The source ends early, but perhaps only in what this reader does not want. */
		r = read_exactly(cache, reader, (fetch->first + fetch->count) * cache->block_size);
	}
	if (--fetch->readers == 0)
		free(fetch);
	return r;
}

int range_cache_read(struct range_cache *cache, struct range_source *source, uint64_t offset,
		     const struct iovec *vectors, size_t count)
{
	CLEANUP(freep) uint8_t *buffer = malloc(cache->file ? cache->block_size : 1);
	struct range_reader reader = {
		cache->block_size, source, offset, offset + iovec_total(vectors, count),
		{ vectors, 0 },    buffer,
	};
	int r = buffer ? 0 : -ENOMEM;

	assert(reader.end <= source->size || reader.end == offset);
	WITH_MUTEX(&cache->mutex);
	while (r == 0 && reader.offset < reader.end) {
		uint64_t block = reader.offset / cache->block_size;
		struct slot *slot = *link_of(cache, source->key, block);

		if (!slot || !read_slot(cache, &reader, slot))
			r = read_missing(cache, &reader, block);
	}
	return r;
}
