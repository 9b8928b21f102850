/* Follows a path as far as damage allows. */
#include "format/totals.h"
#include "inspect/entry_scan.h"

static void arrive(struct fs_resolved *at, const struct dir_entry *entry, uint32_t hash)
{
	struct fs_key key = key_of_dir_bucket(at->ino, hash);

	*at = (struct fs_resolved){ entry->ino, entry->type, .entry_key_size = key.size };
	memcpy(at->entry_key, key.bytes, key.size);
}

/* Without the superblock's secret, no name's hash is known. */
static int step_by_scan(const struct fs_view *view, struct slice name, struct fs_resolved *at)
{
	CLEANUP(entry_scan_pause) struct entry_scan scan = { .view = view, .directory = at->ino };
	struct dir_entry entry;
	int r;

	while ((r = entry_scan_next(&scan, &entry)) > 0) {
		if (slice_equal(entry.name, name)) {
			arrive(at, &entry, scan.hash);
			return 0;
		}
	}
	return r < 0 ? r : scan.damaged ? -EIO : -ENOENT;
}

static int step_by_hash(const struct fs_view *view, struct slice name, uint32_t hash,
			struct fs_resolved *at)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct dir_bucket bucket;
	int r = fs_view_get(view, key_of_dir_bucket(at->ino, hash), &value);

	if (r <= 0)
		return r < 0 ? r : -ENOENT;
	if (dir_bucket_decode(slice_of_value(&value), &bucket) < 0)
		return -EIO;

	r = dir_bucket_find(&bucket, name);
	if (r < 0)
		return -ENOENT;
	arrive(at, &bucket.slots[r], hash);
	return 0;
}

static int step_up(const struct fs_view *view, struct fs_resolved *at)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct inode inode;
	int r = fs_view_get_inode(view, at->ino, &value, &inode);

	if (r <= 0 || !S_ISDIR(inode.mode))
		return r < 0 ? r : -EIO;

	*at = (struct fs_resolved){ .ino = inode.parent, .type = S_IFDIR };
	return 0;
}

/* 1, 0 if it cannot be read, or -errno. */
static int read_superblock(const struct fs_view *view, struct superblock *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	int r = fs_view_get(view, key_of_kind(0, KEY_SUPERBLOCK), &value);

	if (r <= 0)
		return r == -ENOMEM ? r : 0;

	r = superblock_decode(slice_of_value(&value), ret);
	return r == -EPROTONOSUPPORT ? r : r == 0;
}

/* Moves `path` past a leading inode number. */
static int find_start(const struct fs_view *view, const char **path, struct fs_resolved *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	size_t digits = (*path)[0] == '#' ? strspn(*path + 1, "0123456789") : 0;
	struct inode inode;
	int r;

	*ret = (struct fs_resolved){ .ino = FS_ROOT_INO, .type = S_IFDIR };
	if (digits == 0 || ((*path)[1 + digits] != '/' && (*path)[1 + digits] != '\0'))
		return 0;

	ret->ino = strtoull(*path + 1, NULL, 10);
	*path += 1 + digits;
	r = ino_is_valid(ret->ino) ? fs_view_get_inode(view, ret->ino, &value, &inode) : 0;
	ret->type = r > 0 ? inode.mode & S_IFMT : 0;
	return r == 0 ? -ENOENT : r == -ENOMEM ? r : 0;
}

int fs_resolve(struct fs_source source, const char *path, struct fs_resolved *ret)
{
	const struct fs_view view = { .db = source.db, .snapshot = source.snapshot };
	struct superblock superblock;
	struct fs_resolved at;
	int has_secret = read_superblock(&view, &superblock);
	int r = has_secret < 0 ? has_secret : find_start(&view, &path, &at);

	while (r == 0 && *(path += strspn(path, "/")) != '\0') {
		struct slice name = slice_of(path, strcspn(path, "/"));

		path += name.size;
		if (at.type != S_IFDIR && at.type != 0)
			r = -ENOTDIR;
		else if (name_is_dots(name))
			r = name.size == 2 ? step_up(&view, &at) : 0;
		else if (has_secret)
			r = step_by_hash(&view, name, dir_bucket_hash(superblock.name_secret, name),
					 &at);
		else
			r = step_by_scan(&view, name, &at);
	}
	if (r == 0)
		*ret = at;
	return r;
}
