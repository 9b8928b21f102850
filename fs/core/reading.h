/* One inode, with keys that agree with its attributes until reading_end(). One at a time. */
#pragma once

#include "core/context.h"

/* Zero-initialise it. */
struct reading {
	struct fs_view view;
	uint64_t ino; /* the number in its keys, which in a snapshot is not the caller's */
	struct inode inode;

	struct fs *fs;
	struct node *node; /* locked, or else one of these two: */
	struct lsm_snapshot *snapshot;
	struct snapshot *named;
	struct lsm_value record; /* with `named`: what a link's target is borrowed from */
};

/* Takes the inode's lock, shared, unless it is in a named snapshot. */
MUST_CHECK int reading_begin(struct reading *reading, struct fs *fs, uint64_t ino);

/* Never waits for a writer, but reads a snapshot instead. A link's target is not to be used. */
MUST_CHECK int reading_begin_nowait(struct reading *reading, struct fs *fs, uint64_t ino);

/* May be called in any state, so it suits a cleanup attribute. `inode` stays as it is. */
void reading_end(struct reading *reading);
