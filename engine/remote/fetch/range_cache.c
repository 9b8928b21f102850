#include "remote/fetch/range_cache.h"

#include "base/list.h"
#include "base/lock.h"
#include "format/unseal.h"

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

	pthread_mutex_t mutex; /* never held across I/O */
	pthread_cond_t fetched;
	struct slot *slots, **chains;
	size_t hand, touched;
	struct list fetches;
	uint64_t streak; /* the readahead that last ran into the end of an object */
};

struct reading {
	struct range_cache *cache;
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

void range_cache_free(struct range_cache *cache)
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

int range_cache_new(struct file *file, uint64_t size, struct range_cache **ret)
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

/* ---- The index. All of this runs under the mutex. ---- */

/* Where the block's slot is linked, or would be. */
static struct slot **link_of(struct range_cache *cache, uint64_t key, uint64_t block)
{
	struct slot **link = &cache->chains[(key + block) % cache->slot_count];

	while (*link && ((*link)->key != key || (*link)->block != block))
		link = &(*link)->next;
	return link;
}

static void forget(struct range_cache *cache, struct slot *slot)
{
	*link_of(cache, slot->key, slot->block) = slot->next;
	slot->state = SLOT_FREE;
}

/* By the clock. NULL if all are being filled. */
static struct slot *claim_slot(struct range_cache *cache)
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
{
	list_for_each(link, &cache->fetches) {
		struct fetch *fetch = container_of(link, struct fetch, link);

		if (fetch->key == key && block - fetch->first < fetch->count)
			return fetch;
	}
	return NULL;
}

static bool is_at_hand(struct range_cache *cache, uint64_t key, uint64_t block)
{
	return *link_of(cache, key, block) || fetch_of(cache, key, block);
}

/* The longer the run of blocks that leads up to this one, the further it is worth reading on. */
static uint64_t plan_fetch(const struct reading *reading, uint64_t first)
{
	struct range_cache *cache = reading->cache;
	uint64_t key = reading->source->key, run = 0, count = 1, ahead, wanted;
	uint64_t left = (reading->source->size - 1) / cache->block_size + 1 - first;

	while (run < MIN(first, cache->fetch_blocks_max) && is_at_hand(cache, key, first - run - 1))
		run++;
	ahead = first == 0 ? cache->streak : 2 * run;
	wanted = MAX((reading->end - 1) / cache->block_size + 1 - first, ahead);
	wanted = MIN(wanted, cache->fetch_blocks_max);
	cache->streak = ahead >= left ? ahead : 0;

	while (count < MIN(wanted, left) && !is_at_hand(cache, key, first + count))
		count++;
	return count;
}

/* ---- Reading. These are called under the mutex, and drop it for I/O. ---- */

static size_t length_of(const struct reading *reading, uint64_t first, uint64_t count)
{
	size_t block_size = reading->cache->block_size;

	return (size_t)MIN(count * block_size, reading->source->size - first * block_size);
}

/* Hands over what is wanted of `count` blocks. */
static void deliver(struct reading *reading, const uint8_t *bytes, uint64_t first, uint64_t count)
{
	uint64_t start = first * reading->cache->block_size;
	uint64_t end = MIN(reading->end, start + length_of(reading, first, count));

	scatter_copy(&reading->to, bytes + (reading->offset - start),
		     (size_t)(end - reading->offset));
	reading->offset = end;
}

static uint64_t position_of(const struct range_cache *cache, const struct slot *slot)
{
	return (uint64_t)(slot - cache->slots) * cache->block_size;
}

/* The slot is not pinned: the hash also tells whether it was given away meanwhile. */
static bool read_slot(struct reading *reading, struct slot *slot)
{
	struct range_cache *cache = reading->cache;
	uint64_t block = slot->block, hash = slot->hash;
	size_t size = length_of(reading, block, 1);
	bool good;

	slot->recently_used = true;
	if (!cache->file) {
		deliver(reading, slot->memory, block, 1);
		return true;
	}

	pthread_mutex_unlock(&cache->mutex);
	good = file_read(cache->file, position_of(cache, slot), reading->block, size) == 0 &&
	       seal_whole_holds(slice_of(reading->block, size), hash);
	if (good)
		deliver(reading, reading->block, block, 1);
	pthread_mutex_lock(&cache->mutex);

	if (!good && *link_of(cache, reading->source->key, block) == slot)
		forget(cache, slot);
	return good;
}

static void keep_block(struct range_cache *cache, uint64_t key, uint64_t block, struct slice bytes)
{
	struct slot *slot = claim_slot(cache), **link;
	uint64_t hash = 0;
	int r = 0;

	if (!slot)
		return;

	pthread_mutex_unlock(&cache->mutex);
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
	pthread_mutex_lock(&cache->mutex);

	link = link_of(cache, key, block);
	slot->state = SLOT_FREE;
	if (r == 0 && !*link) {
		*slot = (struct slot){ key, block, hash, slot->memory, .state = SLOT_READY };
		*link = slot;
	}
}

static struct fetch *run_fetch(struct reading *reading, uint64_t first)
{
	struct range_cache *cache = reading->cache;
	struct range_source *source = reading->source;
	uint64_t count = plan_fetch(reading, first);
	size_t size = length_of(reading, first, count);
	struct fetch *fetch = malloc(sizeof(*fetch) + size);
	int r;

