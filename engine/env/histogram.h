/* Gives out latencies in the form that lsm.h promises. */
#pragma once

#include "base/histogram.h"
#include "lsm.h"

#define LATENCY_KINDS (LSM_LATENCY_COMPACTION + 1)

void histogram_read(const struct histogram *histogram, struct lsm_histogram *ret);
