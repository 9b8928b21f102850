/*
 * Keeps a job that ran out of room from writing the same bytes again. A setback holds until
 * an edit is committed, a snapshot is released or there is more room. Under the store's mutex.
 */
#pragma once

#include "db/db.h"

/* One run of a job that writes. */
struct job_attempt {
	struct setback *setback;
	struct setback start;
	uint64_t budget;
	uint64_t number;
	bool began_alone;
};

bool setback_holds(const struct lsm *db, const struct setback *setback, uint64_t room);

/* How much a job may plan to write: `room`, but half as much after each setback that holds. */
uint64_t setback_budget(const struct lsm *db, const struct setback *setback, uint64_t room);

struct job_attempt attempt_begin(struct lsm *db, struct setback *setback, uint64_t room);

/* Records a setback if `result` is -ENOSPC, and only the lack of room is to blame. */
void attempt_end(struct lsm *db, const struct job_attempt *attempt, int result);
