/* The shapes that a compaction can take. Which one is wanted is for pick.c to say. */
#pragma once

#include "compaction/compaction.h"

#define LAST_LEVEL (LSM_LEVELS - 1)

struct planner {
	const struct picker_input *input;
	unsigned tree;
	const struct tree_runs *runs;
	uint64_t room;
	struct compaction *plan; /* its inputs have room for a part of every run */
};

/* Each fills the plan and returns true, unless it lacks room or a running compaction is in the way.
 */

/* Takes `top`, part of the run at `index`, down to `level`, with all that it overlaps on the way.
 */
bool plan_compaction(struct planner *planner, size_t index, const struct run *top, unsigned level);

/* The same for the tables of level 0 in `range`, which must come from level0_cluster(). */
bool plan_level0_compaction(struct planner *planner, struct key_range range, unsigned level);

/* As plan_compaction(), only if `top` can go there without being rewritten. */
bool plan_move(struct planner *planner, size_t index, const struct run *top, unsigned level);

/* Merges `count` neighbouring runs of level 0 into one. */
bool plan_level0_merge(struct planner *planner, size_t index, size_t count);

/* Rewrites one table where it is. */
bool plan_rewrite(struct planner *planner, size_t index, size_t table);

/* Removes `part` of the run at `index` without reading it. */
bool plan_drop(struct planner *planner, size_t index, const struct run *part);

/* Plans a step that serves a tree whose old end is deleted by range, and that rewrites no key. */
bool pick_trim(struct planner *planner);

static inline struct run run_part(const struct run *run, size_t table)
{
	struct run part = *run;

	part.tables += table;
	part.count = 1;
	return part;
}

/* The index of the first run after `index` that overlaps `range`, or the number of runs. */
size_t first_overlapping_run(const struct tree_runs *runs, size_t index, struct key_range range);

/*
 * The keys of level 0 around the first table of its oldest run, as far as the nearest
 * lower tables that level 0 leaves alone. No table of level 0 crosses its bounds.
 */
struct key_range level0_cluster(const struct planner *planner);
