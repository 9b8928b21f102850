/* What requests on data and attributes should do. */
#include "fs/model/answer.h"

#include "support/test.h"

#include <unistd.h>

#define SECTOR_SIZE 512

static int check_file(const struct model_node *node)
{
	if (!node)
		return -ESTALE;
	if (node_type(node) == S_IFREG)
		return 0;
	return node_type(node) == S_IFDIR ? -EISDIR : -EINVAL;
}

static void note_new_data(const struct call *call, struct model_node *file, uint64_t size)
{
	uint64_t total = contents_total(&file->contents);

	file->attr.stat.st_size = (off_t)size;
	file->attr.stat.st_blocks = (blkcnt_t)((total + SECTOR_SIZE - 1) / SECTOR_SIZE);
	touch_contents(call, file);
}

/* How many of the bytes that the request names lie within its file. */
static uint64_t size_within(const struct call *call)
{
	uint64_t size = node_size(call->node);

	return MIN(call->request->size, size - MIN(size, call->request->offset));
}

static int64_t answer_write(const struct call *call)
{
	const struct request *request = call->request;
	uint64_t end = request->offset + request->size;
	int r = check_file(call->node);

	if (r < 0 || request->size == 0)
		return r;
	if (end > FS_SIZE_MAX)
		return -EFBIG;

	contents_write(&call->node->contents, request->offset,
		       slice_of(request->data, request->size));
	note_new_data(call, call->node, MAX(node_size(call->node), end));
	return (int64_t)request->size;
}

static int64_t answer_fallocate(const struct call *call)
{
	const struct request *request = call->request;
	uint64_t end = request->offset + request->size;
	bool keeps_size = request->flags & FS_FALLOCATE_KEEP_SIZE;
	int r = check_file(call->node);

	if (request->size == 0)
		return -EINVAL;
	if (request->flags == FS_FALLOCATE_PUNCH_HOLE)
		return -EOPNOTSUPP;
	if (end > FS_SIZE_MAX || r < 0)
		return end > FS_SIZE_MAX ? -EFBIG : r;

	if (request->flags & (FS_FALLOCATE_PUNCH_HOLE | FS_FALLOCATE_ZERO_RANGE))
		contents_punch(&call->node->contents, request->offset, request->size);
	note_new_data(call, call->node, MAX(node_size(call->node), keeps_size ? 0 : end));
	return 0;
}

static int64_t answer_copy(const struct call *call)
{
	uint64_t from = call->request->offset, to = call->request->other_offset, size;
	struct model_node *target = model_find(call->model, call->request->other_ino);
	int r = check_file(call->node) ?: check_file(target);

	if (r < 0 || size_within(call) == 0)
		return r;
	if (to >= FS_SIZE_MAX)
		return -EFBIG;

	size = MIN(size_within(call), FS_SIZE_MAX - to);
	if (target == call->node && from < to + size && to < from + size)
		return -EINVAL;

	contents_splice(&target->contents, to, &call->node->contents, from, size);
	note_new_data(call, target, MAX(node_size(target), to + size));
	return (int64_t)size;
}

static int64_t answer_read(const struct call *call)
{
	struct buffer *bytes = &call->reply->bytes;
	int r = check_file(call->node);

	if (r < 0)
		return r;

	assert_non_null(buffer_extend(bytes, size_within(call)));
	contents_read(&call->node->contents, call->request->offset, bytes->size, bytes->data);
	return (int64_t)bytes->size;
}

static int64_t answer_seek(const struct call *call)
{
	uint64_t offset = call->request->offset;
	const struct stretch *stretch;
	int r = check_file(call->node);

	if (r < 0 || offset >= node_size(call->node))
		return r < 0 ? r : -ENXIO;

	stretch = contents_find(&call->node->contents, offset);
	if (call->request->flags == SEEK_DATA)
		return stretch ? (int64_t)MAX(offset, stretch->start) : -ENXIO;
	return (int64_t)(stretch && stretch->start <= offset ? stretch_end(stretch) : offset);
}

/* Answers as the calls do that can be asked for the size alone. */
static int64_t give_bytes(const struct call *call, struct slice bytes)
{
	if (call->request->size > 0 && bytes.size > call->request->size)
		return -ERANGE;
	if (call->request->size > 0)
		assert_ok(buffer_assign(&call->reply->bytes, bytes));
	return (int64_t)bytes.size;
}

static int64_t answer_readlink(const struct call *call)
{
	if (!call->node || node_type(call->node) != S_IFLNK)
		return call->node ? -EINVAL : -ESTALE;
	return give_bytes(call, buffer_slice(&call->node->contents.stretches[0].bytes));
}

static int64_t answer_getattr(const struct call *call)
{
	if (!call->node)
		return -ESTALE;

	call->reply->attr = call->node->attr;
	return 0;
}

static struct timespec time_or_now(const struct call *call, struct timespec time)
{
	return time.tv_nsec == UTIME_NOW ? call->request->now : time;
}

