/* stat, chmod and their kin, and the flags of chattr. */
#include "control/control.h"
#include "ops/request.h"

#include <linux/fs.h>
#include <string.h>
#include <sys/sysmacros.h>

static void reply_attr(fuse_req_t req, int r, const struct fs_attr *attr)
{
	if (r < 0)
		reply_status(req, r);
	else
		fuse_reply_attr(req, &attr->stat, SESSION_TIMEOUT_S);
}

static void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
	struct fs_attr attr;

	reply_attr(req, fs_getattr(fs_of(req), ino, &attr), &attr);
}

static struct statx_timestamp statx_time(struct timespec time)
{
	return (struct statx_timestamp){ .tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec };
}

static void op_statx(fuse_req_t req, fuse_ino_t ino, int flags, int mask, struct fuse_file_info *fi)
{
	struct fs_attr attr;
	struct statx reply;
	int r = fs_getattr(fs_of(req), ino, &attr);

	if (r < 0) {
		reply_status(req, r);
		return;
	}

	reply = (struct statx){
		.stx_mask = STATX_BASIC_STATS | STATX_BTIME,
		.stx_blksize = (uint32_t)attr.stat.st_blksize,
		.stx_nlink = (uint32_t)attr.stat.st_nlink,
		.stx_uid = attr.stat.st_uid,
		.stx_gid = attr.stat.st_gid,
		.stx_mode = (uint16_t)attr.stat.st_mode,
		.stx_ino = attr.stat.st_ino,
		.stx_size = (uint64_t)attr.stat.st_size,
		.stx_blocks = (uint64_t)attr.stat.st_blocks,
		.stx_atime = statx_time(attr.stat.st_atim),
		.stx_btime = statx_time(attr.birth_time),
		.stx_ctime = statx_time(attr.stat.st_ctim),
		.stx_mtime = statx_time(attr.stat.st_mtim),
		.stx_rdev_major = major(attr.stat.st_rdev),
		.stx_rdev_minor = minor(attr.stat.st_rdev),
	};
	session_reply_statx(req, &reply);
}

struct bit_pair {
	unsigned kernel, ours;
};

static unsigned bits_to_ours(const struct bit_pair *pairs, size_t count, unsigned bits)
{
	unsigned ours = 0;

	for (size_t i = 0; i < count; i++)
		if (bits & pairs[i].kernel)
			ours |= pairs[i].ours;
	return ours;
}

static void op_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *st, int set,
		       struct fuse_file_info *fi)
{
	static const struct bit_pair fields[] = {
		{ FUSE_SET_ATTR_MODE, FS_SET_MODE },   { FUSE_SET_ATTR_UID, FS_SET_UID },
		{ FUSE_SET_ATTR_GID, FS_SET_GID },     { FUSE_SET_ATTR_SIZE, FS_SET_SIZE },
		{ FUSE_SET_ATTR_ATIME, FS_SET_ATIME }, { FUSE_SET_ATTR_MTIME, FS_SET_MTIME },
		{ FUSE_SET_ATTR_CTIME, FS_SET_CTIME },
	};
	struct fs_changes changes = {
		.set = bits_to_ours(fields, ARRAY_SIZE(fields), (unsigned)set),
		.mode = st->st_mode,
		.uid = st->st_uid,
		.gid = st->st_gid,
		.size = (uint64_t)st->st_size,
		.atime = st->st_atim,
		.mtime = st->st_mtim,
		.ctime = st->st_ctim,
	};
	struct caller caller;
	struct fs_attr attr;

	if (set & FUSE_SET_ATTR_ATIME_NOW)
		changes.atime.tv_nsec = UTIME_NOW;
	if (set & FUSE_SET_ATTR_MTIME_NOW)
		changes.mtime.tv_nsec = UTIME_NOW;

	reply_attr(req, fs_setattr(fs_of(req), caller_init(&caller, req), ino, &changes, &attr),
		   &attr);
}