	if (!fetch)
		return NULL;

	*fetch = (struct fetch){ .key = source->key, .first = first, .count = count, .readers = 1 };
	list_append(&cache->fetches, &fetch->link);
	pthread_mutex_unlock(&cache->mutex);
	r = source->fetch(source, first * cache->block_size, fetch->bytes, size);
	pthread_mutex_lock(&cache->mutex);
	fetch->result = r;
	fetch->done = true;
	pthread_cond_broadcast(&cache->fetched);

	for (uint64_t i = 0; i < count && r == 0; i++)
		keep_block(cache, source->key, first + i,
			   slice_of(fetch->bytes + i * cache->block_size,
				    length_of(reading, first + i, 1)));
	list_remove(&fetch->link);
	return fetch;
}

/* Past the cache, and no further than `limit`. */
static int read_exactly(struct reading *reading, uint64_t limit)
{
	size_t size = (size_t)(MIN(reading->end, limit) - reading->offset);
	CLEANUP(freep) uint8_t *bytes = malloc(size);
	int r;

	if (!bytes)
		return -ENOMEM;

	pthread_mutex_unlock(&reading->cache->mutex);
	r = reading->source->fetch(reading->source, reading->offset, bytes, size);
	if (r == 0) {
		scatter_copy(&reading->to, bytes, size);
		reading->offset += size;
	}
	pthread_mutex_lock(&reading->cache->mutex);
	return r;
}

static int read_missing(struct reading *reading, uint64_t block)
{
	struct range_cache *cache = reading->cache;
	struct fetch *fetch = fetch_of(cache, reading->source->key, block);
	int r;

	if (reading->source->may_wait && !reading->source->may_wait())
		return -EREMOTEIO;

	if (fetch)
		fetch->readers++;
	else
		fetch = run_fetch(reading, block);
	if (!fetch)
		return -ENOMEM;

	while (!fetch->done)
		pthread_cond_wait(&cache->fetched, &cache->mutex);
	r = fetch->result;
	if (r == 0) {
		pthread_mutex_unlock(&cache->mutex);
		deliver(reading, fetch->bytes, fetch->first, fetch->count);
		pthread_mutex_lock(&cache->mutex);
	} else if (r == -EUCLEAN) {
		/* The source ends early, but perhaps only in what this reader does not want. */
		r = read_exactly(reading, (fetch->first + fetch->count) * cache->block_size);
	}
	if (--fetch->readers == 0)
		free(fetch);
	return r;
}

int range_cache_read(struct range_cache *cache, struct range_source *source, uint64_t offset,
		     const struct iovec *vectors, size_t count)
{
	CLEANUP(freep) uint8_t *buffer = malloc(cache->file ? cache->block_size : 1);
	struct reading reading = {
		cache, source, offset, offset + iovec_total(vectors, count), { vectors, 0 }, buffer,
	};
	int r = buffer ? 0 : -ENOMEM;

	WITH_MUTEX(&cache->mutex);
	while (r == 0 && reading.offset < reading.end) {
		uint64_t block = reading.offset / cache->block_size;
		struct slot *slot = *link_of(cache, source->key, block);

		if (!slot || !read_slot(&reading, slot))
			r = read_missing(&reading, block);
	}
	return r;
}
