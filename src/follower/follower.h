/*
 * A read-only mount of a store that another process writes. A job of the timer opens each later
 * state of the store, and moves the mount on to it.
 *
 * With `follow` the states are a remote's pushes, and the files change (follow/move.h). With
 * `snapshot=` every state shows the same snapshot, so the kernel need not hear of a move. It moves
 * all the same, so as to let go of the files that the writer has deleted, and to get off objects
 * before their grace period ends. Once the snapshot is deleted, it stays on the last state that
 * had it. Such a mount takes no lock and writes nothing, so the writer can come and go.
 */
#pragma once

#include "follow/move.h"
#include "mount/remote_mount.h"
#include "ops/ops.h"
#include "restart/handover.h"

/* Set the first six fields and zero the rest. It must stay where it is. */
struct follower {
	const char *store;
	const struct options *options;
	const struct fs_options *fs_options;
	const struct remote_mount *remote;
	struct handover *handover; /* its record is NULL until there is a supervisor */
	struct volume *volume;

	struct states states;
	struct timer_job job;
	struct fs_lookups *lookups;
	struct fs_snapshot_numbering numbering;
	struct fs_inodes gone;  /* held, and not in the present */
	bool knows_gone;        /* that list is from a move of this daemon's */
	bool must_forget_files; /* the kernel's inodes are of another file system */
	bool has_ended;         /* the snapshot is deleted */
	atomic_bool is_cancelled;
};

static inline bool follower_is_wanted(const struct options *options)
{
	return options->follow || options->snapshot[0];
}

/*
 * In place of fs_open(): sets the volume's `fs` and `states`. An heir opens the states that its
 * predecessor showed. -ESRCH if there is no such snapshot.
 */
MUST_CHECK int follower_open(struct follower *follower, struct lsm_error *error);

/* For a new handover record. */
MUST_CHECK int follower_bequeath(struct follower *follower);

/* Fails if a successor could not open the store. */
MUST_CHECK int follower_check_store(struct follower *follower, struct lsm_error *error);

/* As the mount ends: makes the job stop waiting for the server. */
void follower_cancel(struct follower *follower);

/* In place of fs_close(), if `states` was set. */
void follower_close(struct follower *follower);
