/* Clocks, and what the kernel has counted for this process. */
#pragma once

#include <stdint.h>

uint64_t now_ns(void);
void sleep_ms(unsigned ms);

/* Over all threads. No system is asked for these, so they mean the same for each. */
struct usage {
	uint64_t time_ns, cpu_ns;
	uint64_t written_bytes; /* that were made dirty, by write or through a mapping */
	uint64_t read_bytes;    /* by read calls, cached or not */
	uint64_t peak_memory_bytes;
};

struct usage usage_now(void);
