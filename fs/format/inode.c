#include "format/inode.h"

#include "base/codec.h"
#include "format/keys.h"

static void encode_time(struct buffer *out, struct timespec time)
{
	uint64_t doubled = (uint64_t)time.tv_sec << 1;

	encode_varint(out, time.tv_sec < 0 ? ~doubled : doubled);
	encode_varint(out, (uint64_t)time.tv_nsec);
}

static struct timespec decode_time(struct decoder *d)
{
	uint64_t zigzag = decode_varint(d);
	struct timespec time = { .tv_sec = (time_t)(zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1) };

	time.tv_nsec = (long)decode_bounded(d, NS_PER_S - 1);
	return time;
}

void inode_encode(const struct inode *inode, struct buffer *out)
{
	encode_varint(out, inode->mode);
	encode_varint(out, inode->uid);
	encode_varint(out, inode->gid);
	encode_varint(out, inode->links);
	encode_varint(out, inode->flags);
	encode_varint(out, inode->xattr_names_size);
	encode_time(out, inode->atime);
	encode_time(out, inode->mtime);
	encode_time(out, inode->ctime);
	encode_time(out, inode->birth_time);

	if (S_ISREG(inode->mode)) {
		encode_varint(out, inode->size);
		encode_varint(out, inode->data_end);
		encode_varint(out, inode->data_bytes);
		encode_varint(out, inode->extent_bound);
	} else if (S_ISDIR(inode->mode)) {
		encode_varint(out, inode->entries);
		encode_varint(out, inode->parent);
	} else if (S_ISLNK(inode->mode)) {
		encode_bytes(out, inode->target);
	} else if (S_ISCHR(inode->mode) || S_ISBLK(inode->mode)) {
		encode_varint(out, inode->device);
	}
}

static void decode_body(struct decoder *d, struct inode *inode)
{
	if (S_ISREG(inode->mode)) {
		inode->size = decode_bounded(d, FS_SIZE_MAX);
		inode->data_end = decode_bounded(d, FS_SIZE_MAX);
		inode->data_bytes = decode_bounded(d, FS_SIZE_MAX);
		inode->extent_bound = decode_bounded(d, FS_SIZE_MAX);
	} else if (S_ISDIR(inode->mode)) {
		inode->entries = decode_bounded(d, FS_SIZE_MAX);
		inode->parent = decode_varint(d);
		if (!ino_is_valid(inode->parent))
			decoder_fail(d);
	} else if (S_ISLNK(inode->mode)) {
		inode->target = decode_bytes(d);
		if (inode->target.size == 0 || inode->target.size > FS_SYMLINK_MAX ||
		    memchr(inode->target.data, 0, inode->target.size))
			decoder_fail(d);
	} else if (S_ISCHR(inode->mode) || S_ISBLK(inode->mode)) {
		inode->device = decode_varint(d);
	}
}

int inode_decode(struct slice in, struct inode *ret)
{
	struct decoder d = { .rest = in };
	struct inode inode = { 0 };

	inode.mode = (uint32_t)decode_bounded(&d, S_IFMT | ALLPERMS);
	inode.uid = (uint32_t)decode_bounded(&d, UINT32_MAX);
	inode.gid = (uint32_t)decode_bounded(&d, UINT32_MAX);
	inode.links = (uint32_t)decode_bounded(&d, UINT32_MAX);
	inode.flags = (uint32_t)decode_bounded(&d, UINT32_MAX);
	inode.xattr_names_size = (uint32_t)decode_bounded(&d, FS_XATTR_LIST_MAX);
	inode.atime = decode_time(&d);
	inode.mtime = decode_time(&d);
	inode.ctime = decode_time(&d);
	inode.birth_time = decode_time(&d);
	decode_body(&d, &inode);
	if (d.failed || !inode_type_is_valid(inode.mode))
		return -EUCLEAN;

	*ret = inode;
	return 0;
}

bool inode_type_is_valid(uint32_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISCHR(mode) || S_ISBLK(mode) ||
	       S_ISFIFO(mode) || S_ISSOCK(mode);
}

uint32_t inode_flag_of_xattr(struct slice name)
{
	if (slice_equal(name, slice_of_string(XATTR_CAPABILITY)))
		return INODE_HAS_CAPABILITY;
	if (slice_equal(name, slice_of_string(XATTR_ACCESS_ACL)))
		return INODE_HAS_ACCESS_ACL;
	if (slice_equal(name, slice_of_string(XATTR_DEFAULT_ACL)))
		return INODE_HAS_DEFAULT_ACL;
	return 0;
}