static const struct bit_pair xflags[] = {
	{ FS_XFLAG_IMMUTABLE, FS_FLAG_IMMUTABLE },
	{ FS_XFLAG_APPEND, FS_FLAG_APPEND },
	{ FS_XFLAG_NODUMP, FS_FLAG_NODUMP },
	{ FS_XFLAG_NOATIME, FS_FLAG_NOATIME },
};

static struct fsxattr fsxattr_of(uint32_t flags)
{
	struct fsxattr result = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(xflags); i++)
		if (flags & xflags[i].ours)
			result.fsx_xflags |= xflags[i].kernel;
	return result;
}

static void get_flags(fuse_req_t req, fuse_ino_t ino, unsigned command)
{
	struct fsxattr extended;
	struct fs_attr attr;
	int r = fs_getattr(fs_of(req), ino, &attr);

	if (r < 0) {
		reply_status(req, r);
	} else if (command == FS_IOC_GETFLAGS) {
		fuse_reply_ioctl(req, 0, &attr.flags, sizeof(attr.flags));
	} else {
		extended = fsxattr_of(attr.flags);
		fuse_reply_ioctl(req, 0, &extended, sizeof(extended));
	}
}

static int decode_flags(unsigned command, const void *in, size_t size, uint32_t *ret)
{
	struct fsxattr given, supported;
	uint32_t flags;

	if (size < (command == FS_IOC_SETFLAGS ? sizeof(flags) : sizeof(given)))
		return -EINVAL;

	if (command == FS_IOC_SETFLAGS) {
		memcpy(ret, in, sizeof(*ret));
		return 0;
	}

	memcpy(&given, in, sizeof(given));
	flags = bits_to_ours(xflags, ARRAY_SIZE(xflags), given.fsx_xflags);
	supported = fsxattr_of(flags);
	if (given.fsx_xflags != supported.fsx_xflags || given.fsx_projid != 0)
		return -EOPNOTSUPP;

	*ret = flags;
	return 0;
}

static int set_flags(fuse_req_t req, fuse_ino_t ino, unsigned command, const void *in, size_t size)
{
	uint32_t flags;
	int r;

	r = decode_flags(command, in, size, &flags);
	if (r < 0)
		return r;

	/* Writes that were accepted must not be refused when their pages arrive. */
	if (flags & (FS_FLAG_IMMUTABLE | FS_FLAG_APPEND)) {
		r = session_drop_pages(req, ino, 0, 0);
		if (r < 0)
			return r;
	}

	r = fs_set_flags(fs_of(req), ino, flags);
	session_drop_attributes(req, ino);
	return r;
}

static void get_options(fuse_req_t req)
{
	const char *list = volume_of(req)->options;

	if (strlen(list) >= OPS_OPTIONS_SIZE)
		reply_status(req, -E2BIG);
	else
		fuse_reply_ioctl(req, 0, list, strlen(list) + 1);
}

/* The kernel checks the caller's rights for the FS_IOC_ commands here, and for no others. */
static void op_ioctl(fuse_req_t req, fuse_ino_t ino, unsigned command, void *argument,
		     struct fuse_file_info *fi, unsigned flags, const void *in, size_t in_size,
		     size_t out_size)
{
	int r = -ENOTTY;

	if (control_ioctl(req, command, in, in_size))
		return;
	if (command == OPS_GET_OPTIONS) {
		get_options(req);
		return;
	}
	if (command == FS_IOC_GETFLAGS || command == FS_IOC_FSGETXATTR) {
		get_flags(req, ino, command);
		return;
	}
	if (command == FS_IOC_SETFLAGS || command == FS_IOC_FSSETXATTR)
		r = set_flags(req, ino, command, in, in_size);

	if (r < 0)
		reply_status(req, r);
	else
		fuse_reply_ioctl(req, 0, NULL, 0);
}

void ops_add_attributes(struct session_ops *ops)
{
	ops->base.getattr = op_getattr;
	ops->statx = op_statx;
	ops->base.setattr = op_setattr;
	ops->base.ioctl = op_ioctl;
}
