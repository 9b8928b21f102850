/*
 * A tree that is used as a queue gains keys at one end and loses them to range tombstones at the
 * other. A flush gives those tombstones a table of their own. That table stays in level 0 while
 * the tables under it are dropped unread, and goes when it hides nothing more.
 */
#include "compaction/policy.h"

static bool has_only_range_tombstones(const struct table_handle *handle)
{
	return handle->summary.entries == 0 && !(handle->flags & TABLE_HAS_LOST);
}

/* Moves `key` past a range tombstone newer than `seq` in the runs before `index`, if any. */
static bool pass_tombstone(const struct planner *planner, size_t index, uint64_t seq,
			   uint64_t snapshot_seq, struct slice *key)
{
	for (size_t i = 0; i < index; i++) {
		const struct run *run = &planner->runs->runs[i];
		const struct fragments *fragments;
		struct cover cover;

		if (!run_find(run, *key))
			continue;
		fragments = planner_table(planner, run, run_search(run, *key))->fragments;
		if (!fragments)
			continue;

		cover = fragments_cover(fragments, *key, snapshot_seq);
		if (cover.delete_seq > seq) {
			*key = cover.end;
			return true;
		}
	}
	return false;
}

/* True if every snapshot that sees any of the table sees all of it deleted. */
static bool is_wholly_deleted(const struct planner *planner, size_t index,
			      const struct table_handle *handle)
{
	const struct table_summary *summary = &handle->summary;
	uint64_t snapshot_seq =
		snapshot_list_first_seeing(planner->input->snapshots, summary->seq_min);
	struct slice key = summary->start;

	if (handle->flags & TABLE_HAS_LOST)
		return false;

	while (slice_compare(key, summary->end) < 0)
		if (!pass_tombstone(planner, index, summary->seq_max, snapshot_seq, &key))
			return false;
	return true;
}

/* Drops the first stretch of wholly deleted tables in `part`, which is of the run at `index`. */
static bool drop_deleted(struct planner *planner, size_t index, struct run part)
{
	size_t count = 0;

	while (part.count > 0 && !is_wholly_deleted(planner, index, part.tables[0].handle)) {
		part.tables++;
		part.count--;
	}
	while (count < part.count && is_wholly_deleted(planner, index, part.tables[count].handle))
		count++;

	part.count = count;
	return count > 0 && plan_drop(planner, index, &part);
}

/* For a run of level 0 that begins with a table of range tombstones. */
static bool apply_tombstones(struct planner *planner, size_t index)
{
	const struct tree_runs *runs = planner->runs;
	const struct table_handle *handle = runs->runs[index].tables[0].handle;
	size_t under = first_overlapping_run(runs, index, table_range(handle));

	/*
	 * The rewrite drops the table, unless a snapshot needs it. Then the output has
	 * TABLE_HAS_HISTORY, which keeps it from being picked again and again.
	 */
	planner->plan->cause = "range deletes have nothing left to hide";
	if (under == runs->count)
		return !(handle->flags & TABLE_HAS_HISTORY) && plan_rewrite(planner, index, 0);

	planner->plan->cause = "range deletes cover whole tables";
	for (; under < runs->count; under++)
		if (drop_deleted(planner, under,
				 run_overlap(&runs->runs[under], table_range(handle))))
			return true;
	return false;
}

/* Keys left in level 0 would be merged with its tombstones, and with all that those overlap. */
static bool move_keys_down(struct planner *planner)
{
	planner->plan->cause = "new keys lie apart from all others";
	for (size_t index = planner->runs->level0_count; index-- > 0;) {
		const struct run *run = &planner->runs->runs[index];

		for (size_t t = 0; t < run->count; t++) {
			struct run top = run_part(run, t);

			if (run_bytes(&top) >= small_table_bytes(planner) &&
			    plan_move(planner, index, &top, LAST_LEVEL))
				return true;
		}
	}
	return false;
}

bool pick_trim(struct planner *planner)
{
	bool trimming = false;

	for (size_t index = 0; index < planner->runs->level0_count; index++) {
		if (!has_only_range_tombstones(planner->runs->runs[index].tables[0].handle))
			continue;
		if (apply_tombstones(planner, index))
			return true;
		trimming = true;
	}
	return trimming && move_keys_down(planner);
}
