/*
 * Compacts the tables that the garbage estimate or garbage collection has marked. It goes from the
 * top down: an upper table then joins the marked ones under it, and they sink in one job.
 */
#include "compaction/policy.h"

static bool pick_in_run(struct planner *planner, const struct tree_shape *shape, size_t index)
{
	const struct run *run = &planner->runs->runs[index];

	for (size_t t = 0; t < run->count; t++) {
		struct table_marks marks = planner_table(planner, run, t)->marks;

		if (marks.sink_level <= run->placement.level) {
			if (marks.rewrite && plan_rewrite(planner, index, t))
				return true;
		} else if (run->placement.level == 0) {
			/* Level 0 goes down oldest first, whichever of its tables is marked. */
			return push_level0(planner, shape, marks.sink_level == LAST_LEVEL);
		} else if (push_table(planner, index, t, marks.sink_level)) {
			return true;
		}
	}
	return false;
}

bool pick_marked(struct planner *planner, const struct tree_shape *shape)
{
	planner->plan->cause = "it frees space";
	for (size_t index = 0; index < planner->runs->count; index++)
		if (pick_in_run(planner, shape, index))
			return true;
	return false;
}
