/*
 * The block cache: sharded, bounded in bytes, and resistant to scans, since a
 * block that is read once cannot push out those that are read again. Thread-safe.
 */
#pragma once

#include "base/macros.h"
#include "base/slice.h"

struct cache;

/* Counted and immutable once shared. It outlives its eviction while it is held. */
struct block;

MUST_CHECK int cache_new(uint64_t capacity, struct cache **ret);
/* Every block must have been released. */
void cache_free(struct cache *cache);

struct slice block_bytes(const struct block *block);
void block_unref(struct block *block);
DEFINE_CLEANUP(struct block, block_unref)

/* The calls below accept a NULL cache, which holds nothing. */

struct cache_key {
	uint64_t file, offset;
};

enum cache_priority {
	CACHE_ORDINARY, /* leaves soon unless it is read again */
	CACHE_FAVOURED, /* leads to many other blocks, so it needs no second read to stay */
};

/* The block, to release, or NULL. Takes no lock, and writes no shared memory but the block's. */
struct block *cache_lookup(struct cache *cache, struct cache_key key);

/* As cache_lookup(), but it is not counted and does not help the block to stay. */
struct block *cache_peek(struct cache *cache, struct cache_key key);

/* From malloc(). */
struct block_memory {
	uint8_t *start;
	size_t size;
};

/*
 * At least `size` bytes for the block of `key`; `start` is NULL if there is no memory. A full
 * cache hands out what it has just evicted, which spares the allocator, and keeps the heap
 * of each thread that reads from growing to the size of the whole cache.
 */
struct block_memory cache_allocate(struct cache *cache, struct cache_key key, size_t size);

/*
 * Makes a block of `bytes`, which lie in `memory`, and caches it if it fits. Takes
 * over `memory`, on failure too. If the key is cached already, `ret` is that block.
 */
MUST_CHECK int cache_insert(struct cache *cache, struct cache_key key, enum cache_priority priority,
			    struct block_memory memory, struct slice bytes, struct block **ret);

void cache_erase(struct cache *cache, struct cache_key key);

/* Filters are counted here because the cache has counters that threads do not fight over. */
void cache_count_filter(struct cache *cache, bool negative);

struct cache_stats {
	uint64_t hits, misses, bytes;
	uint64_t filter_probes, filter_negatives;
};

void cache_stats(struct cache *cache, struct cache_stats *ret);
