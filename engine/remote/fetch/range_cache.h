/*
 * A bounded cache of blocks of objects, in a file or in memory, with readahead. Thread-safe.
 *
 * Its index is in memory only, with a hash of each block. So the file means nothing once the
 * cache is freed, and bytes that rot in it, or cannot be written to it, are just fetched again.
 */
#pragma once

#include "env/storage.h"

struct range_cache;

/* Takes over `file`, on failure too. NULL keeps the blocks in memory. */
MUST_CHECK int range_cache_new(struct file *file, uint64_t size, struct range_cache **ret);
void range_cache_free(struct range_cache *cache);

/* The bytes of the file or of memory that it has used so far. */
uint64_t range_cache_bytes(struct range_cache *cache);

struct range_source {
	uint64_t key; /* tells it from every source with other bytes */
	uint64_t size;
	int (*fetch)(struct range_source *source, uint64_t offset, void *buffer, size_t size);
	bool (*may_wait)(void); /* NULL, or asked before a fetch is begun or joined */
};

/*
 * The range must lie within the source. Readers of one block share a fetch, and its failure,
 * except that -EUCLEAN is given only for bytes of the range itself. -EREMOTEIO if it may not wait.
 */
MUST_CHECK int range_cache_read(struct range_cache *cache, struct range_source *source,
				uint64_t offset, const struct iovec *vectors, size_t count);

/* Fills vectors piece by piece. Set the first field and zero the other. */
struct scatter {
	const struct iovec *vector;
	size_t filled;
};

void scatter_copy(struct scatter *to, const uint8_t *bytes, size_t size);
