/*
 * The engine gives the keys that differ, and an inode's keys lie together. Its
 * back pointers say which names came and went, so no directory is compared.
 */
#include "base/codec.h"
#include "format/order.h"
#include "names/path.h"
#include "snapshot/pinned_view.h"
#include "snapshot/same_data.h"

/* After this many changed extents of one file, a seek past the rest is cheaper. */
#define STEPS_BEFORE_SEEK 16
#define NO_INODE UINT64_MAX

/* The changed keys of one tree. */
struct cursor {
	struct lsm_diff *diff;
	unsigned tree;
	struct lsm_change change;
	struct key_fields key;
	uint64_t ino; /* whose key it stands on; NO_INODE at the end */
};

/* In the order of their keys. */
struct links {
	struct link *items;
	size_t count, capacity;
};

struct comparison {
	struct pinned_view from, to;
	struct cursor meta, data;
	fs_change_fn *report;
	void *context;
	struct buffer path, old_path;

	/* Of the inode at hand. */
	uint64_t ino;
	mode_t type;
	bool changed;
	struct links added, removed;
};

static void comparison_release(struct comparison *c)
{
	lsm_diff_freep(&c->meta.diff);
	lsm_diff_freep(&c->data.diff);
	pinned_view_close(&c->from);
	pinned_view_close(&c->to);
	buffer_release(&c->path);
	buffer_release(&c->old_path);
	free(c->added.items);
	free(c->removed.items);
}

static int cursor_settle(struct cursor *cursor, int moved)
{
	cursor->ino = NO_INODE;
	if (moved <= 0)
		return engine_result(moved);
	if (key_parse(cursor->tree, slice_of(cursor->change.key, cursor->change.key_size),
		      &cursor->key) < 0)
		return -EIO;

	/* Hidden inodes come last, and have no paths. */
	if (!ino_is_hidden(cursor->key.ino))
		cursor->ino = cursor->key.ino;
	return 0;
}

static int cursor_next(struct cursor *cursor)
{
	return cursor_settle(cursor, lsm_diff_next(cursor->diff, &cursor->change));
}

static int cursor_seek(struct cursor *cursor, uint64_t ino)
{
	uint8_t prefix[KEY_PREFIX_SIZE];

	store_be64(prefix, ino);
	return cursor_settle(cursor,
			     lsm_diff_seek(cursor->diff, prefix, sizeof(prefix), &cursor->change));
}

static int cursor_open(struct cursor *cursor, const struct comparison *c, unsigned tree)
{
	int r = lsm_diff_new(c->from.view.db, tree, c->from.view.snapshot, c->to.view.snapshot,
			     &cursor->diff);

	cursor->tree = tree;
	return r < 0 ? engine_result(r) : cursor_seek(cursor, FS_ROOT_INO);
}

static int note_link(struct comparison *c)
{
	struct links *links = c->meta.change.after ? &c->added : &c->removed;
	int r = ARRAY_RESERVE(links->items, links->capacity, links->count + 1);

	if (r >= 0)
		links->items[links->count++] =
			(struct link){ c->meta.key.parent, c->meta.key.cookie };
	return r;
}

/* Leaves out what reading, linking and changing a directory's entries do to an inode. */
static bool differs(const struct inode *a, const struct inode *b)
{
	return a->mode != b->mode || a->uid != b->uid || a->gid != b->gid || a->size != b->size ||
	       ((a->flags ^ b->flags) & FS_FLAGS_ALL) ||
	       (!S_ISDIR(a->mode) && !same_time(a->mtime, b->mtime));
}

static int note_inode(struct comparison *c)
{
	const struct lsm_change *change = &c->meta.change;
	struct inode before, after;

	if (!change->before || !change->after)
		return 0;
	if (!change->before->data || !change->after->data ||
	    inode_decode(slice_of_value(change->before), &before) < 0 ||
	    inode_decode(slice_of_value(change->after), &after) < 0)
		return -EIO;

	c->changed |= differs(&before, &after);
	return 0;
}

