/* What requests on directories should do. */
#include "fs/model/answer.h"

/* Finds the inode of an entry, or NULL, in a directory that can still have entries. */
static int find_entry(const struct call *call, const struct model_node *directory, unsigned name,
		      struct model_node **ret)
{
	if (!directory)
		return -ESTALE;
	if (node_type(directory) != S_IFDIR)
		return -ENOTDIR;
	if (directory->attr.stat.st_nlink == 0)
		return -ENOENT;
	if (name == MODEL_NAMES)
		return -ENAMETOOLONG;

	*ret = directory->entries[name] ? model_find(call->model, directory->entries[name]) : NULL;
	return 0;
}

static void attach(const struct call *call, struct model_node *directory, unsigned name,
		   struct model_node *child)
{
	directory->entries[name] = node_ino(child);
	directory->changed_at[name] = ns_of(call->request->now);
	directory->attr.stat.st_size++;
	child->attr.stat.st_nlink++;
	if (node_type(child) == S_IFDIR) {
		child->parent = node_ino(directory);
		child->attr.stat.st_nlink++;
		directory->attr.stat.st_nlink++;
	}
	touch_contents(call, directory);
	touch(call, child);
}

static void detach(const struct call *call, struct model_node *directory, unsigned name,
		   struct model_node *child)
{
	directory->entries[name] = 0;
	directory->changed_at[name] = ns_of(call->request->now);
	directory->attr.stat.st_size--;
	child->attr.stat.st_nlink--;
	if (node_type(child) == S_IFDIR) {
		child->attr.stat.st_nlink--;
		directory->attr.stat.st_nlink--;
	}
	touch_contents(call, directory);
	touch(call, child);
}

static struct model_node *make_node(const struct call *call, mode_t mode)
{
	const struct stat *directory = &call->node->attr.stat;
	struct model_node *node = model_add(call->model, call->new_ino);

	node->attr.stat.st_mode = S_ISLNK(mode) ? mode : mode & ~model_caller.umask;
	if (directory->st_mode & S_ISGID) {
		node->attr.stat.st_gid = directory->st_gid;
		node->attr.stat.st_mode |= S_ISDIR(mode) ? S_ISGID : 0;
	}
	node->attr.birth_time = node->attr.stat.st_atim = call->request->now;
	touch_contents(call, node);
	return node;
}

static int64_t hold(const struct call *call, struct model_node *node)
{
	node->holds++;
	call->reply->attr = node->attr;
	return 0;
}

static mode_t mode_of_new(const struct request *request)
{
	switch (request->kind) {
	case REQUEST_MKDIR:
		return S_IFDIR | (request->mode & (ACCESSPERMS | S_ISVTX));
	case REQUEST_SYMLINK:
		return S_IFLNK | ACCESSPERMS;
	default:
		return request->mode & S_IFMT ? request->mode : S_IFREG | request->mode;
	}
}

int64_t answer_create(const struct call *call)
{
	const struct request *request = call->request;
	bool named = request->kind != REQUEST_TMPFILE;
	mode_t mode = mode_of_new(request);
	struct model_node *node;
	int r;

	if (S_ISLNK(mode) && (request->size == 0 || request->size > FS_SYMLINK_MAX))
		return request->size == 0 ? -ENOENT : -ENAMETOOLONG;

	r = find_entry(call, call->node, named ? request->name : 0, &node);
	if (r < 0)
		return r;
	if (named && node)
		return -EEXIST;

	node = make_node(call, mode);
	node->linkable = !named;
	if (S_ISCHR(mode) || S_ISBLK(mode))
		node->attr.stat.st_rdev = request->offset;
	if (S_ISLNK(mode)) {
		contents_append(&node->contents, 0, slice_of(request->data, request->size));
		node->attr.stat.st_size = (off_t)request->size;
	}
	if (named)
		attach(call, call->node, request->name, node);
	return hold(call, node);
}

int64_t answer_link(const struct call *call)
{
	struct model_node *node = model_find(call->model, call->request->other_ino), *existing;
	int r = find_entry(call, call->node, call->request->name, &existing);

	if (r < 0 || existing)
		return r < 0 ? r : -EEXIST;
	if (!node)
		return -ESTALE;
	if (node_type(node) == S_IFDIR)
		return -EPERM;
	if (node->attr.stat.st_nlink == 0 && !node->linkable)
		return -ENOENT;

	node->linkable = false;
	attach(call, call->node, call->request->name, node);
	return hold(call, node);
}

int64_t answer_lookup(const struct call *call)
{
	struct model_node *node;
	int r = find_entry(call, call->node, call->request->name, &node);

	if (r < 0)
		return r;
	return node ? hold(call, node) : -ENOENT;
}

static int check_removal(const struct model_node *victim, bool as_directory)
{
	if (node_type(victim) != S_IFDIR)
		return as_directory ? -ENOTDIR : 0;
	if (!as_directory)
		return -EISDIR;
	return node_size(victim) > 0 ? -ENOTEMPTY : 0;
}

int64_t answer_remove(const struct call *call)
{
	struct model_node *victim;
	int r = find_entry(call, call->node, call->request->name, &victim);

	if (r < 0)
		return r;

	r = victim ? check_removal(victim, call->request->kind == REQUEST_RMDIR) : -ENOENT;
	if (r == 0)
		detach(call, call->node, call->request->name, victim);
	return r;
}

static bool is_within(const struct call *call, const struct model_node *directory,
		      const struct model_node *ancestor)
{
	while (directory && directory != ancestor && node_ino(directory) != FS_ROOT_INO)
		directory = model_find(call->model, directory->parent);
	return directory == ancestor;
}

int64_t answer_rename(const struct call *call)
{
	const struct request *request = call->request;
	struct model_node *from = call->node, *to = model_find(call->model, request->other_ino);
	bool exchange = request->flags & FS_RENAME_EXCHANGE;
	struct model_node *moved, *target;
	int r;

	if (exchange && request->flags != FS_RENAME_EXCHANGE)
		return -EINVAL;

	r = find_entry(call, from, request->name, &moved);
	if (r == 0)
		r = find_entry(call, to, request->other_name, &target);
	if (r < 0)
		return r;

	if (!moved || (exchange && !target))
		return -ENOENT;
	if (target && (request->flags & FS_RENAME_NOREPLACE))
		return -EEXIST;
	if (is_within(call, to, moved))
		return -EINVAL;
	if (target && is_within(call, from, target))
		return exchange ? -EINVAL : -ENOTEMPTY;
	if (moved == target)
		return 0;
	if (target && !exchange && (r = check_removal(target, node_type(moved) == S_IFDIR)) < 0)
		return r;

	detach(call, from, request->name, moved);
	if (target)
		detach(call, to, request->other_name, target);
	attach(call, to, request->other_name, moved);
	if (exchange)
		attach(call, from, request->name, target);
	if (request->flags & FS_RENAME_WHITEOUT)
		attach(call, from, request->name, make_node(call, S_IFCHR));
	return 0;
}