static int64_t answer_setattr(const struct call *call)
{
	const struct fs_changes *changes = &call->request->changes;
	struct model_node *node = call->node;
	struct stat *stat;

	if (!node || ((changes->set & FS_SET_SIZE) && check_file(node) < 0))
		return check_file(node);
	if ((changes->set & FS_SET_SIZE) && changes->size > FS_SIZE_MAX)
		return -EFBIG;
	if ((changes->set & FS_SET_MODE) && node_type(node) == S_IFLNK)
		return -EOPNOTSUPP;

	stat = &node->attr.stat;
	touch(call, node);
	if ((changes->set & (FS_SET_UID | FS_SET_GID)) && node_type(node) != S_IFDIR)
		stat->st_mode &= ~(mode_t)(stat->st_mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID);
	if (changes->set & FS_SET_UID)
		stat->st_uid = changes->uid;
	if (changes->set & FS_SET_GID)
		stat->st_gid = changes->gid;
	if (changes->set & FS_SET_SIZE) {
		contents_punch(&node->contents, changes->size, FS_SIZE_MAX - changes->size);
		note_new_data(call, node, changes->size);
	}
	if (changes->set & FS_SET_MODE)
		stat->st_mode = node_type(node) | changes->mode;
	if (changes->set & FS_SET_ATIME)
		stat->st_atim = time_or_now(call, changes->atime);
	if (changes->set & FS_SET_MTIME)
		stat->st_mtim = time_or_now(call, changes->mtime);
	if (changes->set & FS_SET_CTIME)
		stat->st_ctim = time_or_now(call, changes->ctime);
	return answer_getattr(call);
}

static int64_t answer_xattr(const struct call *call)
{
	const struct request *request = call->request;
	bool sets = request->kind == REQUEST_SETXATTR;
	struct model_node *node = call->node;

	if (sets && request->size > FS_XATTR_VALUE_MAX)
		return -E2BIG;
	if (request->name == MODEL_XATTRS || !node)
		return request->name == MODEL_XATTRS ? -EOPNOTSUPP : -ESTALE;
	if (!node->has_xattr[request->name] && (!sets || (request->flags & FS_XATTR_REPLACE)))
		return -ENODATA;
	if (request->kind == REQUEST_GETXATTR)
		return give_bytes(call, buffer_slice(&node->xattrs[request->name]));
	if (node->has_xattr[request->name] && (request->flags & FS_XATTR_CREATE))
		return -EEXIST;

	node->has_xattr[request->name] = sets;
	assert_ok(buffer_assign(&node->xattrs[request->name],
				slice_of(request->data, request->size)));
	touch(call, node);
	return 0;
}

static int64_t answer_listxattr(const struct call *call)
{
	CLEANUP(buffer_release) struct buffer names = { 0 };

	if (!call->node)
		return -ESTALE;

	for (unsigned i = 0; i < MODEL_XATTRS; i++)
		if (call->node->has_xattr[i])
			buffer_printf(&names, "%s%c", model_xattr_name(i), '\0');
	return give_bytes(call, buffer_slice(&names));
}

static int64_t answer_forget(const struct call *call)
{
	if (call->node)
		call->node->holds -= call->request->size;
	return 0;
}

/* Nothing that can be seen may change. */
static int64_t answer_rewrite(const struct call *call)
{
	int r = check_file(call->node);

	return r == -EISDIR ? 0 : r;
}

static int64_t answer_fsync(const struct call *call)
{
	return 0;
}

void model_answer(struct model *model, const struct request *request, uint64_t new_ino,
		  struct reply *reply)
{
	static int64_t (*const answers[REQUEST_KINDS])(const struct call *call) = {
		[REQUEST_MKNOD] = answer_create,    [REQUEST_MKDIR] = answer_create,
		[REQUEST_SYMLINK] = answer_create,  [REQUEST_TMPFILE] = answer_create,
		[REQUEST_LINK] = answer_link,       [REQUEST_UNLINK] = answer_remove,
		[REQUEST_RMDIR] = answer_remove,    [REQUEST_RENAME] = answer_rename,
		[REQUEST_WRITE] = answer_write,     [REQUEST_FALLOCATE] = answer_fallocate,
		[REQUEST_COPY] = answer_copy,       [REQUEST_SETATTR] = answer_setattr,
		[REQUEST_SETXATTR] = answer_xattr,  [REQUEST_REMOVEXATTR] = answer_xattr,
		[REQUEST_LOOKUP] = answer_lookup,   [REQUEST_FORGET] = answer_forget,
		[REQUEST_GETATTR] = answer_getattr, [REQUEST_READLINK] = answer_readlink,
		[REQUEST_READ] = answer_read,       [REQUEST_SEEK] = answer_seek,
		[REQUEST_GETXATTR] = answer_xattr,  [REQUEST_LISTXATTR] = answer_listxattr,
		[REQUEST_FSYNC] = answer_fsync,     [REQUEST_REWRITE] = answer_rewrite,
	};
	const struct call call = { model, request, new_ino, reply,
				   model_find(model, request->ino) };

	reply->result = answers[request->kind](&call);
}
