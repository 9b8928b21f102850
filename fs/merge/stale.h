/*
 * What the kernel may have cached of the things that a plan changes.
 *
 * A daemon may die between the commit and the last invalidation. So where another could take its
 * place, the list is first stored in the staging directory, for fs_recall_stale().
 *
 * list := (ino:varint name:bytes)*    an empty name stands for the inode itself
 */
#pragma once

#include "merge/plan.h"

/* Invalidates an entry or an inode, if the kernel may know it. */
MUST_CHECK int stale_tell(struct fs *fs, const struct fs_kernel *kernel, uint64_t ino,
			  const char *name);

/* Before the commit, once the copies are staged. */
MUST_CHECK int stale_store(const struct plan *plan, uint64_t staging);

/* After it. */
MUST_CHECK int stale_tell_all(const struct plan *plan, const struct fs_kernel *kernel);

/* If the step's copy has moved since the commit, invalidates the names that it has now. */
MUST_CHECK int stale_tell_moved(struct fs *fs, const struct fs_kernel *kernel,
				const struct step *step);
