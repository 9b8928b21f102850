/* The two ways down that the policies share. Each prefers a move, which writes nothing. */
#include "compaction/policy.h"

#include <assert.h>

bool push_table(struct planner *planner, size_t index, size_t table, unsigned level)
{
	const struct tree_runs *runs = planner->runs;
	struct run top = run_part(&runs->runs[index], table);
	size_t under = index;

	assert(level > top.placement.level && level <= LAST_LEVEL);

	do
		under = first_overlapping_run(runs, under, run_range(&top));
	while (under < runs->count && runs->runs[under].placement.level == 0);
	if (under < runs->count)
		level = MIN(level, runs->runs[under].placement.level);

	if (run_bytes(&top) >= small_table_bytes(planner) && plan_move(planner, index, &top, level))
		return true;
	return plan_compaction(planner, index, &top, level);
}

bool push_level0(struct planner *planner, const struct tree_shape *shape, bool to_last)
{
	const struct tree_runs *runs = planner->runs;
	size_t oldest = runs->level0_count - 1;
	struct key_range cluster = level0_cluster(planner);
	struct run top = run_overlap(&runs->runs[oldest], cluster);
	unsigned level = shape->base_level;
	/* An empty level is worth more to all of level 0 than to its oldest run. */
	bool opens_level = shape->in_bulk && shape->bytes[level] == 0;

	if (runs->level0_count < runs->count)
		level = MIN(level, runs->runs[runs->level0_count].placement.level);

	if (run_bytes(&top) >= small_table_bytes(planner) &&
	    (plan_move(planner, oldest, &top, LAST_LEVEL) ||
	     (!opens_level && plan_move(planner, oldest, &top, level))))
		return true;
	if (shape->in_bulk && to_last && plan_level0_compaction(planner, cluster, LAST_LEVEL))
		return true;
	if (plan_level0_compaction(planner, cluster, level))
		return true;

	/* If a running job may be the obstacle, wait for it. Else room is short: do less. */
	list_for_each(link, planner->input->running)
		if (container_of(link, struct compaction, link)->tree == planner->tree)
			return false;
	return push_table(planner, oldest, 0, level);
}
