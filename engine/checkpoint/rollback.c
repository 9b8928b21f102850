#include "checkpoint/rollback.h"

#include "checkpoint/rewind.h"
#include "env/explain.h"
#include "remote/remote.h"
#include "remote/remote_state.h"

/* The first that the rewind leaves out, or NULL. */
static const struct lsm_snapshot_info *later_held(const struct rewind *rewind)
{
	for (size_t i = rewind->named_kept; i < rewind->pin.snapshot_count; i++)
		if (rewind->pin.snapshots[i].flags & LSM_SNAPSHOT_HELD)
			return &rewind->pin.snapshots[i];
	return NULL;
}

static int commit_rewind(struct lsm *db, struct rewind *rewind)
{
	const struct version *version = rewind->pin.read_state->version;
	CLEANUP(freep)
	struct placed_table *removed = calloc(version->table_count + 1, sizeof(*removed));
	struct version_edit edit = {
		.cause = "rollback",
		.tables = { removed, rewind->written.outputs, 0, rewind->written.output_count,
			    &rewind->written.losses, &version->losses },
		.last_seq = rewind->last_seq,
	};
	int r;

	if (!removed)
		return -ENOMEM;

	for (size_t i = 0; i < version->table_count; i++)
		if (!rewind_keeps(rewind, version->tables[i].handle))
			removed[edit.tables.removed_count++] = version->tables[i];

	r = snapshots_roll_back(db_versions(db), edit, rewind->seq);
	rewind->written.committed = r == 0;

	/* A feature leaves the manifest with its last use. The rollback stands either way. */
	if (r == 0 &&
	    ((version->losses.count > 0 && rewind->written.losses.count == 0) ||
	     later_held(rewind)) &&
	    version_set_rewrite_manifest(db_versions(db)) < 0)
		env_warn(db_env(db), "cannot rewrite the manifest");
	return r;
}

static int check_request(struct lsm *db, const struct lsm_rollback_options *options,
			 struct lsm_error *error)
{
	CLEANUP(rewind_release) struct rewind rewind = { 0 };
	int r = rewind_start(&rewind, db, options->snapshot, error);

	if (r == 0 && later_held(&rewind))
		return error_set(
			error, -EPERM,
			"the later snapshot '%s' is held; release it, or make a fork instead",
			later_held(&rewind)->name);
	if (r == 0 && rewind.named_kept < rewind.pin.snapshot_count && !options->discard_later)
		return error_set(error, -EEXIST, "later snapshots would be discarded (%zu)",
				 rewind.pin.snapshot_count - rewind.named_kept);
	return r;
}

int rollback_open_store(struct lsm *db, const struct lsm_rollback_options *options,
			struct lsm_error *error)
{
	CLEANUP(rewind_release)
	struct rewind rewind = { .target = db_env(db),
				 .keep = options->keep,
				 .keep_count = options->keep_count };
	struct progress progress = { .report = options->progress,
				     .context = options->progress_context };
	int r;

	/* After the flush, no later write is left in the log to be replayed. */
	r = db_flush(db, "a rollback begins");
	if (r == 0)
		r = rewind_start(&rewind, db, options->snapshot, error);
	if (r < 0)
		return r;

	rewind.replay_segment = rewind.pin.counters.replay_segment;
	progress.total_bytes = rewind_bytes(&rewind);
	r = progress_add(&progress, 0);
	if (r == 0)
		r = rewind_write(&rewind, &progress);
	if (r == 0)
		r = remote_state_note_undoing(db_env(db), rewind.seq, error);

	/* With one number used up, no log of a copy that was not rolled back can follow. */
	if (db_env(db)->options.key)
		rewind.last_seq = MAX(rewind.last_seq, rewind.pin.stamp.seq + 1);
	return r < 0 ? r : commit_rewind(db, &rewind);
}

int lsm_rollback(const char *path, const struct lsm_options *store_options,
		 const struct lsm_rollback_options *options, struct lsm_error *error)
{
	struct lsm_remote_options remote = remote_options_offline(store_options->remote);
	struct lsm_options offline = *store_options;
	struct lsm_error cause = { "" };
	struct lsm *db;
	int r, closed;

	if (!options->snapshot || offline.read_only)
		return error_set(
			error, -EINVAL,
			"a rollback needs a snapshot's name, and a store that is not read_only");
	if (CHECK_RESERVED(options, error) < 0)
		return -EINVAL;

	offline.create = false;
	offline.manual = true;
	offline.remote = &remote;
	r = lsm_open(path, &offline, &db, error);
	if (r < 0)
		return r;

	r = check_request(db, options, &cause) ?: rollback_open_store(db, options, &cause);
	closed = lsm_close(db);
	return error_explain(error, r ?: closed, path, "roll back", &cause);
}
