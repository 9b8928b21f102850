/* One command of lsmctl, which runs on the thread of its request. */
#pragma once

#include "control/control.h"
#include "fs_control.h"
#include "fs_handover.h"
#include "fs_key.h"
#include "ops/request.h"

struct job {
	fuse_req_t req;
	struct fs *fs;
	struct control *control;
	const struct fs_control_request *request;

	struct list link;
	struct buffer output; /* not yet taken */
	uint64_t next_progress_ns;
	bool has_results;           /* some of the output was more than progress */
	bool is_deferred;           /* somebody else is going to answer */
	struct fs_receipt *receipt; /* on a supervised mount */
};

/*
 * Adds to the output, and waits while the caller lags far behind. -EINTR once
 * the caller has been signalled or the daemon is stopping.
 */
MUST_CHECK int job_emit(struct job *job, const struct fs_record *record);

/* Emits an event for each of the store's jobs that is running. */
MUST_CHECK int job_emit_running(struct job *job);

/* Says why the command fails, and returns `r`. */
MUST_CHECK int job_explain(struct job *job, int r, const char *why);

/* An lsm_progress_fn whose context is the job. It fails as job_emit() does. */
MUST_CHECK int job_progress(void *context, uint64_t done, uint64_t total);

/* Refuses, with an explanation, a command that may not be given on `ino`. */
MUST_CHECK int job_check_access(struct job *job, fuse_ino_t ino);

/* The same. It also refuses one that a dead daemon had begun, unless that can run again. */
MUST_CHECK int job_admit(struct job *job, fuse_ino_t ino);

/* Before output is handed over. Call it under the jobs' mutex. */
void job_note_output_taken(struct job *job);

/* For what the daemon does with its own rights: refuses `deed` to all but root and its user. */
MUST_CHECK int job_check_mounter(struct job *job, const char *deed);

/* Refuses a path to create that a caller in a container sees otherwise, or read-only. */
MUST_CHECK int job_check_destination(struct job *job, const char *path);

/* Refuses a name that no snapshot has, and says which there are. */
MUST_CHECK int job_check_snapshot(struct job *job, const char *name);
/* The snapshot that the mount shows by itself, or NULL. */
const struct lsm_snapshot_info *job_shown_snapshot(const struct job *job);

/* Refuses, with an explanation, a command that makes no sense on such a mount. */
MUST_CHECK int job_check_origin(struct job *job);

/* volume_write_back(), with an explanation. */
MUST_CHECK int job_write_back(struct job *job);

/* Runs the job's command, and returns 0 or -errno. */
MUST_CHECK int command_run(struct job *job);

MUST_CHECK int command_branch_create(struct job *job);
MUST_CHECK int command_branch_list(struct job *job);
MUST_CHECK int command_branch_delete(struct job *job);
MUST_CHECK int command_branch_status(struct job *job);
MUST_CHECK int command_branch_merge(struct job *job);
MUST_CHECK int command_compare(struct job *job);
MUST_CHECK int command_restore(struct job *job);
MUST_CHECK int command_stats(struct job *job);
MUST_CHECK int command_origin(struct job *job);
MUST_CHECK int command_events(struct job *job);
MUST_CHECK int command_hold(struct job *job);
MUST_CHECK int command_rename_snapshot(struct job *job);
MUST_CHECK int command_versions(struct job *job);
MUST_CHECK int command_usage(struct job *job);
MUST_CHECK int command_fetch(struct job *job);
MUST_CHECK int command_rewrite(struct job *job);
MUST_CHECK int command_scrub(struct job *job);
MUST_CHECK int command_restart(struct job *job);
MUST_CHECK int command_push(struct job *job);
MUST_CHECK int command_await_push(struct job *job);
MUST_CHECK int command_change_slot(struct job *job);
