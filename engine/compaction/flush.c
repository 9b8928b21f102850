#include "compaction/compaction.h"
#include "compaction/merge.h"
#include "db/commit.h"

struct flush {
	struct view *view;
	struct generation *generation;
	struct snapshot_list snapshots;
	struct merge_job all; /* holds the outputs of every tree */
};

static void flush_release(struct flush *flush)
{
	merge_job_release(&flush->all);
	snapshot_list_release(&flush->snapshots);
	view_unref(flush->view);
}

static int flush_tree(struct lsm *db, struct flush *flush, unsigned tree)
{
	const struct tree_runs *runs = &flush->view->version->trees[tree];
	CLEANUP(merge_job_release)
	struct merge_job job = {
		.db = db,
		.tree = tree,
		.snapshots = &flush->snapshots,
		.memtable = flush->generation->trees[tree],
		.older = runs->runs,
		.older_count = runs->count,
		.known_losses = &flush->view->version->losses,
		.placement = { 0, flush->generation->last_seq },
		.replay_segment = flush->generation->end_segment,
	};
	int r;

	r = merge_job_run(&job);
	return r < 0 ? r : merge_job_hand_over(&job, &flush->all);
}

int flush_run(struct lsm *db, struct job_result *result)
{
	CLEANUP(flush_release) struct flush flush = { .view = view_acquire(db, NULL) };
	struct generation *generation = flush.view->generations[flush.view->generation_count - 1];
	struct edit edit = { .cause = "flush", .flushed = generation };
	uint64_t held = generation->log_bytes + generation->shared_bytes;
	int r;

	flush.generation = generation;
	r = snapshot_list_take(db, &flush.snapshots);

	/* The tables refer to the log, and the manifest is about to vouch for its length. */
	if (r == 0)
		r = log_sync_sealed(db->log, generation->end_segment);
	for (unsigned tree = 0; tree < db->tree_count && r == 0; tree++)
		r = flush_tree(db, &flush, tree);
	if (r < 0)
		return r;

	result->bytes_in = generation->bytes;
	for (size_t i = 0; i < flush.all.output_count; i++) {
		const struct table_handle *handle = flush.all.outputs[i].handle;

		result->bytes_out += table_handle_size(handle);
		held -= MIN(held, handle->summary.ref_bytes);
	}
	result->log_bytes_dropped = held;

	WITH_MUTEX(&db->commit_mutex);
	edit.tables.added = flush.all.outputs;
	edit.tables.added_count = flush.all.output_count;
	r = db_commit(db, &edit);
	flush.all.committed = r == 0;
	return r;
}
