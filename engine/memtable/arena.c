#include "memtable/arena.h"

#include "base/buffer.h"

#include <sys/mman.h>

#define CHUNK_SIZE_MIN (4 * KIB)
#define HUGE_PAGE_SIZE (2 * MIB)
/*
 * Chunks from this size on are mapped. malloc() would keep a freed memtable in the heap of each
 * thread that wrote to it, and learn from their size to keep more of everything else too.
 */
#define MAPPED_SIZE_MIN (128 * KIB)
#define LOOKAHEAD_SIZE (KIB / 2)

static size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) & ~(unit - 1);
}

static uint8_t *map_pages(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

/* A huge page saves a page fault every twenty entries, and most TLB misses. It is only a hint. */
static uint8_t *map_huge_page(void)
{
	uint8_t *start = map_pages(2 * HUGE_PAGE_SIZE);
	size_t skip = -(uintptr_t)start % HUGE_PAGE_SIZE;

	if (!start)
		return NULL;

	if (skip > 0)
		munmap(start, skip);
	munmap(start + skip + HUGE_PAGE_SIZE, HUGE_PAGE_SIZE - skip);
	(void)madvise(start + skip, HUGE_PAGE_SIZE, MADV_HUGEPAGE);
	return start + skip;
}

void arena_release(struct arena *arena)
{
	for (size_t i = 0; i < arena->chunk_count; i++) {
		if (arena->chunks[i].size < MAPPED_SIZE_MIN)
			free(arena->chunks[i].memory);
		else
			munmap(arena->chunks[i].memory, arena->chunks[i].size);
	}
	free(arena->chunks);
	*arena = (struct arena){ 0 };
}

static void *add_chunk(struct arena *arena, size_t size)
{
	void *memory;

	if (ARRAY_RESERVE(arena->chunks, arena->chunk_capacity, arena->chunk_count + 1) < 0)
		return NULL;

	if (size < MAPPED_SIZE_MIN)
		memory = aligned_alloc(CACHE_LINE_SIZE, round_up(size, CACHE_LINE_SIZE));
	else
		memory = size == HUGE_PAGE_SIZE ? map_huge_page() : map_pages(size);
	if (memory)
		arena->chunks[arena->chunk_count++] = (struct arena_chunk){ memory, size };
	return memory;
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
