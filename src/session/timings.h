/* Counts and times of requests. Each thread has its own, so counting takes no lock. */
#pragma once

#include "base/histogram.h"
#include "session/session.h"

/* Zero-initialise it. One thread writes it, and any may read. */
struct timings {
	struct histogram opcodes[SESSION_OPCODES];
};

struct stopwatch {
	uint32_t opcode;
	uint64_t start_ns;
};

/* Takes a request as the kernel sent it. */
struct stopwatch timings_start(const uint8_t *request);
void timings_stop(struct timings *timings, struct stopwatch stopwatch);

void timings_add(struct timings *sum, const struct timings *timings);

/* As session_request_stats(). */
size_t timings_summarize(const struct timings *timings, struct request_stats ret[SESSION_OPCODES]);
