#include "env/histogram.h"

#include "base/macros.h"

_Static_assert(LSM_HISTOGRAM_BUCKETS == HISTOGRAM_BINS, "the public layout is fixed");

uint64_t lsm_histogram_limit_ns(unsigned bucket)
{
	return histogram_bin_limit_ns(bucket);
}

void histogram_read(const struct histogram *histogram, struct lsm_histogram *ret)
{
	ret->count = 0;
	for (unsigned i = 0; i < LSM_HISTOGRAM_BUCKETS; i++) {
		ret->buckets[i] = atomic_load(&histogram->bins[i]);
		ret->count += ret->buckets[i];
	}
	ret->total_ns = atomic_load(&histogram->total_ns);
	ret->max_ns = atomic_load(&histogram->max_ns);
}

uint64_t lsm_histogram_percentile_ns(const struct lsm_histogram *histogram, double percent)
{
	uint64_t passed = 0;

	for (unsigned i = 0; i < LSM_HISTOGRAM_BUCKETS; i++) {
		passed += histogram->buckets[i];
		if (passed > 0 && (double)passed * 100 >= percent * (double)histogram->count)
			return MIN(lsm_histogram_limit_ns(i), histogram->max_ns);
	}
	return histogram->max_ns;
}
