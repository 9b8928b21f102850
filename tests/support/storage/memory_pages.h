/* The bytes of a file in memory. Copies share their pages until one of them writes. */
#pragma once

#include "support/storage/memory.h"

/* Zero-initialise it. Not thread-safe, though its copies may be used on other threads. */
struct pages {
	struct page **table; /* a NULL or missing entry is all zeros */
	size_t count, capacity;
	uint64_t size;
};

void pages_release(struct pages *pages);

/* `ret` must be empty. */
MUST_CHECK int pages_clone(const struct pages *pages, struct pages *ret);

/* Bytes past the end read as zeros. */
void pages_read(const struct pages *pages, uint64_t offset, void *buffer, size_t size);

MUST_CHECK int pages_write(struct pages *pages, uint64_t offset, struct slice bytes);
MUST_CHECK int pages_resize(struct pages *pages, uint64_t size);

/* Writes the bytes [start, end) of `from` to the same place in `to`. */
MUST_CHECK int pages_copy(const struct pages *from, uint64_t start, uint64_t end, struct pages *to);

uint64_t pages_digest(const struct pages *pages);

/* Where the block that holds `offset` ends, or `end` if that comes first. */
static inline uint64_t memory_block_end(uint64_t offset, uint64_t end)
{
	return MIN(end, offset - offset % MEMORY_BLOCK_SIZE + MEMORY_BLOCK_SIZE);
}
