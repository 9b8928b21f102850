/*
 * SQLite opens a database in WAL mode only if NAME-wal and NAME-shm exist or can be made, and it
 * deletes both when it closes one. So where a snapshot shown by itself lacks them, a lookup finds
 * one empty file in their place. No listing has it, and no other name leads to it.
 */
#include "follow/sqlite.h"

#include "core/view_totals.h"
#include "fs_follow.h"

#define SUFFIX_SIZE 4
#define MAGIC "SQLite format 3"
/* After the magic with its NUL, the page size and the write version. */
#define READ_VERSION_OFFSET 19
#define READ_VERSION_WAL 2

/* Its number is the first that the snapshot had not leased, which every state of it agrees on. */
int sqlite_stand_in_make(struct fs *fs)
{
	const struct inode empty = { .mode = S_IFREG | 0444, .links = 1 };
	uint64_t ino;
	int r;

	if (fs_view_get_lease(&fs->live, &ino) < 0 || !ino_is_valid(ino))
		return 0;

	r = inode_cache_pin_new(fs->inode_cache, ino, empty.target, &fs->stand_in);
	if (r == 0)
		inode_cache_publish(fs->inode_cache, fs->stand_in, &empty);
	return r;
}

/* Returns 1, 0 or -errno. */
static int is_wal_database(struct fs *fs, uint64_t parent, const char *name)
{
	uint8_t header[READ_VERSION_OFFSET + 1] = { 0 };
	struct fs_attr attr;
	ssize_t r = fs_lookup(fs, parent, name, &attr);

	if (r < 0)
		return r == -ENOENT ? 0 : (int)r;

	if (S_ISREG(attr.stat.st_mode))
		r = fs_read(fs, attr.stat.st_ino, 0, sizeof(header), header);
	fs_forget(fs, attr.stat.st_ino, 1);
	if (r < 0)
		return (int)r;
	return r == sizeof(header) && memcmp(header, MAGIC, sizeof(MAGIC)) == 0 &&
	       header[READ_VERSION_OFFSET] == READ_VERSION_WAL;
}

int fs_lookup_stand_in(struct fs *fs, uint64_t parent, const char *name, struct fs_attr *ret)
{
	size_t size = minus_or_zero(strlen(name), SUFFIX_SIZE);
	char database[FS_NAME_MAX + 1] = "";
	int r;

	if (!fs->stand_in || size == 0 || size > FS_NAME_MAX ||
	    (strcmp(name + size, "-wal") != 0 && strcmp(name + size, "-shm") != 0))
		return -ENOENT;

	slice_copy_to(slice_of(name, size), database);
	r = is_wal_database(fs, parent, database);
	return r > 0 ? fs_lookup(fs, fs->stand_in->ino, ".", ret) : r ?: -ENOENT;
}
