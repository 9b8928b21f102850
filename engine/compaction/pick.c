/*
 * Chooses compactions. Levels are sized from the last one up, each an eighth of
 * the one below, so most of a tree is in its last level however large it is.
 *
 * A tree of two levels that one job can rewrite in seconds is merged in bulk
 * instead. Pushing single tables keeps the upper level full, so that every merge
 * of level 0 rewrites all of it; emptying it at once writes about a third less.
 */
#include "compaction/plan.h"

#define FANOUT 8
#define LEVEL0_RUNS_TO_COMPACT 4
#define TIERED_RUNS_TO_COMPACT 6
#define BULK_RUNS_TO_COMPACT 7
#define BULK_MEMTABLES_MAX 32

struct shape {
	uint64_t bytes[LSM_LEVELS], target[LSM_LEVELS];
	size_t index[LSM_LEVELS]; /* of the level's run, if it has bytes */
	unsigned base_level;      /* where level 0 goes */
	bool in_bulk;
};

static struct shape measure(const struct planner *planner)
{
	const struct lsm_options *options = planner->input->options;
	struct shape shape = { .base_level = LAST_LEVEL };

	for (size_t i = 0; i < planner->runs->count; i++) {
		const struct run *run = &planner->runs->runs[i];

		shape.bytes[run->placement.level] += run_bytes(run);
		shape.index[run->placement.level] = i;
	}

	shape.target[LAST_LEVEL] = shape.bytes[LAST_LEVEL];
	while (shape.base_level > 1 && options->compaction == LSM_COMPACTION_LEVELED &&
	       shape.target[shape.base_level] >
		       2 * LEVEL0_RUNS_TO_COMPACT * options->memtable_size) {
		shape.base_level--;
		shape.target[shape.base_level] = shape.target[shape.base_level + 1] / FANOUT;
	}

	shape.in_bulk = shape.base_level == LAST_LEVEL - 1 &&
			shape.bytes[LAST_LEVEL] <= BULK_MEMTABLES_MAX * options->memtable_size;
	if (shape.in_bulk)
		shape.target[shape.base_level] = shape.bytes[LAST_LEVEL] / 2;
	return shape;
}

/* One step down for a table: as far as `level`, or to the first level where it meets anything. */
static bool push_table(struct planner *planner, size_t index, size_t table, unsigned level)
{
	const struct tree_runs *runs = planner->runs;
	struct run top = run_part(&runs->runs[index], table);
	size_t under = index;

	do
		under = first_overlapping_run(runs, under, run_range(&top));
	while (under < runs->count && runs->runs[under].placement.level == 0);
	if (under < runs->count)
		level = MIN(level, runs->runs[under].placement.level);

	if (run_bytes(&top) >= planner->input->options->table_size / 4 &&
	    plan_move(planner, index, &top, level))
		return true;
	return plan_compaction(planner, index, &top, level);
}

/*
 * A cluster of level 0 at once or, failing that, one table of its oldest run. With `to_last`,
 * it is bound for the last level, and a tree that is merged in bulk goes straight there.
 */
static bool push_level0(struct planner *planner, const struct shape *shape, bool to_last)
{
	const struct tree_runs *runs = planner->runs;
	size_t oldest = runs->level0_count - 1;
	struct key_range cluster = level0_cluster(planner);
	struct run top = run_overlap(&runs->runs[oldest], cluster);
	unsigned level = shape->base_level;

	if (runs->level0_count < runs->count)
		level = MIN(level, runs->runs[runs->level0_count].placement.level);

	if (run_bytes(&top) >= planner->input->options->table_size / 4 &&
	    (plan_move(planner, oldest, &top, LAST_LEVEL) ||
	     plan_move(planner, oldest, &top, level)))
		return true;
	if (shape->in_bulk && to_last && plan_level0_compaction(planner, cluster, LAST_LEVEL))
		return true;
	if (plan_level0_compaction(planner, cluster, level))
		return true;

	/* A job that is merely in the way will end; a lack of room calls for smaller steps. */
	list_for_each(link, planner->input->running)
		if (container_of(link, struct compaction, link)->tree == planner->tree)
			return false;
	return push_table(planner, oldest, 0, level);
}

static bool pick_leveled_level0(struct planner *planner, const struct shape *shape)
{
	const struct tree_runs *runs = planner->runs;
	uint64_t bytes = shape->bytes[0];

	if (runs->level0_count < LEVEL0_RUNS_TO_COMPACT)
		return false;

	/* Timed flushes of a trickle of writes are not worth a rewrite of the level below. */
	planner->plan->cause = "level 0 has many small runs";
	if (bytes < planner->input->options->memtable_size / 4 &&
	    shape->bytes[shape->base_level] > FANOUT * bytes &&
	    plan_level0_merge(planner, 0, runs->level0_count))
		return true;

	if (shape->in_bulk && runs->level0_count < BULK_RUNS_TO_COMPACT)
		return false;

	planner->plan->cause = "level 0 has many runs";
	return push_level0(planner, shape,
			   bytes + shape->bytes[shape->base_level] >=
				   shape->target[shape->base_level]);
}

