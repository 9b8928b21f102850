/* Clocks, latencies, and what the kernel has counted for this process. */
#pragma once

#include <stdint.h>

uint64_t now_ns(void);
void sleep_ms(unsigned ms);

/* A bucket is at most 1/32 of its value wide. Zero-initialise it. */
struct latencies {
	uint64_t buckets[64 * 32];
	uint64_t count;
	uint64_t stalled_ns; /* the sum of those above a millisecond */
};

void latencies_add(struct latencies *latencies, uint64_t ns);
void latencies_merge(struct latencies *into, const struct latencies *from);
uint64_t latencies_quantile_ns(const struct latencies *latencies, double quantile);

/* Over all threads. No system is asked for these, so they mean the same for each. */
struct usage {
	uint64_t time_ns, cpu_ns;
	uint64_t written_bytes; /* that were made dirty, by write or through a mapping */
	uint64_t read_bytes;    /* by read calls, cached or not */
	uint64_t peak_memory_bytes;
};

struct usage usage_now(void);
