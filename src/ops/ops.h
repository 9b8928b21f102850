/*
 * FUSE requests, turned into calls of fs/. Inode numbers are the same on both sides.
 *
 * A handler decodes its request, calls fs/, and answers once. This folder has no locks and no
 * table of open files: what it must remember of an inode is kept by fs/ (fs_cache.h). Each
 * entry in an answer raises a lookup count in fs/, which the kernel's FORGET lowers, or the
 * handler itself if the answer cannot be delivered.
 */
#pragma once

#include "fs_retention.h"
#include "session/session.h"

#include <sys/ioctl.h>

/* Gives the list of options that the daemon was started with, and its NUL. */
#define OPS_OPTIONS_SIZE 8192
#define OPS_GET_OPTIONS _IOR(0xf5, 0x7f, char[OPS_OPTIONS_SIZE])

/* How control/, which is above this folder, sees the requests that may be lsmctl's. */
struct control_hooks {
	/* Answers the ioctl and returns true if it is a command. */
	bool (*ioctl)(fuse_req_t req, fuse_ino_t ino, unsigned command, const void *in,
		      size_t in_size);
	/* Whether the removexattr of `name` is a proof for a command. It answers nothing. */
	bool (*note_proof)(fuse_req_t req, fuse_ino_t ino, const char *name);
};

/* The session's context. It must not change once the session has started. */
struct volume {
	struct fs *fs;         /* not for handlers, which use fs_of(): with `states` it changes */
	struct states *states; /* NULL unless another process writes the store */
	struct session *session;
	struct control *control; /* opaque in this folder */
	struct control_hooks control_hooks;
	const char *store;   /* as the mount table names it */
	const char *options; /* as they were typed */
	uid_t owner;         /* of the store */
	bool read_only, writeback;
	/*
	 * Whether the kernel sends OPEN, which costs two round trips a file. Without
	 * it, an immutable or append-only file refuses the write and not the open.
	 */
	bool check_opens;
	/* Whether cached pages outlive an open. Reading them does not move the access time. */
	bool keep_cache;
	/* An earlier daemon has died, with lookups that it had counted and not answered. */
	bool counts_may_be_high;
};

struct session_ops ops_table(void);

/* Call it while the session serves, and fs_freeing_stop() before that pauses or ends. */
void volume_start_freeing(struct volume *volume);

/*
 * Brings all that programs have written so far out of the kernel's cache and into `fs`. Call it
 * before whatever captures or replaces the state of files, with no lock of `fs` held: from a
 * thread outside the pool, or from the handler of an ioctl or a mkdir. Files that may be dirty
 * lose their cached pages. If some data could not be stored, and is lost, it gives that error once.
 */
MUST_CHECK int volume_write_back(const struct volume *volume);

/*
 * Tells the kernel that a snapshot's name has come or gone. Not for the handler of a request during
 * which the kernel holds a lock.
 */
void volume_expire_snapshot(const struct volume *volume, const char *name);

/* fs_snapshot_create_automatic(), and then that. Call volume_write_back() first. */
MUST_CHECK int volume_take_snapshot(const struct volume *volume, enum fs_snapshot_origin origin,
				    struct lsm_snapshot_info *ret);

/* Likewise for fs_snapshot_delete_automatic(). */
MUST_CHECK int volume_delete_snapshot(const struct volume *volume,
				      const struct lsm_snapshot_info *seen);

/* For a request that finds no room: logs, now and then, that snapshots may be the cause. */
void volume_note_full(const struct volume *volume);
