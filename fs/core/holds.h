/*
 * Lookup counts by inode number. The kernel may hold millions of inodes, so
 * this is an open-addressed table of 16 bytes a slot. Not thread-safe.
 */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

#define HOLD_COUNT_MAX ((UINT64_C(1) << 40) - 1)
#define HOLD_WRITERS_MAX ((1 << 20) - 1)
#define HOLD_MARKS_ALL 7

struct hold {
	uint64_t ino; /* 0 in a free slot */
	uint64_t count : 40;
	uint64_t writers : 20; /* open files; at HOLD_WRITERS_MAX it stays for good */
	uint64_t marks : 3;    /* FS_CACHE_* */
	uint64_t orphan : 1;   /* spares each forget a read of the inode */
};

/* Zero-initialise it. */
struct holds {
	struct hold *slots;
	size_t capacity; /* 0 or a power of two */
	size_t used;
};

/* Spreads sequential numbers over the low bits of the result. */
static inline size_t ino_hash(uint64_t ino)
{
	return (size_t)((ino * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

/* Leaves an empty table. */
void holds_release(struct holds *holds);

/* A hold stays where it is until the next holds_add() or holds_remove(). */
struct hold *holds_find(const struct holds *holds, uint64_t ino);

/* Finds the hold, or makes one with a count of 0. NULL if there is no memory. */
struct hold *holds_add(struct holds *holds, uint64_t ino);

void holds_remove(struct holds *holds, struct hold *hold);
