/*
 * A tree that is used as a queue gains keys at one end and loses them to range
 * deletes at the other. A flush gives those deletes a table of their own, which
 * stays in level 0 while the tables under it are dropped whole, and then goes too.
 */
#include "compaction/plan.h"

static bool only_deletes_ranges(const struct table_handle *handle)
{
	return handle->summary.entries == 0 && !(handle->flags & TABLE_HAS_LOST);
}

/* Moves `key` past a delete in the runs before `index` that is newer than `seq`, if there is one.
 */
static bool pass_delete(const struct tree_runs *runs, size_t index, uint64_t seq,
			uint64_t snapshot_seq, struct slice *key)
{
	for (size_t i = 0; i < index; i++) {
		struct table_handle *handle = run_find(&runs->runs[i], *key);
		/* Opening one would be I/O under the store's mutex. */
		const struct table *table = handle ? atomic_load(&handle->table) : NULL;
		struct cover cover;

		if (!table)
			continue;

		cover = fragments_cover(table_fragments(table), *key, snapshot_seq);
		if (cover.delete_seq > seq) {
			*key = cover.end;
			return true;
		}
	}
	return false;
}

/* True if every snapshot that sees any of the table sees all of it deleted. */
static bool is_buried(const struct planner *planner, size_t index,
		      const struct table_handle *handle)
{
	const struct table_summary *summary = &handle->summary;
	uint64_t snapshot_seq =
		snapshot_list_first_seeing(planner->input->snapshots, summary->seq_min);
	struct slice key = summary->start;

	if (handle->flags & TABLE_HAS_LOST)
		return false;

	while (slice_compare(key, summary->end) < 0)
		if (!pass_delete(planner->runs, index, summary->seq_max, snapshot_seq, &key))
			return false;
	return true;
}

/* Drops the first stretch of buried tables in `part`, which is of the run at `index`. */
static bool drop_buried(struct planner *planner, size_t index, struct run part)
{
	size_t count = 0;

	while (part.count > 0 && !is_buried(planner, index, part.tables[0].handle)) {
		part.tables++;
		part.count--;
	}
	while (count < part.count && is_buried(planner, index, part.tables[count].handle))
		count++;

	part.count = count;
	return count > 0 && plan_drop(planner, index, &part);
}

/* For a run of level 0 that begins with a table of range deletes. */
static bool apply_deletes(struct planner *planner, size_t index)
{
	const struct tree_runs *runs = planner->runs;
	const struct table_handle *handle = runs->runs[index].tables[0].handle;
	size_t under = first_overlapping_run(runs, index, table_range(handle));

	/* The rewrite writes nothing, or else what a snapshot needs, which sets the flag. */
	planner->plan->cause = "range deletes have nothing left to hide";
	if (under == runs->count)
		return !(handle->flags & TABLE_HAS_HISTORY) && plan_rewrite(planner, index, 0);

	planner->plan->cause = "range deletes cover whole tables";
	for (; under < runs->count; under++)
		if (drop_buried(planner, under,
				run_overlap(&runs->runs[under], table_range(handle))))
			return true;
	return false;
}

/* Keys left in level 0 would be merged with the deletes there, and with all that those touch. */
static bool move_keys_down(struct planner *planner)
{
	planner->plan->cause = "new keys lie apart from all others";
	for (size_t index = planner->runs->level0_count; index-- > 0;) {
		const struct run *run = &planner->runs->runs[index];

		for (size_t t = 0; t < run->count; t++) {
			struct run top = run_part(run, t);

			if (run_bytes(&top) >= planner->input->options->table_size / 4 &&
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
		if (!only_deletes_ranges(planner->runs->runs[index].tables[0].handle))
			continue;
		if (apply_deletes(planner, index))
			return true;
		trimming = true;
	}
	return trimming && move_keys_down(planner);
}
