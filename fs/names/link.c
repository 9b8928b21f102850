/* Giving an inode another name, and taking one away. */
#include "attr/rights.h"
#include "names/directory.h"
#include "names/orphan.h"
#include "names/snapshot_directory.h"

struct link_request {
	uint64_t ino, parent;
	const char *name;
};

static int add_link(struct txn *txn, void *argument)
{
	const struct link_request *request = argument;
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *directory, *file;
	int r;

	r = directory_prepare_add(txn, request->parent, request->name, &directory, &location);
	if (r >= 0)
		r = txn_lock(txn, request->ino, &file);
	if (r < 0)
		return r;
	if (S_ISDIR(file->inode.mode) || inode_is_protected(&file->inode))
		return -EPERM;
	if (file->inode.links == 0 && !(file->inode.flags & INODE_LINKABLE))
		return -ENOENT;
	if (file->inode.links >= FS_LINK_MAX)
		return -EMLINK;

	file->inode.links++;
	file->inode.flags &= ~(uint32_t)INODE_LINKABLE;
	txn->result = file;
	txn->holds_result = true;
	return directory_set(txn, directory, &location, file);
}

int fs_link(struct fs *fs, uint64_t ino, uint64_t parent, const char *name, struct fs_attr *ret)
{
	struct link_request request = { ino, parent, name };

	if (ino_in_snapshot(ino) && !ino_in_snapshot(parent))
		return -EXDEV;
	return txn_run(fs, add_link, &request, ret);
}

struct unlink_request {
	uint64_t parent;
	const char *name;
	bool wants_directory;
};

static int explain_missing(const struct unlink_request *request, struct slice name)
{
	if (name_is_reserved(request->parent, request->name))
		return request->wants_directory ? -EBUSY : -EISDIR;
	if (!name_is_dots(name))
		return -ENOENT;
	if (!request->wants_directory)
		return -EISDIR;
	return name.size == 1 ? -EINVAL : -ENOTEMPTY;
}

static int remove_link(struct txn *txn, void *argument)
{
	const struct unlink_request *request = argument;
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *directory, *victim;
	int r;

	r = directory_lock(txn, request->parent, &directory);
	if (r >= 0)
		r = dirent_find(&location, txn->fs, txn->view, request->parent, request->name);
	if (r < 0)
		return r;
	if (location.slot < 0)
		return explain_missing(request, location.name);

	r = txn_lock(txn, dirent_ino(&location), &victim);
	if (r >= 0)
		r = directory_check_removal(directory, victim);
	if (r < 0)
		return entry_result(r);
	if (S_ISDIR(victim->inode.mode) != request->wants_directory)
		return request->wants_directory ? -ENOTDIR : -EISDIR;
	if (victim->inode.entries > 0)
		return -ENOTEMPTY;

	txn->write_options.use_reserve = true;
	inode_drop_link(txn, victim);
	return directory_set(txn, directory, &location, NULL);
}

int fs_unlink(struct fs *fs, uint64_t parent, const char *name)
{
	struct unlink_request request = { parent, name, .wants_directory = false };

	return txn_run(fs, remove_link, &request, NULL);
}

int fs_rmdir(struct fs *fs, uint64_t parent, const char *name)
{
	struct unlink_request request = { parent, name, .wants_directory = true };

	if (parent == FS_SNAPSHOTS_INO)
		return snapshots_rmdir(fs, name);
	return txn_run(fs, remove_link, &request, NULL);
}
