/* Extended attributes, ACLs among them. */
#include "ops/request.h"

/* With no room given, the question was only for the size. */
static void reply_bytes(fuse_req_t req, ssize_t r, size_t room)
{
	if (r < 0)
		reply_status(req, r);
	else if (room == 0)
		fuse_reply_xattr(req, (size_t)r);
	else
		fuse_reply_buf(req, session_scratch(), (size_t)r);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
	ssize_t r =
		fs_getxattr(fs_of(req), ino, name, session_scratch(), MIN(size, SESSION_IO_MAX));

	reply_bytes(req, r, size);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size)
{
	struct caller caller;
	ssize_t r = fs_listxattr(fs_of(req), caller_init(&caller, req), ino, session_scratch(),
				 MIN(size, SESSION_IO_MAX));

	reply_bytes(req, r, size);
}

static void op_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value,
			size_t size, int flags)
{
	struct caller caller;

	reply_status(req, fs_setxattr(fs_of(req), caller_init(&caller, req), ino, name, value, size,
				      (unsigned)flags));
}

static void op_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	if (volume_of(req)->control_hooks.note_proof(req, ino, name))
		reply_status(req, -ENODATA);
	else
		reply_status(req, fs_removexattr(fs_of(req), ino, name));
}

void ops_add_xattrs(struct session_ops *ops)
{
	ops->base.getxattr = op_getxattr;
	ops->base.listxattr = op_listxattr;
	ops->base.setxattr = op_setxattr;
	ops->base.removexattr = op_removexattr;
}
