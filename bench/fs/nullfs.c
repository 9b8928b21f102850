/*
 * nullfs MOUNTPOINT: the limit that FUSE allows. It mounts exactly as lsmfs does
 * and avoids the same requests, but keeps names in memory and discards all data.
 * It serves the benchmark only: nothing is ever freed, and there are no links.
 */
#include "base/buffer.h"
#include "base/lock.h"
#include "session/session.h"

#include <stdio.h>

#define BUCKETS (1U << 20)

struct node {
	struct stat attr;
	struct entry **entries; /* of a directory; a place is never used again */
	size_t entry_count, entry_capacity;
};

struct entry {
	struct entry *next; /* in its bucket */
	struct node *parent, *node;
	size_t place;
	char name[];
};

struct nullfs {
	pthread_mutex_t mutex;
	struct node **nodes; /* by inode number, less one */
	size_t count, capacity;
	struct entry *buckets[BUCKETS];
};

static struct nullfs *fs_of(fuse_req_t req)
{
	return session_context(req);
}

static struct entry **link_of(struct nullfs *fs, fuse_ino_t parent, const char *name)
{
	uint64_t hash = parent * 1000003;
	struct entry **link;

	for (const char *c = name; *c; c++)
		hash = hash * 131 + (unsigned char)*c;

	link = &fs->buckets[hash % BUCKETS];
	while (*link &&
	       ((*link)->parent->attr.st_ino != parent || strcmp((*link)->name, name) != 0))
		link = &(*link)->next;
	return link;
}

static struct node *node_new(struct nullfs *fs, mode_t mode)
{
	struct node *node;

	if (ARRAY_RESERVE(fs->nodes, fs->capacity, fs->count + 1) < 0 ||
	    !(node = calloc(1, sizeof(*node))))
		return NULL;

	fs->nodes[fs->count++] = node;
	node->attr = (struct stat){ .st_ino = fs->count, .st_mode = mode, .st_nlink = 1 };
	return node;
}

static bool entry_add(struct nullfs *fs, fuse_ino_t ino, const char *name, struct node *node)
{
	struct node *parent = fs->nodes[ino - 1];
	size_t name_size = strlen(name) + 1;
	struct entry *entry;

	if (ARRAY_RESERVE(parent->entries, parent->entry_capacity, parent->entry_count + 1) < 0 ||
	    !(entry = malloc(sizeof(*entry) + name_size)))
		return false;

	*entry = (struct entry){ .parent = parent, .node = node, .place = parent->entry_count };
	memcpy(entry->name, name, name_size);
	*link_of(fs, ino, name) = parent->entries[parent->entry_count++] = entry;
	return true;
}

static struct node *entry_remove(struct nullfs *fs, fuse_ino_t parent, const char *name)
{
	struct entry **link = link_of(fs, parent, name);
	CLEANUP(freep) struct entry *entry = *link;

	if (!entry)
		return NULL;

	*link = entry->next;
	entry->parent->entries[entry->place] = NULL;
	return entry->node;
}

/* For NULL, the entry that says that the name is absent. */
static struct fuse_entry_param entry_param(const struct node *node)
{
	struct fuse_entry_param param = { .entry_timeout = SESSION_TIMEOUT_S,
					  .attr_timeout = SESSION_TIMEOUT_S };

	if (node) {
		param.ino = node->attr.st_ino;
		param.attr = node->attr;
	}
	return param;
}

static void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct nullfs *fs = fs_of(req);
	struct fuse_entry_param param;
	const struct entry *entry;

	pthread_mutex_lock(&fs->mutex);
	entry = *link_of(fs, parent, name);
	param = entry_param(entry ? entry->node : NULL);
	pthread_mutex_unlock(&fs->mutex);
	fuse_reply_entry(req, &param);
}

static void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
	struct nullfs *fs = fs_of(req);
	struct fuse_entry_param param;
	struct node *node;

	pthread_mutex_lock(&fs->mutex);
	node = node_new(fs, mode);
	param = entry_param(node && entry_add(fs, parent, name, node) ? node : NULL);
	pthread_mutex_unlock(&fs->mutex);

	if (param.ino == 0)
		fuse_reply_err(req, ENOMEM);
	else
		fuse_reply_entry(req, &param);
}

static void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	op_mknod(req, parent, name, S_IFDIR | mode, 0);
}

static void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
	op_mknod(req, parent, name, S_IFLNK | 0777, 0);
}

static void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
		      const char *new_name, unsigned flags)
{
	struct nullfs *fs = fs_of(req);
	struct node *node;
	int error = 0;

	pthread_mutex_lock(&fs->mutex);
	node = entry_remove(fs, parent, name);
	if (node && new_name)
		entry_remove(fs, new_parent, new_name);
	if (!node || (new_name && !entry_add(fs, new_parent, new_name, node)))
		error = node ? ENOMEM : ENOENT;
	pthread_mutex_unlock(&fs->mutex);
	fuse_reply_err(req, error);
}

