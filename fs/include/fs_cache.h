/*
 * What a daemon has seen of the kernel's page cache, noted on each held inode. The notes go with
 * the last lookup, as the kernel's pages do, and an inode that is not held takes none. Thread-safe.
 */
#pragma once

#include "fs.h"

enum {
	/* For fs_cache_add_flags(): */
	FS_CACHE_READ = 1 << 0,         /* pages were read in */
	FS_CACHE_WRITTEN = 1 << 1,      /* through a descriptor that could also map them */
	FS_CACHE_WRITTEN_BACK = 1 << 2, /* dirty pages came since the inode was last collected */
	/* These follow from the counts: */
	FS_CACHE_WRITER = 1 << 3, /* it is open for writing */
	FS_CACHE_HELD = 1 << 4,
	FS_CACHE_ORPHAN = 1 << 5, /* it is held, and has no links */
};

void fs_cache_add_flags(struct fs *fs, uint64_t ino, unsigned flags);

/* `change` is 1 for an open for writing, and -1 for its release. */
void fs_cache_count_writer(struct fs *fs, uint64_t ino, int change);

unsigned fs_cache_flags(struct fs *fs, uint64_t ino);

/* Zero-initialise it, and free() `inos`, also after a failure. */
struct fs_inodes {
	uint64_t *inos;
	size_t count, capacity;
};

/*
 * Appends the inodes that have `flag` to the list. Unless that is FS_CACHE_ORPHAN, it clears their
 * FS_CACHE_WRITTEN_BACK.
 */
MUST_CHECK int fs_cache_collect(struct fs *fs, unsigned flag, struct fs_inodes *list);
