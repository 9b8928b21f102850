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
void cache_free(struct cache *cache);

void block_unref(struct block *block);
DEFINE_CLEANUP(struct block, block_unref)

struct cache_stats {
	uint64_t hits, misses, bytes;
};

void cache_stats(struct cache *cache, struct cache_stats *ret);
