/*
 * A consistent read of one inode: its keys agree with its attributes until
 * inode_reader_close(). A thread may have only one open, because it may hold the inode's lock.
 */
#pragma once

#include "core/context.h"

/* Zero-initialise it. */
struct inode_reader {
	struct fs_view view;
	uint64_t ino; /* the number in its keys, which in a snapshot is not the caller's */
	struct inode inode;

	struct fs *fs;
	struct cached_inode *node; /* locked; else `snapshot` or `named` is set */
	struct lsm_snapshot *snapshot;
	struct snapshot *named;
	struct lsm_value record; /* with `named`: what a link's target is borrowed from */
};

/* Takes the inode's lock, shared, unless it is in a named snapshot. */
MUST_CHECK int inode_reader_open(struct inode_reader *reader, struct fs *fs, uint64_t ino);

/* Never waits for a writer, but reads a snapshot instead. A link's target is not to be used. */
MUST_CHECK int inode_reader_open_nowait(struct inode_reader *reader, struct fs *fs, uint64_t ino);

/* May be called in any state, so it suits a cleanup attribute. `inode` stays as it is. */
void inode_reader_close(struct inode_reader *reader);
