/*
 * Eviction is S3-FIFO. A new block waits in a short probation queue, and enters
 * the main queue only if it is read there, or comes back soon after it left.
 *
 * The probation queue shrinks while next to nothing is read there, as under random
 * reads of a large store. A new block then replaces one that the processor still
 * has in its own cache, which is much cheaper, and more is left for the main queue.
 *
 * Lookups walk the hash chains without the lock. That is safe because a shard
 * recycles its `struct block`s and frees none before the end: a reader may
 * stray onto one that has changed its key, so it checks again once it holds it.
 */
#include "env/cache.h"

#include "base/list.h"
#include "base/lock.h"

#include <errno.h>
#include <stdatomic.h>

#define SHARDS_MAX 16
#define SHARD_BYTES_MIN (256 * KIB)
#define BYTES_PER_BUCKET (2 * KIB)
#define BUCKETS_MAX ((size_t)1 << 22) /* in a shard */
#define PROBATION_SHARE 10
#define PROBATION_BYTES_MIN (8 * KIB)
/* The queue keeps its length while one block in this many is read there. */
#define PROBATION_REWARD 16
/* Memory comes in four sizes to each doubling, so that what one block leaves fits the next. */
#define SIZE_CLASS_BITS 2
#define REUSED_BYTES_MAX (64 * KIB)
#define BLOCKS_PER_SLAB 32
#define USES_MAX 3
/* Recycling could lead a reader in circles. Giving up is only a miss. */
#define CHAIN_STEPS_MAX 256
#define STRIPE_BITS 6
#define CACHE_LINE_SIZE 64
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct block {
	_Atomic uint64_t file, offset;
	struct block *_Atomic next; /* in its bucket */
	atomic_uint refs;           /* the cache holds one; 0 while it is spare */
	atomic_uchar uses;
	bool on_probation;
	struct slice bytes;
	struct block_memory memory;
	struct shard *shard; /* NULL if it was never cached */
	struct list link;    /* in a queue, or among the spares */
};

/* Lookups touch fewer pages when blocks lie side by side, and not each next to its bytes. */
struct slab {
	struct block blocks[BLOCKS_PER_SLAB];
	struct slab *next;
};

struct shard {
	mutex_t mutex;
	struct list probation GUARDED_BY(mutex);
	struct list main GUARDED_BY(mutex);
	struct list spares GUARDED_BY(mutex);
	struct slab *slabs GUARDED_BY(mutex);
	uint64_t bytes GUARDED_BY(mutex);
	uint64_t probation_bytes GUARDED_BY(mutex);
	uint64_t probation_limit GUARDED_BY(mutex);
	uint64_t chance GUARDED_BY(mutex);
	struct block_memory reusable GUARDED_BY(mutex); /* of the last block evicted */
	uint8_t padding[CACHE_LINE_SIZE];
};

enum counter {
	COUNT_HITS,
	COUNT_MISSES,
	COUNT_FILTER_POSITIVES,
	COUNT_FILTER_NEGATIVES,
	COUNTERS,
};

struct stripe {
	uint8_t padding[CACHE_LINE_SIZE];
	_Atomic uint64_t counts[COUNTERS];
};

struct cache {
	/* A bucket, and a pair of ghosts, belongs to the shard that its low bits name. */
	struct block *_Atomic *buckets;
	uint32_t (*ghosts)[2]; /* fingerprints of keys evicted on probation; two for four buckets */
	size_t bucket_mask, shard_mask;
	uint64_t shard_capacity;
	struct stripe stripes[1 << STRIPE_BITS];
	struct shard shards[SHARDS_MAX];
};

static uint64_t key_hash(struct cache_key key)
{
	uint64_t hash = (key.file * GOLDEN_RATIO + key.offset) * GOLDEN_RATIO;

	hash = (hash ^ hash >> 32) * GOLDEN_RATIO;
	return hash ^ hash >> 32;
}

static struct cache_key block_key(const struct block *block)
{
	return (struct cache_key){ atomic_load_explicit(&block->file, memory_order_relaxed),
				   atomic_load_explicit(&block->offset, memory_order_relaxed) };
}

static bool block_has_key(const struct block *block, struct cache_key key)
{
	struct cache_key own = block_key(block);

	return own.offset == key.offset && own.file == key.file;
}

static uint64_t charge_of(struct block_memory memory)
{
	return memory.size + sizeof(struct block);
}

