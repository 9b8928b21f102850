/*
 * Freeing the trees below detached and staging directories.
 *
 * Such a directory is an orphan, so the next open finds it again. Its tree is taken apart from the
 * leaves up, an entry to a batch, as `rm -r` would: what is held lives on as an orphan of its own.
 * Nothing moves into or out of a detached tree (directory_lock()), so a walk never strays into
 * files that are still wanted. Several threads may work on one tree.
 */
#pragma once

#include "names/directory.h"

/*
 * Takes one entry out of such a tree. A file that has other names keeps its ctime, which must not
 * depend on when, or how often after crashes, this is done.
 */
MUST_CHECK int freeing_remove(struct txn *txn, struct txn_inode *directory,
			      struct dirent_location *location, struct txn_inode *victim);

/* Queues a tree, or frees it at once under `lsm.manual`. Once empty, `top` is reaped. */
void freeing_add(struct fs *fs, uint64_t top);

/* Frees what is queued, on the caller's thread. What is held is left to the background. */
void freeing_help(struct fs *fs);

/*
 * A pinned view keeps the space of what is freed while it is open. So work that needs one asks
 * freeing_is_due() first. If it then ends in -ENOSPC, it closes the view, helps, and tries again.
 */
static inline bool freeing_is_due(const struct fs *fs)
{
	return fs->free_queue.count > 0;
}
