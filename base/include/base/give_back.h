/* Freeing large memory that is not needed again soon. */
#pragma once

#include "base/macros.h"

#include <malloc.h>
#include <sys/mman.h>

/* A multiple of every size of page. */
#define GIVE_BACK_UNIT (64 * KIB)

/*
 * free(), which also returns the pages to the kernel. malloc() keeps a heap for each thread, and
 * would leave megabytes resident in that of every thread that has written or helped with a job.
 */
static inline void give_back(void *memory)
{
	size_t size = malloc_usable_size(memory), skip = -(uintptr_t)memory % GIVE_BACK_UNIT;

	if (size >= skip + GIVE_BACK_UNIT)
		(void)madvise((uint8_t *)memory + skip,
			      (size - skip) / GIVE_BACK_UNIT * GIVE_BACK_UNIT, MADV_DONTNEED);
	free(memory);
}
