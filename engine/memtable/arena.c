#include "memtable/arena.h"

#include "base/buffer.h"

#include <sys/mman.h>

#define CHUNK_SIZE_MIN (4 * KIB)
#define HUGE_PAGE_SIZE (2 * MIB)
#define LOOKAHEAD_SIZE (KIB / 2)

static size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) & ~(unit - 1);
}

void arena_release(struct arena *arena)
{
	for (size_t i = 0; i < arena->chunk_count; i++)
		free(arena->chunks[i]);
	free(arena->chunks);
	*arena = (struct arena){ 0 };
}

static void *add_chunk(struct arena *arena, size_t size)
{
	bool huge = size == HUGE_PAGE_SIZE;
	void *chunk;

	if (ARRAY_RESERVE(arena->chunks, arena->chunk_capacity, arena->chunk_count + 1) < 0)
		return NULL;

	chunk = aligned_alloc(huge ? HUGE_PAGE_SIZE : CACHE_LINE_SIZE,
			      round_up(size, CACHE_LINE_SIZE));
	if (!chunk)
		return NULL;

	/* Only a hint. It saves a page fault every twenty entries, and most TLB misses. */
	if (huge)
		(void)madvise(chunk, size, MADV_HUGEPAGE);

	arena->chunks[arena->chunk_count++] = chunk;
	return chunk;
}

/* Chunks grow with the arena, so that at most half of it lies unused. */
static size_t next_chunk_size(const struct arena *arena)
{
	size_t size = CHUNK_SIZE_MIN;

	while (size < HUGE_PAGE_SIZE && 2 * size <= arena->used_bytes)
		size *= 2;
	return size;
}

static bool refill(struct arena *arena)
{
	size_t size = next_chunk_size(arena);
	uint8_t *chunk = add_chunk(arena, size);

	if (!chunk)
		return false;

	arena->used_bytes += arena->room;
	arena->low = chunk;
	arena->room = size;
	return true;
}

void *arena_allocate(struct arena *arena, size_t size)
{
	void *piece;

	size = round_up(size, sizeof(uint64_t));
	if (size > arena->room && size > next_chunk_size(arena) / 4) {
		piece = add_chunk(arena, size);
		if (piece)
			arena->used_bytes += size;
		return piece;
	}
	if (size > arena->room && !refill(arena))
		return NULL;

	piece = arena->low;
	arena->low += size;
	arena->room -= size;
	arena->used_bytes += size;

	/* Fresh memory is cold, and the next unlock would wait for the stores to it. */
	if (arena->room > 2 * LOOKAHEAD_SIZE)
		for (size_t at = 0; at < MIN(size, LOOKAHEAD_SIZE); at += CACHE_LINE_SIZE)
			__builtin_prefetch((uint8_t *)piece + LOOKAHEAD_SIZE + at, 1);
	return piece;
}

void *arena_allocate_lines(struct arena *arena, size_t size)
{
	size = round_up(size, CACHE_LINE_SIZE);
	if (size > arena->room && !refill(arena))
		return NULL;

	arena->room -= size;
	arena->used_bytes += size;
	return arena->low + arena->room;
}
