#include "names/create.h"

#include "attr/rights.h"
#include "attr/xattr.h"
#include "names/directory.h"
#include "names/snapshot_directory.h"

#define INHERITED_FLAGS (FS_FLAG_NODUMP | FS_FLAG_NOATIME)
#define RUNS_AS_GROUP (S_ISGID | S_IXGRP)

static void inherit_group(struct inode *child, const struct inode *directory,
			  const struct fs_caller *caller)
{
	child->gid = directory->gid;
	if (S_ISDIR(child->mode))
		child->mode |= S_ISGID;
	else if ((child->mode & RUNS_AS_GROUP) == RUNS_AS_GROUP &&
		 !caller_may_setgid(caller, directory))
		child->mode &= ~(uint32_t)S_ISGID;
}

int inode_create(struct txn *txn, const struct fs_caller *caller, const struct txn_inode *directory,
		 struct inode fields, struct txn_inode **ret)
{
	int r;

	fields.uid = caller->uid;
	fields.gid = caller->gid;
	if (directory->inode.mode & S_ISGID)
		inherit_group(&fields, &directory->inode, caller);
	if (S_ISREG(fields.mode) || S_ISDIR(fields.mode))
		fields.flags |= directory->inode.flags & INHERITED_FLAGS;

	r = txn_create(txn, &fields, ret);
	if (r < 0 || S_ISLNK(fields.mode))
		return r;
	return acl_inherit(txn, directory, *ret, caller->umask);
}

struct create_request {
	const struct fs_caller *caller;
	uint64_t parent;
	const char *name;
	struct inode fields;
};

static int create_named(struct txn *txn, void *argument)
{
	const struct create_request *request = argument;
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *directory;
	int r;

	r = directory_prepare_add(txn, request->parent, request->name, &directory, &location);
	if (r >= 0)
		r = inode_create(txn, request->caller, directory, request->fields, &txn->result);
	if (r < 0)
		return r;

	txn->holds_result = true;
	return directory_set(txn, directory, &location, txn->result);
}

int fs_mknod(struct fs *fs, const struct fs_caller *caller, uint64_t parent, const char *name,
	     mode_t mode, dev_t device, struct fs_attr *ret)
{
	struct create_request request = { caller, parent, name, { .links = 1 } };

	if (!(mode & S_IFMT))
		mode |= S_IFREG;
	if (S_ISDIR(mode))
		return -EPERM;
	if (S_ISLNK(mode) || !inode_type_is_valid(mode))
		return -EINVAL;

	request.fields.mode = mode & (S_IFMT | ALLPERMS);
	if (S_ISCHR(mode) || S_ISBLK(mode))
		request.fields.device = device;
	return txn_run(fs, create_named, &request, ret);
}

int fs_mkdir(struct fs *fs, const struct fs_caller *caller, uint64_t parent, const char *name,
	     mode_t mode, struct fs_attr *ret)
{
	struct create_request request = { caller, parent, name, { .links = 2 } };

	if (parent == FS_SNAPSHOTS_INO)
		return snapshots_mkdir(fs, name, ret);

	request.fields.mode = S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX));
	return txn_run(fs, create_named, &request, ret);
}

int fs_symlink(struct fs *fs, const struct fs_caller *caller, uint64_t parent, const char *name,
	       const char *target, struct fs_attr *ret)
{
	struct create_request request = { caller, parent, name, { .links = 1 } };

	request.fields.mode = S_IFLNK | ACCESSPERMS;
	request.fields.target = slice_of_string(target);
	if (request.fields.target.size == 0)
		return -ENOENT;
	if (request.fields.target.size > FS_SYMLINK_MAX)
		return -ENAMETOOLONG;
	return txn_run(fs, create_named, &request, ret);
}

static int create_unnamed(struct txn *txn, void *argument)
{
	const struct create_request *request = argument;
	struct txn_inode *directory;
	int r = directory_lock(txn, request->parent, &directory);

	if (r < 0)
		return r;
	if (inode_is_immutable(&directory->inode))
		return -EPERM;

	txn->holds_result = true;
	return inode_create(txn, request->caller, directory, request->fields, &txn->result);
}

int fs_tmpfile(struct fs *fs, const struct fs_caller *caller, uint64_t parent, mode_t mode,
	       struct fs_attr *ret)
{
	struct create_request request = { caller, parent, NULL, { .flags = INODE_LINKABLE } };

	request.fields.mode = S_IFREG | (mode & ALLPERMS);
	return txn_run(fs, create_unnamed, &request, ret);
}