/* Size-tiered: runs stay in level 0 and merge with their like, until they rival the last level. */
static bool pick_tiered_level0(struct planner *planner, const struct shape *shape)
{
	const struct tree_runs *runs = planner->runs;
	uint64_t sum;
	size_t count = 1;

	if (runs->level0_count < TIERED_RUNS_TO_COMPACT)
		return false;

	planner->plan->cause = "the tiers rival the last level";
	if (shape->bytes[0] >= shape->bytes[LAST_LEVEL])
		return push_level0(planner, shape, false);

	sum = run_bytes(&runs->runs[0]);
	while (count < runs->level0_count &&
	       (count < 2 || run_bytes(&runs->runs[count]) <= sum + sum / 4))
		sum += run_bytes(&runs->runs[count++]);

	planner->plan->cause = "runs of like size";
	return plan_level0_merge(planner, 0, count) ||
	       (sum > planner->room && push_level0(planner, shape, false));
}

/* The table that brings the most down for the least rewritten below it. */
static size_t cheapest_table(const struct planner *planner, size_t index)
{
	const struct run *run = &planner->runs->runs[index];
	double lowest = 0;
	size_t best = 0;

	for (size_t t = 0; t < run->count && index + 1 < planner->runs->count; t++) {
		const struct table_handle *handle = run->tables[t].handle;
		struct run under = run_overlap(run + 1, table_range(handle));
		double cost = (double)run_bytes(&under) / (double)table_handle_size(handle);

		if (t == 0 || cost < lowest) {
			lowest = cost;
			best = t;
		}
	}
	return best;
}

static bool pick_full_level(struct planner *planner, const struct shape *shape, uint64_t factor)
{
	planner->plan->cause = "a level is over its size";
	for (unsigned level = 1; level < LAST_LEVEL; level++) {
		size_t index = shape->index[level];

		if (shape->bytes[level] > factor * shape->target[level] &&
		    push_table(planner, index, cheapest_table(planner, index),
			       MAX(level + 1, shape->base_level)))
			return true;
	}
	return false;
}

/* Does what the survey asked for, from the top down so that marks travel together. */
static bool pick_marked(struct planner *planner, const struct shape *shape)
{
	const struct tree_runs *runs = planner->runs;

	for (size_t index = 0; index < runs->count; index++) {
		const struct run *run = &runs->runs[index];

		for (size_t t = 0; t < run->count; t++) {
			const struct table_marks *marks =
				&planner->input
					 ->marks[run->tables + t - planner->input->version->tables];

			planner->plan->cause = "it frees space";
			if (marks->sink_level > run->placement.level) {
				if (run->placement.level == 0
					    ? push_level0(planner, shape,
							  marks->sink_level == LAST_LEVEL)
					    : push_table(planner, index, t, marks->sink_level))
					return true;
				if (run->placement.level == 0)
					break;
			} else if (marks->rewrite && plan_rewrite(planner, index, t)) {
				return true;
			}
		}
	}
	return false;
}

static bool pick_in_tree(struct planner *planner, bool pressing)
{
	struct shape shape = measure(planner);

	if (!pressing)
		return pick_marked(planner, &shape) || pick_full_level(planner, &shape, 1);

	if (pick_trim(planner))
		return true;

	/* A level far over its size goes first, or each merge of level 0 would cost ever more. */
	if (planner->runs->level0_count < LEVEL0_RUNS_TO_STALL - 2 &&
	    pick_full_level(planner, &shape, 4))
		return true;
	if (planner->input->options->compaction == LSM_COMPACTION_TIERED)
		return pick_tiered_level0(planner, &shape);
	return pick_leveled_level0(planner, &shape);
}

int compaction_pick(const struct picker_input *input, struct compaction *ret)
{
	const struct version *version = input->version;
	struct compaction plan = { 0 };
	size_t runs_max = 0;

	for (unsigned tree = 0; tree < input->tree_count; tree++)
		runs_max = MAX(runs_max, version->trees[tree].count);
	if (runs_max == 0)
		return 0;

	plan.inputs = calloc(runs_max, sizeof(*plan.inputs));
	if (!plan.inputs)
		return -ENOMEM;

	/* First, in all trees, what would stall writes. The trees take turns. */
	for (unsigned i = 0; i < 2 * input->tree_count; i++) {
		unsigned tree = (input->first_tree + i) % input->tree_count;
		struct planner planner = { input, tree, &version->trees[tree], input->room, &plan };

		if (planner.runs->count > 0 && pick_in_tree(&planner, i < input->tree_count)) {
			*ret = plan;
			return 1;
		}
	}
	free(plan.inputs);
	return 0;
}