/* Moves both cursors past the next inode, and notes what happened to it. */
static int collect(struct comparison *c)
{
	bool has_new_extents = c->data.ino <= c->meta.ino;
	uint64_t first_end = c->data.key.end;
	int r = 0;

	c->ino = MIN(c->meta.ino, c->data.ino);
	c->changed = false;
	c->added.count = c->removed.count = 0;

	for (unsigned steps = 0; r >= 0 && c->data.ino == c->ino; steps++)
		r = steps < STEPS_BEFORE_SEEK ? cursor_next(&c->data)
					      : cursor_seek(&c->data, c->ino + 1);

	while (r >= 0 && c->meta.ino == c->ino) {
		if (c->meta.key.kind == KEY_INODE)
			r = note_inode(c);
		else if (c->meta.key.kind == KEY_LINK)
			r = note_link(c);
		else if (c->meta.key.kind == KEY_XATTR)
			c->changed = true;
		if (r >= 0)
			r = cursor_next(&c->meta);
	}

	/* A write seldom keeps the size and the time, but a rewrite does. */
	if (r >= 0 && has_new_extents && !c->changed)
		c->changed = !same_data(&c->from.view, &c->to.view, c->ino,
					first_end - MIN(first_end, EXTENT_SIZE_MAX));
	return r;
}

/* Tells of `path`, or of `old_path` if it was removed. */
static int tell(const struct comparison *c, enum fs_change_kind kind)
{
	const char *old_path = (const char *)c->old_path.data;
	struct fs_change change = {
		.kind = kind,
		.type = c->type,
		.path = kind == FS_CHANGE_REMOVED ? old_path : (const char *)c->path.data,
		.old_path = kind == FS_CHANGE_RENAMED ? old_path : NULL,
	};

	return c->report(c->context, &change);
}

/*
 * Pairs a removed name with an added one, as a rename. Names in an unfinished clone have no
 * path.
 */
static int tell_name(struct comparison *c, size_t at)
{
	int went = 0, came = 0;

	if (at < c->removed.count)
		went = path_of_link(&c->from.view, c->removed.items[at], &c->old_path);
	if (went >= 0 && at < c->added.count)
		came = path_of_link(&c->to.view, c->added.items[at], &c->path);
	if (went < 0 || came < 0)
		return MIN(went, came);

	if (went && came)
		return tell(c, FS_CHANGE_RENAMED);
	return went || came ? tell(c, went ? FS_CHANGE_REMOVED : FS_CHANGE_ADDED) : 0;
}

/* Reports the inode under each of its names, except those already reported as added. */
static int tell_changed(struct comparison *c)
{
	CLEANUP(link_scan_end) struct link_scan scan = { &c->to.view, .ino = c->ino };
	size_t added = c->removed.count;
	struct link link;
	int r;

	if (c->ino == FS_ROOT_INO) {
		r = path_of_inode(&c->to.view, c->ino, &c->path);
		return r < 0 ? r : tell(c, FS_CHANGE_CHANGED);
	}

	while ((r = link_scan_next(&scan, &link)) > 0) {
		if (added < c->added.count && c->added.items[added].parent == link.parent &&
		    c->added.items[added].cookie == link.cookie) {
			added++;
			continue;
		}
		r = path_of_link(&c->to.view, link, &c->path);
		if (r > 0)
			r = tell(c, FS_CHANGE_CHANGED);
		if (r < 0)
			return r;
	}
	return r;
}

static int tell_inode(struct comparison *c)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	size_t names = MAX(c->added.count, c->removed.count);
	struct inode inode;
	int r;

	if (names == 0 && !c->changed)
		return 0;

	r = fs_view_get_inode(&c->to.view, c->ino, &value, &inode);
	if (r == 0)
		r = fs_view_get_inode(&c->from.view, c->ino, &value, &inode);
	if (r <= 0)
		return r < 0 ? r : -EIO;

	c->type = inode.mode & S_IFMT;
	for (size_t at = 0; r >= 0 && at < names; at++)
		r = tell_name(c, at);
	return r >= 0 && c->changed ? tell_changed(c) : r;
}

int fs_diff(struct fs *fs, const char *from, const char *to, fs_change_fn *report, void *context)
{
	CLEANUP(comparison_release) struct comparison c = { .report = report, .context = context };
	int r;

	r = pinned_view_open_named(&c.from, fs, from);
	if (r >= 0)
		r = pinned_view_open_named(&c.to, fs, to);
	if (r >= 0)
		r = cursor_open(&c.meta, &c, TREE_META);
	if (r >= 0)
		r = cursor_open(&c.data, &c, TREE_DATA);

	while (r >= 0 && (c.meta.ino != NO_INODE || c.data.ino != NO_INODE)) {
		r = collect(&c);
		if (r >= 0)
			r = tell_inode(&c);
	}
	return MIN(r, 0);
}
