/* One inode, with keys that agree with its attributes until reading_end(). One at a time. */
#pragma once

#include "core/context.h"

/* Zero-initialise it. */
struct reading {
	struct fs_view view;
	struct inode inode;

	struct fs *fs;
	struct node *node; /* locked, or else: */
	struct lsm_snapshot *snapshot;
};

/* Takes the inode's lock, shared. */
MUST_CHECK int reading_begin(struct reading *reading, struct fs *fs, uint64_t ino);

/* Never waits for a writer, but reads a snapshot instead. A link's target is not to be used. */
MUST_CHECK int reading_begin_nowait(struct reading *reading, struct fs *fs, uint64_t ino);

/* May be called in any state, so it suits a cleanup attribute. `inode` stays as it is. */
void reading_end(struct reading *reading);
