/*
 * Lookup counts by inode number. The kernel may hold millions of inodes, so
 * this is an open-addressed table of 16 bytes a slot. Not thread-safe.
 */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

#define LOOKUP_COUNT_MAX ((UINT64_C(1) << 40) - 1)
#define LOOKUP_WRITERS_MAX ((1 << 20) - 1)
#define LOOKUP_CACHE_FLAGS_ALL 7

/* Later releases read this layout: see lookup_file.h. */
struct lookup_count {
	uint64_t ino; /* 0 in a free slot */
	uint64_t count : 40;
	uint64_t writers : 20; /* open files; at LOOKUP_WRITERS_MAX it stays for good */
	uint64_t flags : 3;    /* FS_CACHE_* */
	uint64_t orphan : 1;   /* spares each forget a read of the inode */
};

/* Zero-initialise it. */
struct lookup_counts {
	struct lookup_count *slots;
	size_t capacity; /* 0 or a power of two */
	size_t used;
	struct lookup_file *file; /* where the slots are mapped from, or NULL */
	uint64_t offset;          /* in there */
};

/* Fibonacci hashing, which spreads sequential numbers over the low bits of the result. */
static inline size_t ino_hash(uint64_t ino)
{
	return (size_t)((ino * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

/* Leaves an empty table. */
void lookup_counts_release(struct lookup_counts *lookups);

/* Makes room for `count` entries. False if there is no memory. */
bool lookup_counts_reserve(struct lookup_counts *lookups, size_t count);

/* An entry stays where it is until the next lookup_counts_add() or lookup_counts_remove(). */
struct lookup_count *lookup_counts_find(const struct lookup_counts *lookups, uint64_t ino);

/* Finds the entry, or makes one with a count of 0. NULL if there is no memory. */
struct lookup_count *lookup_counts_add(struct lookup_counts *lookups, uint64_t ino);

void lookup_counts_remove(struct lookup_counts *lookups, struct lookup_count *entry);
