/* Which function runs each command, and those that are too short for a file of their own. */
#include "control/job.h"

#include "fs_scrub.h"
#include "fs_store.h"
#include "optional_text.h"

static int emit_snapshot(void *context, const struct lsm_snapshot_info *info, uint64_t held_bytes)
{
	struct fs_record record = fs_record_of_snapshot(info, held_bytes);

	return job_emit(context, &record);
}

static int list_snapshots(struct job *job)
{
	if (job_shown_snapshot(job))
		return emit_snapshot(job, job_shown_snapshot(job), UINT64_MAX);
	return fs_snapshot_list(job->fs, job->request->numbers[0], emit_snapshot, job);
}

static int emit_change(void *context, const struct fs_change *change)
{
	struct fs_record record = {
		FS_RECORD_CHANGE,
		{ change->kind, change->type },
		{ change->path, change->old_path },
	};

	return job_emit(context, &record);
}

static int list_changes(struct job *job)
{
	const char *from = job->request->name, *to = unless_empty(job->request->path);

	return job_check_snapshot(job, from)
		       ?: (to ? job_check_snapshot(job, to) : 0)
		       ?: fs_diff(job->fs, from, to, emit_change, job);
}

static int clone_tree(struct job *job)
{
	const struct fs_control_request *request = job->request;
	struct fs_clone clone = {
		.source = request->numbers[0],
		.parent = request->numbers[1],
		.name = request->name,
		.progress = job_progress,
		.context = job,
	};
	int r = fs_clone(job->fs, &clone);

	if (r < 0)
		return r;

	/* The kernel remembers that the name was absent. An ioctl holds none of its locks. */
	r = session_drop_entry(job->req, clone.parent, clone.name);
	return r < 0 ? job_explain(job, r,
				   "the clone was made, but may stay hidden until a remount")
		     : 0;
}

static int fork_store(struct job *job)
{
	CLEANUP(freep) char *path = NULL;
	struct lsm_checkpoint_options options = {
		.snapshot = unless_empty(job->request->name),
		.progress = job_progress,
		.progress_context = job,
	};
	struct lsm_error error = { "" };
	int r;

	/* The new store is made with the daemon's rights, which must not exceed the caller's. */
	r = job_check_mounter(job, "fork it");
	if (r < 0)
		return r;
	if (job->request->path[0] != '/')
		return -EINVAL;

	r = fs_path_canonical(job->request->path, &path);
	if (r < 0)
		return r;
	if (fs_path_within(path, job->control->point))
		return job_explain(job, -EINVAL, "the new store cannot lie within the mount");

	r = job_check_destination(job, path);
	if (r < 0)
		return r;

	r = fs_fork(job->fs, path, options, &error);
	return r < 0 ? job_explain(job, r, error.message) : 0;
}

static int show_layout(struct job *job)
{
	struct fs_layout layout;
	int r = fs_layout(job->fs, job->request->numbers[0], &layout);

	if (r < 0)
		return r;

	return job_emit(job, &(struct fs_record){
				     FS_RECORD_LAYOUT,
				     .numbers = { layout.size, layout.data_bytes, layout.extents,
						  layout.inline_extents, layout.stored_bytes,
						  layout.evicted_bytes },
			     });
}

int command_run(struct job *job)
{
	const struct fs_control_request *request = job->request;

	switch (request->command) {
	case FS_COMMAND_SNAPSHOTS:
		return list_snapshots(job);
	case FS_COMMAND_DIFF:
		return list_changes(job);
	case FS_COMMAND_HOLD:
		return command_hold(job);
	case FS_COMMAND_RENAME_SNAPSHOT:
		return command_rename_snapshot(job);
	case FS_COMMAND_VERSIONS:
		return command_versions(job);
	case FS_COMMAND_USAGE:
		return command_usage(job);
	case FS_COMMAND_CLONE:
		return clone_tree(job);
	case FS_COMMAND_BRANCH_CREATE:
		return command_branch_create(job);
	case FS_COMMAND_BRANCH_LIST:
		return command_branch_list(job);
	case FS_COMMAND_BRANCH_DELETE:
		return command_branch_delete(job);
	case FS_COMMAND_BRANCH_STATUS:
		return command_branch_status(job);
	case FS_COMMAND_BRANCH_MERGE:
		return command_branch_merge(job);
	case FS_COMMAND_COMPARE:
		return command_compare(job);
	case FS_COMMAND_RESTORE:
		return command_restore(job);
	case FS_COMMAND_FORK:
		return fork_store(job);
	case FS_COMMAND_FETCH:
		return command_fetch(job);
	case FS_COMMAND_LAYOUT:
		return show_layout(job);
	case FS_COMMAND_ORIGIN:
		return command_origin(job);
	case FS_COMMAND_STATS:
		return command_stats(job);
	case FS_COMMAND_EVENTS:
		return command_events(job);
	case FS_COMMAND_SYNC:
		return fs_sync(job->fs);
	case FS_COMMAND_COMPACT:
		return lsm_compact(fs_store(job->fs));
	case FS_COMMAND_REWRITE:
		return command_rewrite(job);
	case FS_COMMAND_SCRUB:
	case FS_COMMAND_HEAL:
		return command_scrub(job);
	case FS_COMMAND_RESTART:
		return command_restart(job);
	case FS_COMMAND_PUSH:
		return command_push(job);
	case FS_COMMAND_AWAIT_PUSH:
		return command_await_push(job);
	case FS_COMMAND_CHANGE_SLOT:
		return command_change_slot(job);
	case FS_COMMAND_SETTINGS:
	case FS_COMMAND_CONFIGURE:
		return job->control->run_settings(job->control->settings, job);
	default:
		return -EOPNOTSUPP;
	}
}
