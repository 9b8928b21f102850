/* Reading and changing an inode's own fields. */
#include "attr/rights.h"
#include "attr/xattr.h"
#include "extent/edit.h"

#define SET_TIMES (FS_SET_ATIME | FS_SET_MTIME | FS_SET_CTIME)

int fs_getattr(struct fs *fs, uint64_t ino, struct fs_attr *ret)
{
	struct inode inode;
	int r = inode_read(fs, ino, &inode);

	if (r < 0)
		return r;

	inode_to_attr(ino, &inode, ret);
	return 0;
}

struct setattr_request {
	const struct fs_caller *caller;
	uint64_t ino;
	const struct fs_changes *changes;
};

static bool sets_only_times(const struct fs_changes *changes)
{
	return (changes->set & ~(unsigned)SET_TIMES) == 0;
}

/* With writeback the kernel reads the clock itself, once for both mtime and ctime. */
static bool mtime_is_now(const struct fs *fs, const struct fs_changes *changes)
{
	return changes->mtime.tv_nsec == UTIME_NOW ||
	       (fs->options.writeback && (changes->set & FS_SET_CTIME) &&
		changes->mtime.tv_sec == changes->ctime.tv_sec &&
		changes->mtime.tv_nsec == changes->ctime.tv_nsec);
}

static bool flags_allow(const struct fs *fs, const struct inode *inode,
			const struct fs_changes *changes)
{
	if (!inode_is_protected(inode))
		return true;

	/* These are the times of earlier changes, which the kernel has been keeping. */
	if (fs->options.writeback && changes->set == (FS_SET_MTIME | FS_SET_CTIME))
		return true;

	/* An append-only inode may be touched, but not be given a time. */
	return !inode_is_immutable(inode) && sets_only_times(changes) &&
	       (!(changes->set & FS_SET_ATIME) || changes->atime.tv_nsec == UTIME_NOW) &&
	       (!(changes->set & FS_SET_MTIME) || mtime_is_now(fs, changes));
}

static int set_size(struct txn *txn, struct txn_inode *file, const struct setattr_request *request)
{
	uint64_t size = request->changes->size;
	int r = inode_check_regular(&file->inode);

	if (r < 0)
		return r;
	if (size > FS_SIZE_MAX)
		return -EFBIG;

	r = extents_clear(txn, file, size, FS_SIZE_MAX);
	if (r < 0)
		return r;

	txn->write_options.use_reserve = size <= file->inode.size;
	file->inode.size = size;
	rights_drop_for_write(txn, file, request->caller);
	txn_touch_contents(txn, file);
	return 0;
}

static int set_mode(struct txn *txn, struct txn_inode *file, mode_t mode)
{
	if (S_ISLNK(file->inode.mode))
		return -EOPNOTSUPP;

	file->inode.mode = (file->inode.mode & S_IFMT) | (mode & ALLPERMS);
	return acl_follow_mode(txn, file);
}

static int set_time(struct txn *txn, struct timespec *field, struct timespec time)
{
	if (time.tv_nsec == UTIME_NOW)
		time = txn_now(txn);
	if (time.tv_nsec < 0 || time.tv_nsec >= (long)NS_PER_S)
		return -EINVAL;

	*field = time;
	return 0;
}

static int setattr(struct txn *txn, void *argument)
{
	const struct setattr_request *request = argument;
	const struct fs_changes *changes = request->changes;
	struct txn_inode *file;
	int r = txn_lock(txn, request->ino, &file);

	if (r < 0)
		return r;
	if (!flags_allow(txn->fs, &file->inode, changes))
		return -EPERM;

	/* With writeback the kernel sends times around an unlink, which a full store must allow. */
	txn->write_options.use_reserve = sets_only_times(changes);
	txn->result = file;
	txn_touch(txn, file);

	if (changes->set & (FS_SET_UID | FS_SET_GID))
		rights_drop_for_chown(txn, file, request->caller);
	if (changes->set & FS_SET_UID)
		file->inode.uid = changes->uid;
	if (changes->set & FS_SET_GID)
		file->inode.gid = changes->gid;

	if (changes->set & FS_SET_SIZE)
		r = set_size(txn, file, request);
	if (r >= 0 && (changes->set & FS_SET_MODE))
		r = set_mode(txn, file, changes->mode);
	if (r >= 0 && (changes->set & FS_SET_ATIME))
		r = set_time(txn, &file->inode.atime, changes->atime);
	if (r >= 0 && (changes->set & FS_SET_MTIME))
		r = set_time(txn, &file->inode.mtime, changes->mtime);
	if (r >= 0 && (changes->set & FS_SET_CTIME))
		r = set_time(txn, &file->inode.ctime, changes->ctime);
	return r;
}

int fs_setattr(struct fs *fs, const struct fs_caller *caller, uint64_t ino,
	       const struct fs_changes *changes, struct fs_attr *ret)
{
	struct setattr_request request = { .caller = caller, .ino = ino, .changes = changes };

	return txn_run(fs, setattr, &request, ret);
}

struct flags_request {
	uint64_t ino;
	uint32_t flags;
};

static int set_flags(struct txn *txn, void *argument)
{
	const struct flags_request *request = argument;
	struct txn_inode *file;
	int r = txn_lock(txn, request->ino, &file);

	if (r < 0)
		return r;

	/* Lifting the protection is the first step in deleting a file from a full store. */
	txn->write_options.use_reserve = inode_is_protected(&file->inode);
	file->inode.flags = (file->inode.flags & ~(uint32_t)FS_FLAGS_ALL) | request->flags;
	txn_touch(txn, file);
	return 0;
}

int fs_set_flags(struct fs *fs, uint64_t ino, uint32_t flags)
{
	struct flags_request request = { .ino = ino, .flags = flags };

	if (flags & ~(uint32_t)FS_FLAGS_ALL)
		return -EOPNOTSUPP;
	return txn_run(fs, set_flags, &request, NULL);
}
