#include "names/snapshot_directory.h"

#include "core/receipt.h"

/* A cookie is the snapshot's id, moved past those of "." and "..". */
#define COOKIE_SHIFT 2

/* Without attributes no snapshot can be deleted: the kernel's rmdir begins with a lookup. */
static int describe_root(struct fs *fs, uint64_t ino, struct fs_attr *ret)
{
	struct inode stand_in;
	int r = fs_getattr(fs, ino, ret);

	if (r != -EIO)
		return r;

	stand_in = snapshots_directory(fs);
	stand_in.mode = S_IFDIR | 0500;
	stand_in.links = 2;
	stand_in.entries = 0;
	inode_to_attr(ino, &stand_in, ret);
	return 0;
}

int snapshots_lookup(struct fs *fs, const char *name, struct fs_attr *ret)
{
	uint64_t id = snapshot_id_of(fs, name);
	int r = fs_snapshot_check_name(name);

	if (r < 0)
		return r;

	r = id != 0 ? describe_root(fs, fs_snapshot_ino(id, FS_ROOT_INO), ret) : -ENOENT;
	return r == -ESTALE ? -ENOENT : r;
}

int snapshots_mkdir(struct fs *fs, const char *name, struct fs_attr *ret)
{
	struct lsm_snapshot_info info;
	struct inode root;
	uint64_t ino;
	int r;

	if (name_is_dots(slice_of_string(name)))
		return -EEXIST;

	/* The kernel keeps the directory locked until the answer, also while no daemon runs. */
	if (snapshot_id_of(fs, name) == 0)
		receipt_begin();
	else if (receipt_was_begun())
		return snapshots_lookup(fs, name, ret);

	r = fs_snapshot_create(fs, name, &info);
	if (r < 0)
		return r;

	ino = fs_snapshot_ino(info.id, FS_ROOT_INO);
	r = inode_read(fs, ino, &root);
	if (r < 0)
		return fs_snapshot_delete(fs, name) < 0 ? -EIO : r;

	if (ret)
		inode_to_attr(ino, &root, ret);
	return 0;
}

int snapshots_rmdir(struct fs *fs, const char *name)
{
	if (snapshot_id_of(fs, name) != 0)
		receipt_begin();
	else if (receipt_was_begun())
		return 0;

	return fs_snapshot_delete(fs, name);
}

void snapshots_list(struct fs *fs, uint64_t cookie, fs_dirent_fn *take, void *context)
{
	struct lsm_snapshot_info info = { .id = cookie - MIN(cookie, COOKIE_SHIFT) };

	while (fs_snapshot_next(fs, info.id, &info)) {
		struct fs_dirent entry = {
			.name = info.name,
			.ino = fs_snapshot_ino(info.id, FS_ROOT_INO),
			.type = S_IFDIR,
			.cookie = info.id + COOKIE_SHIFT,
		};

		if (!take(context, &entry))
			return;
	}
}
