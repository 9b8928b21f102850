/* The shapes that a compaction can take. Which one is wanted is for policy.h to say. */
#pragma once

#include "compaction/compaction.h"

#include <assert.h>

#define LAST_LEVEL (LSM_LEVELS - 1)

/* A table under this fraction of the full size is merged and never moved, or they would pile up. */
#define SMALL_TABLE_DIVISOR 4

/* The picker at work on one tree. */
struct planner {
	const struct picker_input *input;
	unsigned tree;
	const struct tree_runs *runs;
	struct compaction *plan; /* its inputs have room for a part of every run */
};

static inline uint64_t small_table_bytes(const struct planner *planner)
{
	return planner->input->options->table_size / SMALL_TABLE_DIVISOR;
}

/* What the input says of a table of `run`. */
static inline const struct picker_table *planner_table(const struct planner *planner,
						       const struct run *run, size_t table)
{
	assert(table < run->count);
	return &planner->input->tables[run->tables + table - planner->input->version->tables];
}

/*
 * Each plan_*() fills the plan and returns true, unless the job lacks room or a running compaction
 * is in its way.
 */

/* Takes `top`, part of the run at `index`, down to `level`, with all that it overlaps. */
bool plan_compaction(struct planner *planner, size_t index, const struct run *top, unsigned level);

/* The same for the tables of level 0 in `range`, which must come from level0_cluster(). */
bool plan_level0_compaction(struct planner *planner, struct key_range range, unsigned level);

/* As plan_compaction(), only if `top` can go there without being rewritten. */
bool plan_move(struct planner *planner, size_t index, const struct run *top, unsigned level);

/* Merges `count` neighbouring runs of level 0 into one. */
bool plan_level0_merge(struct planner *planner, size_t index, size_t count);

/* Merges all runs into the last level. */
bool plan_whole_tree(struct planner *planner);

/* Rewrites one table where it is. */
bool plan_rewrite(struct planner *planner, size_t index, size_t table);

/* Removes `part` of the run at `index` without reading it. */
bool plan_drop(struct planner *planner, size_t index, const struct run *part);

/* One table of a run, as a run. */
static inline struct run run_part(const struct run *run, size_t table)
{
	struct run part = *run;

	assert(table < run->count);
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
