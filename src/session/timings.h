/* Counts and times of requests. Each thread has its own, so counting takes no lock. */
#pragma once

#include "session/session.h"

#include <stdatomic.h>

/* Bucket N has the times below 2^N ns, and the last has the rest too. */
#define TALLY_BUCKETS 39

/* Zero-initialise it. One thread writes it, and any may read. */
struct timings {
	struct {
		_Atomic uint64_t total_ns;
		_Atomic uint64_t buckets[TALLY_BUCKETS];
	} opcodes[SESSION_OPCODES];
};

struct stopwatch {
	uint32_t opcode;
	uint64_t start_ns;
};

uint64_t timings_now_ns(void);

/* Takes a request as the kernel sent it. */
struct stopwatch timings_start(const uint8_t *request);
void timings_stop(struct timings *timings, struct stopwatch stopwatch);

void timings_add(struct timings *sum, const struct timings *timings);

/* As session_tallies(). */
size_t timings_summarize(const struct timings *timings, struct session_tally ret[SESSION_OPCODES]);
