#include "measure.h"

#include "driver.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

#define STEP_BITS 5
#define STEPS (1U << STEP_BITS)

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

void sleep_ms(unsigned ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * (long)NS_PER_MS }, NULL);
}

void latencies_add(struct latencies *latencies, uint64_t ns)
{
	unsigned shift = 63 - STEP_BITS - (unsigned)__builtin_clzll(ns | STEPS);

	latencies->buckets[shift * STEPS + (ns >> shift)]++;
	latencies->count++;
	if (ns > NS_PER_MS)
		latencies->stalled_ns += ns;
}

void latencies_merge(struct latencies *into, const struct latencies *from)
{
	for (size_t i = 0; i < ARRAY_SIZE(into->buckets); i++)
		into->buckets[i] += from->buckets[i];
	into->count += from->count;
	into->stalled_ns += from->stalled_ns;
}

uint64_t latencies_quantile_ns(const struct latencies *latencies, double quantile)
{
	uint64_t rank = (uint64_t)(quantile * (double)latencies->count), seen = 0;

	for (uint64_t i = 0; i < ARRAY_SIZE(latencies->buckets); i++) {
		seen += latencies->buckets[i];
		if (seen > rank)
			return i < STEPS ? i : (STEPS + i % STEPS) << (i / STEPS - 1);
	}
	return 0;
}

static uint64_t proc_field(const char *path, const char *label)
{
	FILE *file = fopen(path, "re");
	char line[256];

	if (!file)
		fail("%s: %s", path, strerror(errno));

	while (fgets(line, sizeof(line), file))
		if (slice_starts_with(slice_of_string(line), slice_of_string(label))) {
			fclose(file);
			return strtoull(line + strlen(label), NULL, 10);
		}
	fail("%s has no field %s", path, label);
}

struct usage usage_now(void)
{
	return (struct usage){
		.time_ns = now_ns(),
		.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID),
		.written_bytes = proc_field("/proc/self/io", "write_bytes:"),
		.read_bytes = proc_field("/proc/self/io", "rchar:"),
		.peak_memory_bytes = proc_field("/proc/self/status", "VmHWM:") * KIB,
	};
}
