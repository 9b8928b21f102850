/* Memory that one thread hands out piece by piece, and that is freed all at once. */
#pragma once

#include "base/macros.h"

#define CACHE_LINE_SIZE 64

struct arena_chunk {
	void *memory;
	size_t size;
};

/* Zero-initialise it. */
struct arena {
	/* The newest chunk's free part. Words come from its low end, lines from its high end. */
	uint8_t *low;
	size_t room;
	struct arena_chunk *chunks;
	size_t chunk_count, chunk_capacity;
	uint64_t used_bytes;
};

void arena_release(struct arena *arena);

/* Uninitialised, and aligned to 8 bytes; NULL if there is no memory. */
void *arena_allocate(struct arena *arena, size_t size);

/* The same, aligned to a cache line, for a few hundred bytes at most. */
void *arena_allocate_lines(struct arena *arena, size_t size);
