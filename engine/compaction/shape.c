/*
 * Sizes the levels from the last one up, as RocksDB's dynamic level sizes do, so that most of a
 * tree is in its last level however large it is.
 *
 * A tree that one job can rewrite in seconds is merged in bulk instead. Pushing single tables would
 * keep the upper level full, so that every merge of level 0 rewrote all of it. Merges of level 0
 * are stacked in the levels above the last, and one job then empties them all.
 */
#include "compaction/policy.h"

/* A larger level gets one above it: a merge of level 0 would rewrite over twice what it brings. */
#define BASE_LEVEL_MEMTABLES_MAX (2 * LEVEL0_RUNS_TO_COMPACT)
/* The largest last level that is merged in bulk. It bounds how long that one job takes. */
#define BULK_MEMTABLES_MAX 32

/* The upper levels may together reach the size of the last, since emptying them rewrites it. */
static void shape_in_bulk(struct tree_shape *shape)
{
	uint64_t left = shape->bytes[LAST_LEVEL];

	shape->base_level = BULK_LEVEL_MIN;
	while (shape->base_level < LAST_LEVEL - 1 && shape->bytes[shape->base_level] == 0)
		shape->base_level++;

	for (unsigned level = shape->base_level; level < LAST_LEVEL; level++) {
		shape->target[level] = left;
		left -= MIN(left, shape->bytes[level]);
	}
}

struct tree_shape tree_shape_of(const struct planner *planner)
{
	const struct lsm_options *options = planner->input->options;
	struct tree_shape shape = { .base_level = LAST_LEVEL };

	for (size_t i = 0; i < planner->runs->count; i++) {
		const struct run *run = &planner->runs->runs[i];

		shape.bytes[run->placement.level] += run_bytes(run);
		if (run->placement.level < LAST_LEVEL)
			shape.upper_bytes += run_bytes(run);
		shape.index[run->placement.level] = i;
	}

	shape.target[LAST_LEVEL] = shape.bytes[LAST_LEVEL];
	while (shape.base_level > 1 && options->compaction == LSM_COMPACTION_LEVELED &&
	       shape.target[shape.base_level] > BASE_LEVEL_MEMTABLES_MAX * options->memtable_size) {
		shape.base_level--;
		shape.target[shape.base_level] = shape.target[shape.base_level + 1] / LEVEL_FANOUT;
	}

	shape.in_bulk = shape.base_level == LAST_LEVEL - 1 &&
			shape.bytes[LAST_LEVEL] <= BULK_MEMTABLES_MAX * options->memtable_size;
	if (shape.in_bulk)
		shape_in_bulk(&shape);
	return shape;
}
