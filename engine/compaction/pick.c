/*
 * The picker: asks the policies in order of need, and takes the first plan that it gets.
 *
 * It makes two passes over the trees. The first is for what would stall writers if it waited, the
 * second for what only frees space or speeds up reads.
 */
#include "compaction/policy.h"

#include <assert.h>

/* A level this far over its target goes before level 0, whose merges would cost ever more. */
#define OVERFULL_FACTOR 4
/* From here on level 0 goes first all the same: two more flushes would stall writers. */
#define LEVEL0_RUNS_CRITICAL (LEVEL0_RUNS_TO_STALL - 2)

static bool pick_pressing(struct planner *planner, const struct tree_shape *shape)
{
	if (pick_trim(planner))
		return true;
	if (planner->runs->level0_count < LEVEL0_RUNS_CRITICAL &&
	    pick_full_level(planner, shape, OVERFULL_FACTOR))
		return true;
	if (planner->input->options->compaction == LSM_COMPACTION_TIERED)
		return pick_tiered_level0(planner, shape);
	return pick_leveled_level0(planner, shape);
}

static bool pick_deferrable(struct planner *planner, const struct tree_shape *shape)
{
	return pick_marked(planner, shape) || pick_full_level(planner, shape, 1);
}

static bool pick_in_any_tree(const struct picker_input *input, struct compaction *plan,
			     bool (*pick)(struct planner *, const struct tree_shape *))
{
	for (unsigned i = 0; i < input->tree_count; i++) {
		unsigned tree = (input->first_tree + i) % input->tree_count;
		struct planner planner = { input, tree, &input->version->trees[tree], plan };
		struct tree_shape shape = tree_shape_of(&planner);

		if (planner.runs->count > 0 && pick(&planner, &shape))
			return true;
	}
	return false;
}

static void assert_plan_is_sound(const struct compaction *plan)
{
	assert(plan->cause && plan->input_count > 0);
	assert(plan->placement.level <= LAST_LEVEL);
	assert(plan->moves + plan->drops + plan->has_boundary <= 1);
	assert(plan->input_count == 1 || !(plan->moves || plan->drops));
	for (size_t i = 0; i < plan->input_count; i++)
		assert(plan->inputs[i].count > 0 &&
		       plan->inputs[i].placement.level <= plan->placement.level);
}

int compaction_pick(const struct picker_input *input, struct compaction *ret)
{
	const struct version *version = input->version;
	struct compaction plan = { 0 };
	size_t runs_max = 0;

	assert(input->tree_count <= LSM_TREES_MAX);
	for (unsigned tree = 0; tree < input->tree_count; tree++)
		runs_max = MAX(runs_max, version->trees[tree].count);
	if (runs_max == 0)
		return 0;

	plan.inputs = calloc(runs_max, sizeof(*plan.inputs));
	if (!plan.inputs)
		return -ENOMEM;

	if (!pick_in_any_tree(input, &plan, pick_pressing) &&
	    !pick_in_any_tree(input, &plan, pick_deferrable)) {
		free(plan.inputs);
		return 0;
	}
	assert_plan_is_sound(&plan);
	*ret = plan;
	return 1;
}
