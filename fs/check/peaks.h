/* For each snapshot, a count and a highest value, changed and read by ranges in O(log n). */
#pragma once

#include "base/macros.h"

#include <stddef.h>
#include <stdint.h>

struct peak {
	uint64_t value, count;
};

struct peaks {
	struct peak_node *nodes;
	size_t size;
	uint64_t round;
};

MUST_CHECK int peaks_init(struct peaks *peaks, size_t size);
void peaks_release(struct peaks *peaks);

/* Sets all to 0, in constant time. */
void peaks_clear(struct peaks *peaks);

/* Counts `value` once in each of [first, end). */
void peaks_add(struct peaks *peaks, size_t first, size_t end, uint64_t value);

/* The highest value, and the highest count, of any in [first, end). */
struct peak peaks_over(struct peaks *peaks, size_t first, size_t end);