static void count(struct cache *cache, enum counter counter)
{
	uint64_t stripe = (uint64_t)pthread_self() * GOLDEN_RATIO >> (64 - STRIPE_BITS);

	atomic_fetch_add_explicit(&cache->stripes[stripe].counts[counter], 1, memory_order_relaxed);
}

UNSHARED int cache_new(uint64_t capacity, struct cache **ret)
{
	struct cache *cache = calloc(1, sizeof(*cache));
	size_t shards = 1, buckets = 4;

	if (!cache)
		return -ENOMEM;

	while (shards < SHARDS_MAX && capacity / shards >= 2 * SHARD_BYTES_MIN)
		shards *= 2;
	cache->shard_capacity = capacity / shards;
	while (buckets < BUCKETS_MAX && buckets * BYTES_PER_BUCKET < cache->shard_capacity)
		buckets *= 2;
	buckets *= shards;
	cache->shard_mask = shards - 1;
	cache->bucket_mask = buckets - 1;

	for (size_t i = 0; i < shards; i++) {
		pthread_mutex_init(&cache->shards[i].mutex, NULL);
		list_init(&cache->shards[i].probation);
		list_init(&cache->shards[i].main);
		list_init(&cache->shards[i].spares);
		cache->shards[i].probation_limit = cache->shard_capacity / PROBATION_SHARE;
	}

	cache->buckets = calloc(buckets, sizeof(*cache->buckets));
	cache->ghosts = calloc(buckets / 4, sizeof(*cache->ghosts));
	if (!cache->buckets || !cache->ghosts) {
		cache_free(cache);
		return -ENOMEM;
	}
	*ret = cache;
	return 0;
}

static void free_slabs(struct slab *slab)
{
	while (slab) {
		struct slab *next = slab->next;

		for (size_t i = 0; i < BLOCKS_PER_SLAB; i++)
			free(slab->blocks[i].memory.start);
		free(slab);
		slab = next;
	}
}

UNSHARED void cache_free(struct cache *cache)
{
	if (!cache)
		return;

	for (size_t i = 0; i <= cache->shard_mask; i++) {
		free_slabs(cache->shards[i].slabs);
		free(cache->shards[i].reusable.start);
		pthread_mutex_destroy(&cache->shards[i].mutex);
	}
	free((void *)cache->buckets);
	free(cache->ghosts);
	free(cache);
}

struct slice block_bytes(const struct block *block)
{
	return block->bytes;
}

/* True if that was the last reference. */
static bool block_drop(struct block *block)
{
	return atomic_fetch_sub_explicit(&block->refs, 1, memory_order_acq_rel) == 1;
}

void block_unref(struct block *block)
{
	if (!block || !block_drop(block))
		return;

	free(TAKE(block->memory.start));
	if (block->shard) {
		WITH_MUTEX(&block->shard->mutex);

		list_append(&block->shard->spares, &block->link);
	} else {
		free(block);
	}
}

static bool block_try_ref(struct block *block)
{
	unsigned refs = atomic_load_explicit(&block->refs, memory_order_relaxed);

	while (refs > 0)
		if (atomic_compare_exchange_weak_explicit(&block->refs, &refs, refs + 1,
							  memory_order_acquire,
							  memory_order_relaxed))
			return true;
	return false;
}

static struct block *find(struct cache *cache, struct cache_key key, uint64_t hash)
{
	struct block *block = atomic_load(&cache->buckets[hash & cache->bucket_mask]);

	for (unsigned steps = 0; block && steps < CHAIN_STEPS_MAX; steps++) {
		if (block_has_key(block, key))
			return block;
		block = atomic_load(&block->next);
	}
	return NULL;
}

struct block *cache_peek(struct cache *cache, struct cache_key key)
{
	struct block *block = cache ? find(cache, key, key_hash(key)) : NULL;

	if (!block || !block_try_ref(block))
		return NULL;
	if (block_has_key(block, key))
		return block;

	block_unref(block);
	return NULL;
}

static unsigned get_uses(const struct block *block)
{
	return atomic_load_explicit(&block->uses, memory_order_relaxed);
}

/* Racing updates may lose a use, which costs nothing but accuracy. */
static void set_uses(struct block *block, unsigned uses)
{
	atomic_store_explicit(&block->uses, (unsigned char)uses, memory_order_relaxed);
}

struct block *cache_lookup(struct cache *cache, struct cache_key key)
{
	struct block *block = cache_peek(cache, key);

