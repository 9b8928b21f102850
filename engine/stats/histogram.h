/* Counts durations on a logarithmic scale. Thread-safe, and takes no lock. */
#pragma once

#include "lsm.h"

#include <stdatomic.h>

#define LATENCY_KINDS (LSM_LATENCY_COMPACTION + 1)

/* Zero-initialise it. */
struct histogram {
	_Atomic uint64_t total_ns, max_ns;
	_Atomic uint64_t buckets[LSM_HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t duration_ns);
void histogram_read(const struct histogram *histogram, struct lsm_histogram *ret);
