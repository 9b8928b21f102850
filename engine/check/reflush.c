/*
 * Makes a lost table again from the log.
 *
 * A segment with large values outlives its flush, and keeps its records. If all segments of a
 * flush are still there, running the flush again gives the same tables. Snapshots that were
 * deleted since, or a rollback, would give others, so only one with the same summary is believed.
 */
#include "check/repair.h"
#include "compaction/merge.h"
#include "log/audit.h"

struct reflush {
	struct lsm *db;
	const struct table_info *lost;
	struct version *version;
	struct snapshot_list snapshots;
	struct value_store *values; /* for the replay alone */
	struct memtable_set *memtables;
	uint64_t *segments;
	struct segment_start start; /* of the first of them */
};

static void reflush_release(struct reflush *reflush)
{
	memtable_set_unrefp(&reflush->memtables);
	if (reflush->values)
		value_store_free(reflush->values);
	snapshot_list_release(&reflush->snapshots);
	version_unref(reflush->version);
	free(reflush->segments);
}

static bool is_unavailable(int error)
{
	return error_is_damage(error) || error == -ENOENT || error == -EREMOTEIO;
}

/* Gives the replay the segments from the one with the table's oldest entry to the flush's last. */
static int find_segments(struct reflush *reflush, const struct listing *listing,
			 struct replay *replay)
{
	uint64_t *end, *first;

	reflush->segments = calloc(listing->count + 1, sizeof(*reflush->segments));
	if (!reflush->segments)
		return -ENOMEM;

	first = end = reflush->segments + listing->count;
	for (size_t i = listing->count; i-- > 0;) {
		const struct listed_file *file = &listing->files[i];
		int r;

		if (file->kind != FILE_SEGMENT)
			continue;

		r = log_segment_start(db_env(reflush->db), file->number, &reflush->start);
		if (r < 0 && !is_unavailable(r))
			return r;
		if (r <= 0 || reflush->start.seq > reflush->lost->placement.run)
			continue;

		*--first = file->number;
		if (reflush->start.seq <= reflush->lost->summary.seq_min) {
			replay->segments = first;
			replay->segment_count = (size_t)(end - first);
			replay->position.next_segment = *first;
			replay->position.last_seq = reflush->start.seq - 1;
			return 1;
		}
		/* The store was closed here, and a rollback may have undone what the log holds. */
		if (reflush->start.begins_log)
			break;
	}
	return 0;
}

/*
 * Operands from before the oldest entry are folded into later ones, and leave no trace. So an
 * older table of the tree must be seen to end where the replay starts.
 */
static bool has_all_operands(const struct reflush *reflush)
{
	const struct version *version = reflush->version;
	uint64_t before = reflush->start.seq - 1;

	if (!db_env(reflush->db)->trees[reflush->lost->tree].names.merge[0] || before == 0)
		return true;

	for (size_t i = 0; i < version->table_count; i++) {
		const struct placed_table *table = &version->tables[i];

		if (table->handle->tree == reflush->lost->tree &&
		    (table->placement.run == before || table->handle->summary.seq_max == before))
			return true;
	}
	return false;
}

static int apply_batch(void *memtables, const struct record *record, uint64_t segment)
{
	return memtable_set_apply(memtables, record, segment);
}

/* 1 if the memtables hold the whole flush, else 0. */
static int replay_flush(struct reflush *reflush, const struct listing *listing)
{
	struct env *env = db_env(reflush->db);
	struct replay replay = { .env = env, .apply = apply_batch };
	int r = find_segments(reflush, listing, &replay);

	if (r <= 0 || !has_all_operands(reflush))
		return MIN(r, 0);

	r = value_store_new(env->cache, &reflush->values)
		    ?: memtable_set_new(env->tree_count, env_tuned(env)->memtable_size,
					replay.position.next_segment, &reflush->memtables);
	if (r < 0)
		return r;

	replay.values = reflush->values;
	replay.argument = reflush->memtables;
	r = log_replay(&replay, NULL);
	if (r < 0)
		return is_unavailable(r) ? 0 : r;
	return replay.position.last_seq == reflush->lost->placement.run;
}

static int run_flush(struct reflush *reflush, struct merge_job *job)
{
	const struct table_info *lost = reflush->lost;
	const struct tree_runs *runs = &reflush->version->trees[lost->tree];
	int r = snapshot_list_take(db_versions(reflush->db), &reflush->snapshots);
	size_t newer = 0;

	while (newer < runs->count && runs->runs[newer].tables[0].placement.level == 0 &&
	       runs->runs[newer].tables[0].placement.run >= lost->placement.run)
		newer++;

	*job = (struct merge_job){
		.env = db_env(reflush->db),
		.tree = lost->tree,
		.snapshots = &reflush->snapshots,
		.memtable = reflush->memtables->trees[lost->tree],
		.older = runs->runs + newer,
		.older_count = runs->count - newer,
		.placement = lost->placement,
		.replay_segment = version_set_counters(db_versions(reflush->db)).replay_segment,
	};
	return r ?: merge_job_run(job);
}

static int is_same(const struct table_summary *made, const struct table_summary *lost)
{
	CLEANUP(buffer_release) struct buffer a = { 0 }, b = { 0 };

	table_summary_encode(made, &a);
	table_summary_encode(lost, &b);
	return a.failed || b.failed ? -ENOMEM : slice_equal(buffer_slice(&a), buffer_slice(&b));
}

int repair_reflush(struct repair *repair, struct loss *loss)
{
	struct recovery *recovery = repair->check.recovery;
	CLEANUP(reflush_release)
	struct reflush reflush = { repair->check.db, &loss->table,
				   .version = version_set_current(db_versions(repair->check.db)) };
	CLEANUP(merge_job_release) struct merge_job job = { 0 };
	int r;

	if (loss->table.placement.level > 0)
		return 0;

	r = replay_flush(&reflush, &recovery->listing);
	if (r <= 0)
		return r;

	r = recovery->is_writing ? 0 : recovery_start_writing(recovery);
	if (r == 0)
		r = run_flush(&reflush, &job);
	for (size_t i = 0; i < job.output_count && r == 0; i++) {
		r = is_same(&job.outputs[i].handle->summary, &loss->table.summary);
		if (r > 0)
			return repair_readmit(repair, loss, job.outputs[i].handle,
					      "is made again from the log");
	}
	return r;
}
