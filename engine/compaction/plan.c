#include "compaction/plan.h"

size_t first_overlapping_run(const struct tree_runs *runs, size_t index, struct key_range range)
{
	while (++index < runs->count && run_overlap(&runs->runs[index], range).count == 0)
		;
	return index;
}

static void begin(struct planner *planner, size_t index, struct placement placement)
{
	struct compaction *plan = planner->plan;

	plan->tree = planner->tree;
	plan->first_run = index;
	plan->placement = placement;
	plan->input_count = 0;
	plan->moves = plan->drops = plan->has_boundary = false;
}

static void add_input(struct compaction *plan, const struct run *run)
{
	if (run->count == 0)
		return;

	plan->range = plan->input_count > 0 ? key_ranges_hull(plan->range, run_range(run))
					    : run_range(run);
	plan->inputs[plan->input_count++] = *run;
}

static uint64_t input_bytes(const struct compaction *plan)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < plan->input_count; i++)
		bytes += run_bytes(&plan->inputs[i]);
	return bytes;
}

/* Two jobs get along unless they share both keys and levels. */
static bool is_free(const struct planner *planner)
{
	const struct compaction *plan = planner->plan;

	list_for_each(link, &planner->db->upkeep.compactions) {
		const struct compaction *other = container_of(link, struct compaction, link);

		if (other->tree == plan->tree && key_ranges_overlap(other->range, plan->range) &&
		    other->inputs[0].placement.level <= plan->placement.level &&
		    plan->inputs[0].placement.level <= other->placement.level)
			return false;
	}
	return true;
}

static bool fits(const struct planner *planner)
{
	return input_bytes(planner->plan) <= planner->room && is_free(planner);
}

/* Without this, each small flush of ascending keys would leave a small table for good. */
static void take_small_neighbour(const struct planner *planner, const struct run *run,
				 struct run *part)
{
	uint64_t small = planner->db->options.table_size / 4;

	if (part->tables > run->tables && input_bytes(planner->plan) + run_bytes(part) < small &&
	    table_handle_size(part->tables[-1].handle) < small) {
		part->tables--;
		part->count++;
	}
}

/* Shortens a job of one table over one run until it fits; the table's other keys stay up. */
static bool shorten(struct planner *planner)
{
	struct compaction *plan = planner->plan;
	struct run *lower = &plan->inputs[1];

	if (plan->input_count != 2 || plan->inputs[0].count != 1 ||
	    lower->placement.level != plan->placement.level)
		return false;

	while (lower->count > 1 && input_bytes(plan) > planner->room) {
		plan->boundary = lower->tables[--lower->count].handle->summary.start;
		plan->has_boundary = true;
	}
	/* It must reach the table, or nothing would go down. */
	return plan->has_boundary &&
	       slice_compare(plan->boundary, run_range(&plan->inputs[0]).start) > 0 &&
	       fits(planner);
}

bool plan_descent(struct planner *planner, size_t index, const struct run *top, unsigned level)
{
	const struct tree_runs *runs = planner->runs;
	struct compaction *plan = planner->plan;

	begin(planner, index, (struct placement){ level, 0 });
	add_input(plan, top ?: &runs->runs[index]);

	/* From newer to older, so that nothing passes under an older version of its keys. */
	while (++index < runs->count && runs->runs[index].placement.level <= level) {
		const struct run *run = &runs->runs[index];
		struct run part =
			!top && run->placement.level == 0 ? *run : run_overlap(run, plan->range);

		if (run->placement.level == level)
			take_small_neighbour(planner, run, &part);
		add_input(plan, &part);
	}
	return fits(planner) || (input_bytes(plan) > planner->room && shorten(planner));
}

bool plan_move(struct planner *planner, size_t index, const struct run *top, unsigned level)
{
	const struct tree_runs *runs = planner->runs;

	for (size_t i = 0; i < top->count; i++) {
		const struct table_handle *handle = top->tables[i].handle;
		size_t under = first_overlapping_run(runs, index, table_range(handle));

		if (under < runs->count && runs->runs[under].placement.level <= level)
			return false;
		/* Deletes with nothing left to hide are dropped by a rewrite. */
		if (under == runs->count && handle->summary.deletes + handle->summary.fragments > 0)
			return false;
	}

	begin(planner, index, (struct placement){ level, 0 });
	add_input(planner->plan, top);
	planner->plan->moves = true;
	return is_free(planner);
}

bool plan_level0_merge(struct planner *planner, size_t index, size_t count)
{
	begin(planner, index, planner->runs->runs[index].placement);
	for (size_t i = 0; i < count; i++)
		add_input(planner->plan, &planner->runs->runs[index + i]);
	return fits(planner);
}

bool plan_rewrite(struct planner *planner, size_t index, size_t table)
{
	struct run part = run_part(&planner->runs->runs[index], table);

	begin(planner, index, part.placement);
	add_input(planner->plan, &part);
	return fits(planner);
}

bool plan_drop(struct planner *planner, size_t index, const struct run *part)
{
	begin(planner, index, part->placement);
	add_input(planner->plan, part);
	planner->plan->drops = true;
	return is_free(planner);
}
