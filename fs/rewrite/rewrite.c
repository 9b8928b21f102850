/*
 * Finding the files to rewrite. The walk reads the live tree: a pinned one would keep all the old
 * data until the end. So it passes over what is removed meanwhile, and may miss what is moved.
 */
#include "fs_rewrite.h"

#include "fs_scrub.h"
#include "names/path.h"
#include "names/subtree.h"
#include "rewrite/piece.h"

struct rewriting {
	struct fs *fs;
	const struct fs_rewrite *request;
	struct fs_rewrite_result *result;

	bool counting; /* the first of the two walks only finds the total */
	uint64_t done_bytes, total_bytes;
	struct buffer top, path, bytes;
};

static void rewriting_release(struct rewriting *w)
{
	buffer_release(&w->top);
	buffer_release(&w->path);
	buffer_release(&w->bytes);
}

static int tell_progress(const struct rewriting *w)
{
	const struct fs_rewrite *request = w->request;
	uint64_t total = w->counting ? 0 : MAX(w->total_bytes, w->done_bytes);

	return request->progress ? request->progress(request->context, w->done_bytes, total) : 0;
}

/* What `path` adds to the top's path, or NULL if it does not lie below that. */
static const char *below_top(const struct rewriting *w)
{
	size_t size = w->request->ino == FS_ROOT_INO ? 0 : w->top.size;

	if (w->path.size <= size || w->path.data[size] != '/' ||
	    (size > 0 && memcmp(w->path.data, w->top.data, size) != 0))
		return NULL;
	return (const char *)w->path.data + size;
}

/* Finds the inode's first name below the top, and leaves its path in `path`. */
static bool first_link_below_top(struct rewriting *w, uint64_t ino, struct link *ret)
{
	CLEANUP(link_scan_end) struct link_scan scan = { &w->fs->live, .ino = ino };

	if (path_of_inode(scan.view, w->request->ino, &w->top) <= 0)
		return false;

	while (link_scan_next(&scan, ret) > 0)
		if (path_of_link(scan.view, *ret, &w->path) > 0 && below_top(w))
			return true;
	return false;
}

static int tell_unreadable(void *context, uint64_t ino)
{
	struct rewriting *w = context;
	const struct fs_rewrite *request = w->request;
	const char *path = "";
	struct link link;

	if (w->counting)
		return 0;
	if (!request->on_unreadable)
		return -EIO;

	if (ino != request->ino)
		path = first_link_below_top(w, ino, &link) ? below_top(w) : NULL;
	return request->on_unreadable(request->context, path);
}

/* It stops at `limit`, where the data ended at the start, so as not to chase an appender. */
static int rewrite_pieces(struct rewriting *w, uint64_t ino, uint64_t limit)
{
	struct sharing sharing = { 0 }, *if_shared = w->request->dedupe ? &sharing : NULL;
	struct piece piece = { 0 };
	int r;

	while ((r = piece_rewrite(w->fs, ino, piece.end, limit, &w->bytes, if_shared, &piece)) >
	       0) {
		w->done_bytes += piece.end - piece.start;
		r = tell_progress(w);
		if (r < 0)
			break;
	}
	w->result->shared_bytes += sharing.data_bytes;
	w->result->saved_bytes += sharing.stored_bytes;
	return r;
}

static int measure(struct fs *fs, uint64_t ino, struct fs_layout *ret)
{
	int r = fs_layout(fs, ino, ret);

	return r == -EIO ? -EUCLEAN : r;
}

static int rewrite_file(struct rewriting *w, uint64_t ino, const struct inode *inode)
{
	struct fs_rewrite_result *result = w->result;
	uint64_t done_bytes = w->done_bytes + inode->data_bytes;
	struct fs_layout before, after = { 0 };
	int r = measure(w->fs, ino, &before);

	if (r >= 0 && !w->request->dry_run)
		r = rewrite_pieces(w, ino, inode->data_end) ?: measure(w->fs, ino, &after);
	w->done_bytes = MAX(w->done_bytes, done_bytes);
	if (r == -EUCLEAN)
		return tell_unreadable(w, ino);
	if (r < 0)
		return r == -ESTALE ? 0 : r;

	result->files++;
	result->data_bytes += before.data_bytes;
	result->extents_before += before.extents;
	result->stored_bytes_before += before.stored_bytes;
	result->extents_after += after.extents;
	result->stored_bytes_after += after.stored_bytes;
	return 0;
}

/* A file with several names is taken under one of them, which needs no memory of those seen. */
static bool is_due(struct rewriting *w, const struct visit *visit, const struct inode *inode)
{
	struct link first;

	if (!S_ISREG(inode->mode) || inode->data_end == 0)
		return false;
	return inode->links == 1 || !first_link_below_top(w, visit->ino, &first) ||
	       (first.parent == visit->directory && first.cookie == visit->cookie);
}

static int visit_entry(void *context, struct visit *visit, const struct inode *inode)
{
	struct rewriting *w = context;
	int r = tell_progress(w);

	if (r < 0 || !is_due(w, visit, inode))
		return r;
	if (!w->counting)
		return rewrite_file(w, visit->ino, inode);

	w->total_bytes += inode->data_bytes;
	return 0;
}

static int rewrite_tree(struct rewriting *w)
{
	struct visitor visitor = { .enter = visit_entry,
				   .pass_over = tell_unreadable,
				   .context = w };
	int r;

	w->counting = true;
	r = subtree_walk(&w->fs->live, w->request->ino, 0, &visitor);
	w->counting = false;
	return r < 0 ? r : subtree_walk(&w->fs->live, w->request->ino, 0, &visitor);
}

int fs_rewrite(struct fs *fs, const struct fs_rewrite *request, struct fs_rewrite_result *ret)
{
	CLEANUP(rewriting_release) struct rewriting w = { fs, request, .result = ret };
	struct inode inode;
	int r;

	*ret = (struct fs_rewrite_result){ 0 };
	if (fs->options.lsm.read_only || ino_in_snapshot(request->ino))
		return -EROFS;

	r = inode_read(fs, request->ino, &inode);
	if (r < 0)
		return r;
	if (S_ISDIR(inode.mode))
		return rewrite_tree(&w);
	if (!S_ISREG(inode.mode))
		return -EINVAL;

	w.total_bytes = inode.data_bytes;
	return inode.data_end > 0 ? rewrite_file(&w, request->ino, &inode) : 0;
}
