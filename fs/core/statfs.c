/* The figures that df shows. */
#include "core/context.h"

/* Roughly what an empty file takes in the store, for the estimate of free inodes. */
#define INODE_COST_BYTES 128

int fs_statfs(struct fs *fs, struct statvfs *ret)
{
	uint64_t inodes = fs->inodes, free_inodes;
	struct lsm_space space;
	int r = engine_result(lsm_space(fs->live.db, &space));

	if (r < 0)
		return r;

	/* Counters that were unreadable start low, and may since have wrapped. */
	if (inodes >= FS_INO_LIMIT)
		inodes = 1;
	free_inodes = MIN(space.available / INODE_COST_BYTES, FS_INO_LIMIT - inodes);
	*ret = (struct statvfs){
		.f_bsize = FS_BLOCK_SIZE,
		.f_frsize = FS_BLOCK_SIZE,
		.f_blocks = space.total / FS_BLOCK_SIZE,
		.f_bfree = (space.total - MIN(space.used, space.total)) / FS_BLOCK_SIZE,
		.f_bavail = space.available / FS_BLOCK_SIZE,
		.f_files = inodes + free_inodes,
		.f_ffree = free_inodes,
		.f_favail = free_inodes,
		.f_flag = fs->options.lsm.read_only ? ST_RDONLY : 0,
		.f_namemax = FS_NAME_MAX,
	};
	return 0;
}
