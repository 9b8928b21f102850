/* The flags of chattr, and the way in for lsmctl and for a remount. */
#include "ops/request.h"

#include <linux/fs.h>
#include <string.h>

static const struct {
	uint32_t kernel, ours;
} xflags[] = {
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
	uint32_t flags = 0;

	if (size < (command == FS_IOC_SETFLAGS ? sizeof(flags) : sizeof(given)))
		return -EINVAL;

	if (command == FS_IOC_SETFLAGS) {
		memcpy(ret, in, sizeof(*ret));
		return 0;
	}

	memcpy(&given, in, sizeof(given));
	for (size_t i = 0; i < ARRAY_SIZE(xflags); i++)
		if (given.fsx_xflags & xflags[i].kernel)
			flags |= xflags[i].ours;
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
		r = session_write_back_pages(req, ino, 0, 0);
		if (r < 0)
			return r;
	}

	r = fs_set_flags(fs_of(req), ino, flags);
	session_drop_attributes(req, ino);
	return r;
}

/* Only for the owner, because the options name buckets and credentials files. */
static void get_options(fuse_req_t req, fuse_ino_t ino)
{
	const char *list = volume_of(req)->options;

	if (ino != FS_ROOT_INO || !caller_is_owner(req))
		reply_status(req, -EPERM);
	else if (strlen(list) >= OPS_OPTIONS_SIZE)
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

	if (volume_of(req)->control_hooks.ioctl(req, ino, command, in, in_size))
		return;
	if (command == OPS_GET_OPTIONS) {
		get_options(req, ino);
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

void ops_add_ioctls(struct session_ops *ops)
{
	ops->base.ioctl = op_ioctl;
}
