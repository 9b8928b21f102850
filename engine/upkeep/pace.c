/*
 * Slows writers down before level 0 would stop them. Each run that it can still take
 * is a memtable's worth of writes, and those must last until a compaction is through.
 */
#include "base/deadline.h"
#include "upkeep/jobs.h"

#define LEVEL0_RUNS_TO_SLOW 8
#define STEP_MAX_NS (50 * NS_PER_MS)

size_t upkeep_level0_runs(const struct lsm *db)
{
	size_t most = 0;

	for (unsigned tree = 0; tree < db->tree_count; tree++)
		most = MAX(most, db->view->version->trees[tree].level0_count);
	return most;
}

uint64_t pace_estimate_ns(uint64_t estimate_ns, uint64_t took_ns)
{
	return MAX(took_ns, estimate_ns - estimate_ns / 4);
}

uint64_t pace_step_ns(size_t level0_runs, uint64_t compaction_ns)
{
	size_t runs_left = LEVEL0_RUNS_TO_STALL - MIN(level0_runs, LEVEL0_RUNS_TO_STALL - 1);

	if (level0_runs < LEVEL0_RUNS_TO_SLOW)
		return 0;
	return MIN(compaction_ns / runs_left / PACE_STEPS_PER_MEMTABLE, STEP_MAX_NS);
}

/* Writers queue for their turns, so the pace does not depend on how many there are. */
static uint64_t take_turn(struct lsm *db)
{
	struct upkeep *upkeep = &db->upkeep;
	uint64_t step_ns, now_ns;

	WITH_MUTEX(&db->mutex);
	step_ns = pace_step_ns(upkeep_level0_runs(db), upkeep->level0_compaction_ns);
	if (step_ns == 0 || list_empty(&upkeep->compactions))
		return 0;

	now_ns = context_now_ns(&db->context);
	upkeep->last_turn_ns = MAX(upkeep->last_turn_ns + step_ns, now_ns);
	db->stats.stall_ns += upkeep->last_turn_ns - now_ns;
	return upkeep->last_turn_ns - now_ns;
}

void upkeep_pace(struct lsm *db)
{
	uint64_t delay_ns = db->options.manual ? 0 : take_turn(db);

	if (delay_ns > 0) {
		struct timespec until = real_time_after(delay_ns);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
	}
}
