/* Gives dead log space back. For one thread at a time. */
#pragma once

#include "compaction/compaction.h"

/* Finds how much of each committed segment and pack is live, and which views had a say. */
MUST_CHECK int reclaim_census(struct lsm *db, struct view_census *ret);

/*
 * By the last census, removes the files with nothing live or, failing that,
 * copies the live bytes of the deadest into one pack of at most `room` bytes.
 * Returns 1, or 0 if nothing is worth it at this urgency.
 */
MUST_CHECK int reclaim_run(struct lsm *db, enum urgency urgency, uint64_t room,
			   struct job_result *result);
