/*
 * Runs single jobs, with the bookkeeping around them. Call these under the
 * store's mutex, which they drop while they work. Each returns 1 if it did
 * something, and 0 if there was nothing to do or another thread is doing it.
 */
#pragma once

#include "db/db.h"

MUST_CHECK int job_flush(struct lsm *db);
MUST_CHECK int job_compact(struct lsm *db);

/* With `paced`, these take only a small share of the time, and leave small gains for later. */
MUST_CHECK int job_survey(struct lsm *db, enum urgency urgency, bool paced);
MUST_CHECK int job_reclaim(struct lsm *db, enum urgency urgency, bool paced);

/* What the store's own threads do next, other than flushing. */
MUST_CHECK int job_any(struct lsm *db);

/* Does what the clock calls for: syncs, and sealing memtables that have grown old. */
MUST_CHECK int upkeep_tick(struct lsm *db);
uint64_t upkeep_tick_interval_ns(const struct lsm *db);

/* Wakes whoever waits for a job to end or to become possible. */
void upkeep_signal(struct upkeep *upkeep);

/* Whether views that the last census counted have been released since. */
bool views_were_released(struct lsm *db);

/* The most runs that any tree has in level 0. */
size_t upkeep_level0_runs(const struct lsm *db);

/* What to expect of level 0 after a job that took `took_ns`. Long jobs alternate with short ones.
 */
uint64_t pace_estimate_ns(uint64_t estimate_ns, uint64_t took_ns);

/* The least time that filling one step of a memtable may take. */
uint64_t pace_step_ns(size_t level0_runs, uint64_t compaction_ns);
