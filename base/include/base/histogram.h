/*
 * Counts durations on a logarithmic scale, with four bins to each doubling, so
 * a bin is at most a quarter of its value wide and never spans a power of two.
 * It takes no lock, and any thread may read it while it is being added to.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The last one also takes everything above 2^41 ns, which is 36 minutes. */
#define HISTOGRAM_BINS 160

/* Zero-initialise it. */
struct histogram {
	_Atomic uint64_t total_ns, max_ns;
	_Atomic uint64_t bins[HISTOGRAM_BINS];
};

/* Any number of threads may add at once. */
void histogram_add(struct histogram *histogram, uint64_t duration_ns);

/* For a histogram that only the calling thread adds to: it needs no locked instruction. */
void histogram_add_exclusive(struct histogram *histogram, uint64_t duration_ns);

/* Only the calling thread may be adding to `sum`. */
void histogram_merge(struct histogram *sum, const struct histogram *part);

uint64_t histogram_count(const struct histogram *histogram);

/* The longest duration that a bin takes. */
uint64_t histogram_bin_limit_ns(unsigned bin);

/* The limit of the bin that holds the `rank`th shortest duration, counting from 1. */
uint64_t histogram_rank_limit_ns(const struct histogram *histogram, uint64_t rank);
