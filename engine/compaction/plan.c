#include "compaction/plan.h"

size_t first_overlapping_run(const struct tree_runs *runs, size_t index, struct key_range range)
{
	while (++index < runs->count && run_overlap(&runs->runs[index], range).count == 0)
		;
	return index;
}

static bool level0_overlaps(const struct tree_runs *runs, struct key_range range)
{
	for (size_t index = 0; index < runs->level0_count; index++)
		if (run_overlap(&runs->runs[index], range).count > 0)
			return true;
	return false;
}

struct key_range level0_cluster(const struct planner *planner)
{
	const struct tree_runs *runs = planner->runs;
	struct key_range seed = table_range(runs->runs[runs->level0_count - 1].tables[0].handle);
	struct key_range range = seed;

	for (size_t index = 0; index < runs->level0_count; index++)
		range = key_ranges_hull(range, run_range(&runs->runs[index]));

	for (size_t index = runs->level0_count; index < runs->count; index++) {
		struct run under = run_overlap(&runs->runs[index], range);

		for (size_t t = 0; t < under.count; t++) {
			const struct table_handle *handle = under.tables[t].handle;
			struct key_range gap = table_range(handle);

			if (table_handle_size(handle) < small_table_bytes(planner) ||
			    level0_overlaps(runs, gap))
				continue;
			if (slice_compare(gap.start, seed.start) > 0) {
				range.end = gap.start;
				break;
			}
			range.start = gap.end;
		}
	}
	return range;
}

static void begin(struct planner *planner, size_t index, struct placement placement)
{
	struct compaction *plan = planner->plan;

	assert(index < planner->runs->count);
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

/* Two jobs can run at once unless they share both keys and levels. */
static bool is_free(const struct planner *planner)
{
	const struct compaction *plan = planner->plan;

	list_for_each(link, planner->input->running) {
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
	return input_bytes(planner->plan) <= planner->input->room && is_free(planner);
}

/* Without this, each small flush of ascending keys would leave a small table for good. */
static void take_small_neighbour(const struct planner *planner, const struct run *run,
				 struct run *part)
{
	uint64_t small = small_table_bytes(planner);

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

	while (lower->count > 1 && input_bytes(plan) > planner->input->room) {
		plan->boundary = lower->tables[--lower->count].handle->summary.start;
		plan->has_boundary = true;
	}
	/* It must reach the table, or nothing would go down. */
	return plan->has_boundary &&
	       slice_compare(plan->boundary, run_range(&plan->inputs[0]).start) > 0 &&
	       fits(planner);
}

/* Adds what the inputs meet in the runs from `index` on, and says whether the job can run. */
static bool descend(struct planner *planner, size_t index)
{
	const struct tree_runs *runs = planner->runs;
	struct compaction *plan = planner->plan;
	unsigned level = plan->placement.level;

	/* From newer to older, so that nothing passes under an older version of its keys. */
	for (; index < runs->count && runs->runs[index].placement.level <= level; index++) {
		const struct run *run = &runs->runs[index];
		struct run part = run_overlap(run, plan->range);

		if (run->placement.level == level)
			take_small_neighbour(planner, run, &part);
		add_input(plan, &part);
	}
	return fits(planner) || (input_bytes(plan) > planner->input->room && shorten(planner));
}

bool plan_compaction(struct planner *planner, size_t index, const struct run *top, unsigned level)
{
	begin(planner, index, (struct placement){ level, 0 });
	add_input(planner->plan, top);
	return descend(planner, index + 1);
}

bool plan_level0_compaction(struct planner *planner, struct key_range range, unsigned level)
{
	const struct tree_runs *runs = planner->runs;

	begin(planner, 0, (struct placement){ level, 0 });
	for (size_t index = 0; index < runs->level0_count; index++) {
		struct run part = run_overlap(&runs->runs[index], range);

		add_input(planner->plan, &part);
	}
	return descend(planner, runs->level0_count);
}

bool plan_move(struct planner *planner, size_t index, const struct run *top, unsigned level)
{
	const struct tree_runs *runs = planner->runs;

	for (size_t i = 0; i < top->count; i++) {
		const struct table_handle *handle = top->tables[i].handle;
		size_t under = first_overlapping_run(runs, index, table_range(handle));

		if (under < runs->count && runs->runs[under].placement.level <= level)
			return false;
		/* Tombstones with nothing left to hide need a rewrite, which drops them. */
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
	assert(count > 1 && index + count <= planner->runs->level0_count);
	begin(planner, index, planner->runs->runs[index].placement);
	for (size_t i = 0; i < count; i++)
		add_input(planner->plan, &planner->runs->runs[index + i]);
	return fits(planner);
}

bool plan_whole_tree(struct planner *planner)
{
	begin(planner, 0, (struct placement){ LAST_LEVEL, 0 });
	for (size_t index = 0; index < planner->runs->count; index++)
		add_input(planner->plan, &planner->runs->runs[index]);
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
