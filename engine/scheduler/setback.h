/*
 * Keeps a job that ran out of room from writing the same bytes again. A setback holds until
 * an edit is committed, a snapshot is released or there is more room.
 */
#pragma once

#include "version/version_set.h"

/* A job that ran out of room, and the circumstances in which it would do so again. */
struct setback {
	bool happened;
	uint64_t edits, snapshot_epoch;
	uint64_t room;
	uint64_t budget; /* what the next job of its kind may plan to write */
};

/* Zero-initialise it. It has no lock. */
struct setbacks {
	struct setback flush, compaction, reclamation;
	unsigned attempts_running;
	uint64_t attempts_begun;
};

/* One run of a job that writes. */
struct job_attempt {
	struct setbacks *all;
	struct setback *setback;
	struct setback start;
	uint64_t budget;
	uint64_t number;
	bool began_alone, began_short;
};

bool setback_holds(struct version_set *versions, const struct setback *setback, uint64_t room);

/* How much a job may plan to write: `room`, but half as much after each setback that holds. */
uint64_t setback_budget(struct version_set *versions, const struct setback *setback, uint64_t room);

struct job_attempt attempt_begin(struct version_set *versions, struct setbacks *all,
				 struct setback *setback, uint64_t room);

/* Records a setback if `result` is -ENOSPC, and only the lack of room is to blame. */
void attempt_end(const struct job_attempt *attempt, int result);
