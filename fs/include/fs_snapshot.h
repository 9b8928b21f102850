/*
 * Snapshots of a file system. The conventions are those of fs.h.
 *
 * Each is a read-only directory in FS_SNAPSHOTS_NAME, which fs_lookup() finds in
 * the root and fs_readdir() leaves out. fs_mkdir() and fs_rmdir() there create
 * and delete one. The functions of fs.h work on a snapshot's inodes: those that
 * would change them give -EROFS, and all give -ESTALE once it is deleted. Its
 * inodes need no holds, and fs_forget() ignores them.
 */
#pragma once

#include "fs.h"

#define FS_SNAPSHOTS_NAME ".snapshots"
#define FS_SNAPSHOTS_INO FS_INO_LIMIT
#define FS_SNAPSHOT_ID_MAX (UINT64_MAX / FS_INO_LIMIT) /* snapshots ever made; -ENOSPC */

/* The number that an inode of the live tree has in a snapshot. */
static inline uint64_t fs_snapshot_ino(uint64_t id, uint64_t ino)
{
	return id * FS_INO_LIMIT + ino;
}

/* 0 if a snapshot may have this name, else -EINVAL or -ENAMETOOLONG. */
MUST_CHECK int fs_snapshot_check_name(const char *name);

/* Durably records every request so far; -EEXIST if the name is taken. `ret` may be NULL. */
MUST_CHECK int fs_snapshot_create(struct fs *fs, const char *name, struct lsm_snapshot_info *ret);

/* Durable too; -ENOENT if there is none. Requests that are under way finish with its contents. */
MUST_CHECK int fs_snapshot_delete(struct fs *fs, const char *name);

/* Finds the oldest snapshot whose id is above `after`. Returns whether there is one. */
bool fs_snapshot_next(struct fs *fs, uint64_t after, struct lsm_snapshot_info *ret);