static void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	op_rename(req, parent, name, 0, NULL, 0);
}

static void op_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *wanted, int which,
		       struct fuse_file_info *fi)
{
	struct nullfs *fs = fs_of(req);
	struct stat attr;

	pthread_mutex_lock(&fs->mutex);
	if (which & FUSE_SET_ATTR_SIZE)
		fs->nodes[ino - 1]->attr.st_size = wanted->st_size;
	attr = fs->nodes[ino - 1]->attr;
	pthread_mutex_unlock(&fs->mutex);
	fuse_reply_attr(req, &attr, SESSION_TIMEOUT_S);
}

static void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
	op_setattr(req, ino, NULL, 0, fi);
}

/* Makes the file at least `size` long, and returns its size. */
static off_t extend(struct nullfs *fs, fuse_ino_t ino, off_t size)
{
	WITH_MUTEX(&fs->mutex);
	struct stat *attr = &fs->nodes[ino - 1]->attr;

	attr->st_size = MAX(attr->st_size, size);
	return attr->st_size;
}

static void op_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t offset,
		     struct fuse_file_info *fi)
{
	extend(fs_of(req), ino, offset + (off_t)size);
	fuse_reply_write(req, size);
}

static void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
		    struct fuse_file_info *fi)
{
	off_t left = extend(fs_of(req), ino, 0) - offset;

	size = MIN(size, SESSION_IO_MAX);
	fuse_reply_buf(req, session_scratch(), left > 0 ? MIN(size, (size_t)left) : 0);
}

static void list(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset, bool plus)
{
	struct nullfs *fs = fs_of(req);
	char *reply = session_scratch();
	const struct node *directory;
	size_t used = 0;

	size = MIN(size, SESSION_IO_MAX);
	pthread_mutex_lock(&fs->mutex);
	directory = fs->nodes[ino - 1];
	for (size_t place = (size_t)offset; place < directory->entry_count; place++) {
		const struct entry *entry = directory->entries[place];
		struct fuse_entry_param param;
		off_t next = (off_t)place + 1;
		size_t needed;

		if (!entry)
			continue;

		param = entry_param(entry->node);
		needed = plus ? fuse_add_direntry_plus(req, reply + used, size - used, entry->name,
						       &param, next)
			      : fuse_add_direntry(req, reply + used, size - used, entry->name,
						  &param.attr, next);
		if (needed > size - used)
			break;
		used += needed;
	}
	pthread_mutex_unlock(&fs->mutex);
	fuse_reply_buf(req, reply, used);
}

static void op_readdir(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
		       struct fuse_file_info *fi)
{
	list(req, ino, size, offset, false);
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
			   struct fuse_file_info *fi)
{
	list(req, ino, size, offset, true);
}

static void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
	fuse_reply_err(req, ENOSYS);
}

static void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
	fuse_reply_err(req, ENODATA);
}

static void op_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *fi)
{
	fuse_reply_err(req, 0);
}

static int serve(struct nullfs *fs, const char *point)
{
	struct session_config config = {
		.point = point,
		.source = "nullfs",
		.subtype = "nullfs",
		.context = fs,
		.ops.base = {
			.lookup = op_lookup,
			.getattr = op_getattr,
			.setattr = op_setattr,
			.mknod = op_mknod,
			.mkdir = op_mkdir,
			.symlink = op_symlink,
			.unlink = op_unlink,
			.rmdir = op_unlink,
			.rename = op_rename,
			.open = op_open,
			.opendir = op_open,
			.read = op_read,
			.write = op_write,
			.readdir = op_readdir,
			.readdirplus = op_readdirplus,
			.getxattr = op_getxattr,
			.fsync = op_fsync,
			.fsyncdir = op_fsync,
		},
	};
	struct session_error error;
	struct session *session;
	int r = session_mount(&config, &session, &error);

	if (r < 0) {
		fprintf(stderr, "nullfs: cannot mount on %s: %s\n", point, error.message);
		return r;
	}

	r = session_start(session);
	if (r == 0)
		r = session_wait(session);
	session_free(session);
	return r;
}

int main(int argc, char **argv)
{
	static struct nullfs fs = { .mutex = PTHREAD_MUTEX_INITIALIZER };

	if (argc != 2 || argv[1][0] != '/') {
		fputs("usage: nullfs /MOUNTPOINT\n", stderr);
		return 2;
	}
	return !node_new(&fs, S_IFDIR | 0755) || serve(&fs, argv[1]) < 0;
}
