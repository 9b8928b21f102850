/* The state of an open file system. */
#pragma once

#include "core/nodes.h"
#include "core/numbers.h"
#include "core/workspace.h"
#include "format/totals.h"
#include "snapshot/table.h"

#include <stdatomic.h>

struct fs {
	struct fs_options options;
	struct fs_view live;
	struct superblock superblock;
	bool is_new;
	struct node *unwritten_root; /* pinned, when a store with no keys is open read-only */

	struct nodes *nodes;
	struct numbers numbers;
	struct workspace_pool workspaces;
	struct snapshot_table snapshots;
	/* Held while a directory changes its parent, and taken before any inode's lock. */
	pthread_mutex_t topology;

	_Atomic uint64_t inodes;  /* as in the stored counters */
	_Atomic uint64_t orphans; /* how many are known to be stored */
	_Atomic uint64_t reaped;  /* orphans freed since the open */
};

/* Reads an inode of a snapshot, which bypasses the cache of nodes. */
MUST_CHECK int inode_read_frozen(struct fs *fs, uint64_t ino, struct inode *ret);

MUST_CHECK static inline int inode_read(struct fs *fs, uint64_t ino, struct inode *ret)
{
	if (ino_is_frozen(ino))
		return inode_read_frozen(fs, ino, ret);
	return nodes_read(fs->nodes, &fs->live, ino, false, ret);
}

/* As inode_read(), and raises the lookup count. A lock must keep the last link from going. */
MUST_CHECK static inline int inode_hold(struct fs *fs, uint64_t ino, struct inode *ret)
{
	if (ino_is_frozen(ino))
		return inode_read_frozen(fs, ino, ret);
	return nodes_read(fs->nodes, &fs->live, ino, true, ret);
}

MUST_CHECK int environment_secret(const struct lsm_environment *environment,
				  uint8_t ret[NAME_SECRET_SIZE]);

/* The time to stamp on an inode. */
struct timespec environment_now(const struct lsm_environment *environment);

static inline struct timespec fs_now(const struct fs *fs)
{
	return environment_now(&fs->options.lsm.environment);
}

void inode_to_attr(uint64_t ino, const struct inode *inode, struct fs_attr *ret);
