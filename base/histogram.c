#include "base/histogram.h"

#include "base/macros.h"

/* This many bits after a duration's leading one choose among the bins of its doubling. */
#define STEP_BITS 2
#define STEPS (1U << STEP_BITS)

static unsigned bin_of(uint64_t ns)
{
	unsigned shift = 63 - STEP_BITS - (unsigned)__builtin_clzll(ns | STEPS);

	return MIN(STEPS * shift + (unsigned)(ns >> shift), HISTOGRAM_BINS - 1);
}

uint64_t histogram_bin_limit_ns(unsigned bin)
{
	if (bin >= HISTOGRAM_BINS - 1)
		return UINT64_MAX;
	return bin < STEPS ? bin : ((uint64_t)(STEPS + bin % STEPS + 1) << (bin / STEPS - 1)) - 1;
}

static uint64_t load(const _Atomic uint64_t *counter)
{
	return atomic_load_explicit(counter, memory_order_relaxed);
}

static void add_exclusive(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, load(counter) + amount, memory_order_relaxed);
}

static void raise_exclusive(_Atomic uint64_t *maximum, uint64_t value)
{
	if (value > load(maximum))
		atomic_store_explicit(maximum, value, memory_order_relaxed);
}

void histogram_add(struct histogram *histogram, uint64_t duration_ns)
{
	uint64_t max_ns = load(&histogram->max_ns);

	while (duration_ns > max_ns &&
	       !atomic_compare_exchange_weak(&histogram->max_ns, &max_ns, duration_ns))
		;
	atomic_fetch_add_explicit(&histogram->total_ns, duration_ns, memory_order_relaxed);
	atomic_fetch_add_explicit(&histogram->bins[bin_of(duration_ns)], 1, memory_order_relaxed);
}

void histogram_add_exclusive(struct histogram *histogram, uint64_t duration_ns)
{
	raise_exclusive(&histogram->max_ns, duration_ns);
	add_exclusive(&histogram->total_ns, duration_ns);
	add_exclusive(&histogram->bins[bin_of(duration_ns)], 1);
}

void histogram_merge(struct histogram *sum, const struct histogram *part)
{
	raise_exclusive(&sum->max_ns, load(&part->max_ns));
	add_exclusive(&sum->total_ns, load(&part->total_ns));
	for (unsigned bin = 0; bin < HISTOGRAM_BINS; bin++)
		add_exclusive(&sum->bins[bin], load(&part->bins[bin]));
}

uint64_t histogram_count(const struct histogram *histogram)
{
	uint64_t count = 0;

	for (unsigned bin = 0; bin < HISTOGRAM_BINS; bin++)
		count += load(&histogram->bins[bin]);
	return count;
}

uint64_t histogram_rank_limit_ns(const struct histogram *histogram, uint64_t rank)
{
	uint64_t passed = 0;

	for (unsigned bin = 0; bin < HISTOGRAM_BINS; bin++) {
		passed += load(&histogram->bins[bin]);
		if (passed >= rank)
			return histogram_bin_limit_ns(bin);
	}
	return UINT64_MAX;
}
