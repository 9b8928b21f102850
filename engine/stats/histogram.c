#include "stats/histogram.h"

#include "base/macros.h"

/* The two bits after the leading one choose among the four buckets of a doubling. */
static unsigned bucket_of(uint64_t ns)
{
	unsigned shift;

	if (ns < 4)
		return (unsigned)ns;

	shift = 61 - (unsigned)__builtin_clzll(ns);
	return MIN(4 * shift + (unsigned)(ns >> shift), LSM_HISTOGRAM_BUCKETS - 1);
}

uint64_t lsm_histogram_limit_ns(unsigned bucket)
{
	if (bucket >= LSM_HISTOGRAM_BUCKETS - 1)
		return UINT64_MAX;
	return bucket < 4 ? bucket : ((uint64_t)(5 + bucket % 4) << (bucket / 4 - 1)) - 1;
}

void histogram_add(struct histogram *histogram, uint64_t duration_ns)
{
	uint64_t max_ns = atomic_load_explicit(&histogram->max_ns, memory_order_relaxed);

	while (duration_ns > max_ns &&
	       !atomic_compare_exchange_weak(&histogram->max_ns, &max_ns, duration_ns))
		;
	atomic_fetch_add_explicit(&histogram->total_ns, duration_ns, memory_order_relaxed);
	atomic_fetch_add_explicit(&histogram->buckets[bucket_of(duration_ns)], 1,
				  memory_order_relaxed);
}

void histogram_read(const struct histogram *histogram, struct lsm_histogram *ret)
{
	ret->count = 0;
	for (unsigned i = 0; i < LSM_HISTOGRAM_BUCKETS; i++) {
		ret->buckets[i] = atomic_load(&histogram->buckets[i]);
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