	if (block) {
		unsigned uses = get_uses(block);

		__builtin_prefetch(block->bytes.data);
		if (uses < USES_MAX)
			set_uses(block, uses + 1);
	}
	if (cache)
		count(cache, block ? COUNT_HITS : COUNT_MISSES);
	return block;
}

static void enqueue(struct shard *shard, struct block *block, bool on_probation)
	REQUIRES(shard->mutex)
{
	block->on_probation = on_probation;
	list_append(on_probation ? &shard->probation : &shard->main, &block->link);
	shard->bytes += charge_of(block->memory);
	if (on_probation)
		shard->probation_bytes += charge_of(block->memory);
}

static void dequeue(struct shard *shard, struct block *block) REQUIRES(shard->mutex)
{
	list_remove(&block->link);
	shard->bytes -= charge_of(block->memory);
	if (block->on_probation)
		shard->probation_bytes -= charge_of(block->memory);
}

static void evict(struct cache *cache, struct shard *shard, struct block *block, uint64_t hash)
	REQUIRES(shard->mutex)
{
	struct block *_Atomic *link = &cache->buckets[hash & cache->bucket_mask];

	while (atomic_load(link) != block)
		link = &atomic_load(link)->next;
	atomic_store_explicit(link, atomic_load(&block->next), memory_order_release);

	dequeue(shard, block);
	if (!block_drop(block))
		return;

	if (block->memory.size <= REUSED_BYTES_MAX) {
		free(shard->reusable.start);
		shard->reusable =
			(struct block_memory){ TAKE(block->memory.start), block->memory.size };
	}
	free(TAKE(block->memory.start));
	list_append(&shard->spares, &block->link);
}

static uint32_t *ghosts_of(struct cache *cache, uint64_t hash)
{
	return cache->ghosts[hash & cache->bucket_mask >> 2];
}

static uint32_t fingerprint(uint64_t hash)
{
	return (uint32_t)(hash >> 32) | 1;
}

/* By chance, or keys that share a place and are read in turn would erase each other for ever. */
static void add_ghost(struct cache *cache, struct shard *shard, uint64_t hash)
	REQUIRES(shard->mutex)
{
	shard->chance = (shard->chance + hash) * GOLDEN_RATIO;
	ghosts_of(cache, hash)[shard->chance >> 63] = fingerprint(hash);
}

static void adapt_probation(const struct cache *cache, struct shard *shard, uint64_t charge,
			    bool was_read) REQUIRES(shard->mutex)
{
	uint64_t limit = shard->probation_limit;

	limit = was_read ? limit + PROBATION_REWARD * charge : limit - MIN(limit, charge);
	shard->probation_limit =
		MIN(MAX(limit, PROBATION_BYTES_MIN), cache->shard_capacity / PROBATION_SHARE);
}

static void make_room(struct cache *cache, struct shard *shard, uint64_t charge)
	REQUIRES(shard->mutex)
{
	/* Bounds the loop against concurrent hits. Without those, all uses reach 0 sooner. */
	uint64_t second_chances = shard->bytes / sizeof(struct block) * USES_MAX;

	while (shard->bytes + charge > cache->shard_capacity) {
		bool on_probation =
			list_empty(&shard->main) || shard->probation_bytes > shard->probation_limit;
		struct list *queue = on_probation ? &shard->probation : &shard->main;
		struct block *block = container_of(queue->next, struct block, link);
		unsigned uses = get_uses(block);

		if (on_probation)
			adapt_probation(cache, shard, charge_of(block->memory), uses > 0);
		if (uses > 0 && second_chances > 0) {
			second_chances--;
			set_uses(block, uses - 1);
			dequeue(shard, block);
			enqueue(shard, block, false);
		} else {
			uint64_t hash = key_hash(block_key(block));

			if (on_probation)
				add_ghost(cache, shard, hash);
			evict(cache, shard, block, hash);
		}
	}
}

static bool add_slab(struct shard *shard) REQUIRES(shard->mutex)
{
	struct slab *slab = calloc(1, sizeof(*slab));

	if (!slab)
		return false;

	slab->next = shard->slabs;
	shard->slabs = slab;
	for (size_t i = 0; i < BLOCKS_PER_SLAB; i++) {
		slab->blocks[i].shard = shard;
		list_append(&shard->spares, &slab->blocks[i].link);
	}
	return true;
}

/* A block with no references, or NULL. */
static struct block *take_spare(struct shard *shard) REQUIRES(shard->mutex)
{
	struct block *block;

	if (list_empty(&shard->spares) && !add_slab(shard))
		return NULL;

