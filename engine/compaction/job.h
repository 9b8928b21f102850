/* What flushes, compactions and reclamations have in common. */
#pragma once

#include <stdint.h>

/* With this many runs in level 0 of any tree, writers stop until it is compacted. */
#define LEVEL0_RUNS_TO_STALL 20

/* How much rewriting a freed byte is worth. */
enum urgency {
	URGENCY_BUSY, /* writes are coming in */
	URGENCY_IDLE, /* none are, or room is getting short */
	URGENCY_FULL, /* a write found no room, or a full compaction was asked for */
};

/* What a job achieved, for the scheduler, the statistics and the event. */
struct job_result {
	const char *cause;
	uint64_t bytes_in, bytes_out;
	uint64_t tables_moved;
	uint64_t log_bytes_dropped; /* an estimate of how much of the log it let go of */
};
