/* Reads a real file system into a model, by every way that there is to see each thing. */
#include "fs/model/request.h"

#include "env/env.h"
#include "support/test.h"

#include <inttypes.h>
#include <unistd.h>

/* For answers that contradict each other. */
#define INCONSISTENT (-EBADMSG)

static int load_data(struct model_node *node, struct fs *fs)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	uint64_t ino = node_ino(node);
	int64_t start, end = 0;

	while ((start = fs_seek(fs, ino, (uint64_t)end, SEEK_DATA)) >= 0) {
		ssize_t size;

		end = fs_seek(fs, ino, (uint64_t)start, SEEK_HOLE);
		if (end <= start)
			return end < 0 ? (int)end : INCONSISTENT;

		buffer_clear(&bytes);
		assert_non_null(buffer_extend(&bytes, (size_t)(end - start)));
		size = fs_read(fs, ino, (uint64_t)start, bytes.size, bytes.data);
		if (size != end - start)
			return size < 0 ? (int)size : INCONSISTENT;
		contents_append(&node->contents, (uint64_t)start, buffer_slice(&bytes));
	}
	return start == -ENXIO ? 0 : (int)start;
}

static int load_target(struct model_node *node, struct fs *fs)
{
	char target[FS_SYMLINK_MAX + 1];
	int size = fs_readlink(fs, node_ino(node), target);

	if (size > 0)
		contents_append(&node->contents, 0, slice_of(target, (size_t)size));
	return MIN(size, 0);
}

static int load_xattrs(struct model_node *node, struct fs *fs)
{
	ssize_t listed = fs_listxattr(fs, &model_caller, node_ino(node), NULL, 0);

	for (unsigned i = 0; i < MODEL_XATTRS && listed > 0; i++) {
		const char *name = model_xattr_name(i);
		uint8_t value[FS_XATTR_VALUE_MAX];
		ssize_t size = fs_getxattr(fs, node_ino(node), name, value, sizeof(value));

		if (size == -ENODATA)
			continue;
		if (size < 0)
			return (int)size;

		assert_ok(buffer_assign(&node->xattrs[i], slice_of(value, (size_t)size)));
		node->has_xattr[i] = true;
		listed -= (ssize_t)MIN((size_t)listed, strlen(name) + 1);
	}
	return listed > 0 ? INCONSISTENT : (int)listed;
}

struct reader {
	struct model_node *directory;
	mode_t types[MODEL_NAMES];
	uint64_t cookie;
	int error;
};

static bool take_entry(void *context, const struct fs_dirent *entry)
{
	struct reader *reader = context;
	unsigned number = model_name_number(entry->name);

	reader->cookie = entry->cookie;
	if (strcmp(entry->name, "..") == 0) {
		reader->directory->parent = entry->ino;
	} else if (number < MODEL_NAMES && reader->directory->entries[number] == 0) {
		reader->directory->entries[number] = entry->ino;
		reader->types[number] = entry->type;
	} else if (strcmp(entry->name, ".") != 0) {
		reader->error = INCONSISTENT;
	}
	return true;
}

static int load_entries(struct model_node *node, struct fs *fs)
{
	struct reader reader = { .directory = node };
	uint64_t cookie;
	int r;

	do {
		cookie = reader.cookie;
		r = fs_readdir(fs, node_ino(node), cookie, take_entry, &reader) ?: reader.error;
	} while (r == 0 && reader.cookie != cookie);

	for (unsigned i = 0; i < MODEL_NAMES && r == 0; i++) {
		struct fs_attr attr;

		if (node->entries[i] == 0)
			continue;
		r = fs_lookup(fs, node_ino(node), model_name(i), &attr);
		if (r < 0)
			break;

		fs_forget(fs, attr.stat.st_ino, 1);
		if (attr.stat.st_ino != node->entries[i] ||
		    (attr.stat.st_mode & S_IFMT) != reader.types[i])
			r = INCONSISTENT;
	}
	return r;
}

static int load_node(struct model_node *node, struct fs *fs)
{
	int r = fs_getattr(fs, node_ino(node), &node->attr);

	if (r == 0)
		r = load_xattrs(node, fs);
	if (r < 0)
		return r;

	switch (node_type(node)) {
	case S_IFREG:
		return load_data(node, fs);
	case S_IFLNK:
		return load_target(node, fs);
	case S_IFDIR:
		return load_entries(node, fs);
	default:
		return 0;
	}
}

int model_load(struct model *model, struct fs *fs, uint64_t ino, struct lsm_error *why)
{
	struct model_node *node = model_add(model, ino);
	int r = load_node(node, fs);

	if (r < 0)
		return error_set(why, r, "reading inode %" PRIu64 ": %s", ino,
				 r == INCONSISTENT ? "the answers disagree" : strerror(-r));

	for (size_t i = 0; i < MODEL_NAMES && r == 0; i++)
		if (node->entries[i] != 0 && !model_find(model, node->entries[i]))
			r = model_load(model, fs, node->entries[i], why);
	return r;
}
