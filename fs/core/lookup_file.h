/*
 * Tables of lookup counts in a memfd, where they outlive the process.
 *
 * The file is nothing but slots (struct lookup_count) and holes, so its reader need not know how
 * they were hashed. A table takes its place at the end, and is punched out after its successor is
 * filled. A process that dies in a move leaves an inode in two slots: the higher count holds.
 */
#pragma once

#include "core/lookup_counts.h"

#include <stdatomic.h>

/* Tables start at multiples of this, which is a multiple of any page size. */
#define LOOKUP_FILE_ALIGN ((size_t)64 << 10)

struct lookup_file {
	int fd;
	_Atomic uint64_t end;
};

/* Maps zeroed slots for `capacity`, and sets where they lie. NULL if there is no memory. */
struct lookup_count *lookup_file_map(struct lookup_file *file, size_t capacity, uint64_t *offset);

/* The slots stay in the file. */
void lookup_file_unmap(struct lookup_count *slots, size_t capacity);

/* Drops `size` bytes. If that fails, they count again after a death, which is safe. */
void lookup_file_punch(const struct lookup_file *file, uint64_t offset, uint64_t size);

typedef int lookup_slot_fn(void *context, const struct lookup_count *slot);

/* Calls `visit` for each used slot below `end`, and stops at its first failure. */
MUST_CHECK int lookup_file_scan(int fd, uint64_t end, lookup_slot_fn *visit, void *context);
