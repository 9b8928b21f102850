/* The figures that df shows. */
#include "core/context.h"

/* Roughly what an empty file takes in the store, for the estimate of free inodes. */
#define INODE_COST_BYTES 128

/* A 32-bit program gets EOVERFLOW for any greater count. */
#define COUNT_MAX ((uint64_t)UINT32_MAX - 1)

static unsigned long block_size_for(uint64_t total_bytes)
{
	unsigned long size = FS_BLOCK_SIZE;

	while (total_bytes / size > COUNT_MAX && size < GIB)
		size *= 2;
	return size;
}

int fs_statfs(struct fs *fs, struct statvfs *ret)
{
	uint64_t inodes = fs->inodes, inodes_max, free_inodes;
	struct lsm_space space;
	unsigned long block_size;
	int r = engine_result(lsm_space(fs->live.db, &space));

	if (r < 0)
		return r;

	/* Counters that were unreadable start low, and may since have wrapped. */
	if (inodes >= FS_INO_LIMIT)
		inodes = 1;
	/*
	 * COUNT_MAX is only for 32-bit programs: drop it before df shows the inodes as running out.
	 */
	inodes_max = inodes < COUNT_MAX / 2 ? COUNT_MAX : FS_INO_LIMIT;
	free_inodes = MIN(space.available / INODE_COST_BYTES, inodes_max - inodes);
	block_size = block_size_for(space.total);
	*ret = (struct statvfs){
		.f_bsize = block_size,
		.f_frsize = block_size,
		.f_blocks = space.total / block_size,
		.f_bfree = (space.total - MIN(space.used, space.total)) / block_size,
		.f_bavail = space.available / block_size,
		.f_files = inodes + free_inodes,
		.f_ffree = free_inodes,
		.f_favail = free_inodes,
		.f_flag = fs->options.lsm.read_only ? ST_RDONLY : 0,
		.f_namemax = FS_NAME_MAX,
	};
	return 0;
}
