#include "core/context.h"
#include "fs_cache.h"

void fs_cache_mark(struct fs *fs, uint64_t ino, unsigned marks)
{
	nodes_mark(fs->nodes, ino, marks, 0);
}

void fs_cache_count_writer(struct fs *fs, uint64_t ino, int change)
{
	nodes_mark(fs->nodes, ino, 0, change);
}

unsigned fs_cache_marks(struct fs *fs, uint64_t ino)
{
	return nodes_marks(fs->nodes, ino);
}

int fs_cache_collect(struct fs *fs, unsigned mark, struct fs_inodes *list)
{
	return nodes_collect(fs->nodes, mark, list);
}