	block = container_of(shard->spares.prev, struct block, link);
	list_remove(&block->link);
	return block;
}

/* Takes `*memory` only if it makes a new block. */
static struct block *admit(struct cache *cache, struct cache_key key, enum cache_priority priority,
			   struct block_memory *memory, struct slice bytes)
{
	uint64_t hash = key_hash(key);
	struct shard *shard = &cache->shards[hash & cache->shard_mask];
	struct block *_Atomic *bucket = &cache->buckets[hash & cache->bucket_mask];
	WITH_MUTEX(&shard->mutex);
	struct block *block = find(cache, key, hash);
	const uint32_t *ghosts = ghosts_of(cache, hash);
	bool returning = ghosts[0] == fingerprint(hash) || ghosts[1] == fingerprint(hash);

	if (block) {
		atomic_fetch_add_explicit(&block->refs, 1, memory_order_relaxed);
		return block;
	}

	make_room(cache, shard, charge_of(*memory));
	block = take_spare(shard);
	if (!block)
		return NULL;

	block->memory = *memory;
	memory->start = NULL;
	block->bytes = bytes;
	set_uses(block, priority == CACHE_FAVOURED);
	enqueue(shard, block, priority == CACHE_ORDINARY && !returning);
	atomic_store_explicit(&block->file, key.file, memory_order_relaxed);
	atomic_store_explicit(&block->offset, key.offset, memory_order_relaxed);
	atomic_store_explicit(&block->next, atomic_load(bucket), memory_order_release);
	atomic_store_explicit(&block->refs, 2, memory_order_release);
	atomic_store_explicit(bucket, block, memory_order_release);
	return block;
}

static size_t size_class(size_t size)
{
	size_t step =
		((size_t)1 << (63 - __builtin_clzll(size | CACHE_LINE_SIZE))) >> SIZE_CLASS_BITS;

	return (MAX(size, 1) + step - 1) & ~(step - 1);
}

struct block_memory cache_allocate(struct cache *cache, struct cache_key key, size_t size)
{
	if (cache && size <= REUSED_BYTES_MAX) {
		struct shard *shard = &cache->shards[key_hash(key) & cache->shard_mask];
		WITH_MUTEX(&shard->mutex);

		size = size_class(size);
		if (shard->reusable.start && shard->reusable.size == size)
			return (struct block_memory){ TAKE(shard->reusable.start), size };
	}
	return (struct block_memory){ malloc(MAX(size, 1)), size };
}

int cache_insert(struct cache *cache, struct cache_key key, enum cache_priority priority,
		 struct block_memory memory, struct slice bytes, struct block **ret)
{
	struct block *block;

	if (cache && charge_of(memory) <= cache->shard_capacity) {
		block = admit(cache, key, priority, &memory, bytes);
	} else {
		block = malloc(sizeof(*block));
		if (block)
			*block = (struct block){ .refs = 1,
						 .bytes = bytes,
						 .memory.start = TAKE(memory.start) };
	}
	free(memory.start);
	if (!block)
		return -ENOMEM;

	*ret = block;
	return 0;
}

void cache_erase(struct cache *cache, struct cache_key key)
{
	uint64_t hash = key_hash(key);

	if (cache && find(cache, key, hash)) {
		struct shard *shard = &cache->shards[hash & cache->shard_mask];
		WITH_MUTEX(&shard->mutex);
		struct block *block = find(cache, key, hash);

		if (block)
			evict(cache, shard, block, hash);
	}
}

void cache_count_filter(struct cache *cache, bool negative)
{
	if (cache)
		count(cache, negative ? COUNT_FILTER_NEGATIVES : COUNT_FILTER_POSITIVES);
}

void cache_stats(struct cache *cache, struct cache_stats *ret)
{
	*ret = (struct cache_stats){ 0 };
	if (!cache)
		return;

	for (size_t i = 0; i < ARRAY_SIZE(cache->stripes); i++) {
		const _Atomic uint64_t *counts = cache->stripes[i].counts;

		ret->hits += counts[COUNT_HITS];
		ret->misses += counts[COUNT_MISSES];
		ret->filter_probes += counts[COUNT_FILTER_POSITIVES];
		ret->filter_negatives += counts[COUNT_FILTER_NEGATIVES];
	}
	ret->filter_probes += ret->filter_negatives;

	for (size_t i = 0; i <= cache->shard_mask; i++) {
		WITH_MUTEX(&cache->shards[i].mutex);

		ret->bytes += cache->shards[i].bytes;
	}
}
