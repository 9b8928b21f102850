/*
 * A segment tree over the snapshots. It keeps a count and a highest value for each, which are
 * changed and read by ranges in O(log n).
 */
#pragma once

#include "base/macros.h"

#include <stddef.h>
#include <stdint.h>

struct maximum {
	uint64_t value, count;
};

struct range_max {
	struct range_max_node *nodes;
	size_t size;
	uint64_t round;
};

MUST_CHECK int range_max_init(struct range_max *maxima, size_t size);
void range_max_release(struct range_max *maxima);

/* Sets all to 0, in constant time. */
void range_max_clear(struct range_max *maxima);

/* Counts `value` once in each of [first, end). */
void range_max_add(struct range_max *maxima, size_t first, size_t end, uint64_t value);

/* The highest value, and the highest count, of any in [first, end). */
struct maximum range_max_over(struct range_max *maxima, size_t first, size_t end);
