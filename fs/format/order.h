/* Comparing inode numbers and times. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* For qsort() and bsearch(), also of structs that begin with the number. */
static inline int compare_inos(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static inline bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}
