/* The lsmfs mount that a path lies on, and calls of its daemon. Failures are told to the user. */
#pragma once

#include "fs_control.h"
#include "fs_store.h"

#include <sys/stat.h>

/* As fs_mounts_read(), and tells of a failure. */
MUST_CHECK int read_mounts(struct fs_mounts *ret);

struct target {
	struct fs_mounts mounts;
	const struct fs_mount *mount;
	int root;           /* a descriptor of the mount point, if `mount` is set */
	const char *path;   /* as it was given, and borrowed */
	struct stat status; /* of the path */
};

/* The innermost mount that holds a canonical path, the newest of several on a point; or NULL. */
const struct fs_mount *mount_above(const struct fs_mounts *mounts, const char *path);

/* Zero-initialise `target`, and close it whatever this returns. It follows symbolic links. */
MUST_CHECK int target_open(struct target *target, const char *path);
void target_close(struct target *target);

/* As target_open(), and refuses a bind mount of a subdirectory, which has no .snapshots. */
MUST_CHECK int target_open_root(struct target *target, const char *path);

/*
 * As target_open_root(), for a path that need not exist. Appends to `inner` that path as seen from
 * the root, which is nothing for the root itself.
 */
MUST_CHECK int target_locate(struct target *target, const char *path, struct buffer *inner);

/*
 * As target_open(), for a mount of a certain store, which another mount may hide. It must have been
 * made by root, the caller or the store's owner.
 */
MUST_CHECK int target_open_mount(struct target *target, const struct fs_mount *mount);

/* A descriptor of the file system's root, through any mount that shows it; or -1. */
int target_open_whole(const struct target *target);

/* Hands the pages that the kernel has not written yet to the daemon. */
MUST_CHECK int target_write_back(const struct target *target);

struct call {
	struct fs_control_request request; /* its version and ticket are set for you */
	const char *doing;                 /* for "cannot ...: CAUSE" */
	const char *phase;                 /* for the line of progress */
	const char *subject; /* the path of the inode in numbers[0], if the command has one */
	bool is_optional;    /* a daemon that is too old to know the command is no failure */
	/* May be NULL. It gets all records but errors, notices and progress. */
	int (*on_record)(void *context, const struct fs_record *record);
	void *context;
};

/* Runs a command to its end. */
MUST_CHECK int target_call(const struct target *target, const struct call *call);

/* Opens the target for that one call. */
MUST_CHECK int call_at(const char *path, const struct call *call);

/* Completes and runs a call that copies a tree, as FS_COMMAND_CLONE does. */
MUST_CHECK int call_to_copy(struct call *call, const char *from, const char *to);

/* Says that the caller lacks the right to manage `what`, and returns -EPERM. */
int refuse_stranger(const char *what);
