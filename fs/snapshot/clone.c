#include "snapshot/clone.h"

#include "core/receipt.h"
#include "names/freeing.h"

static void cloning_release(struct cloning *cloning)
{
	pinned_view_close(&cloning->source);
	staged_tree_release(&cloning->copy);
	staged_tree_release(&cloning->base);
}

static int try_destination(struct txn *txn, void *argument)
{
	const struct fs_clone *request = ((const struct cloning *)argument)->request;
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *directory;

	return directory_prepare_add(txn, request->parent, request->name, &directory, &location);
}

int cloning_begin(struct cloning *cloning, struct fs *fs)
{
	uint64_t source = cloning->request->source;

	if (source == FS_SNAPSHOTS_INO)
		return -EINVAL;
	if (ino_is_hidden(source))
		return -ESTALE;
	return pinned_view_open(&cloning->source, fs, source / FS_INO_LIMIT)
		       ?: txn_run_once(fs, try_destination, cloning, NULL);
}

int cloning_stage(struct cloning *cloning, struct fs *fs, bool with_base)
{
	const struct fs_clone *request = cloning->request;
	const struct tree_copy copy = {
		.view = &cloning->source.view,
		.source = ino_stored(request->source),
		.visible = &cloning->copy,
		.hidden = with_base ? &cloning->base : NULL,
		.progress = request->progress,
		.context = request->context,
	};

	return tree_copy(fs, &copy);
}

int cloning_place(const struct cloning *cloning, struct txn *txn, struct txn_inode **ret)
{
	const struct fs_clone *request = cloning->request;
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *directory;
	int r = directory_prepare_add(txn, request->parent, request->name, &directory, &location);

	if (r >= 0)
		r = staged_tree_take(txn, &cloning->copy, ret);
	return r < 0 ? r : directory_set(txn, directory, &location, *ret);
}

static int place(struct txn *txn, void *cloning)
{
	struct txn_inode *copy;

	return cloning_place(cloning, txn, &copy);
}

int cloning_run(struct fs *fs, const struct fs_clone *request,
		int (*steps)(struct cloning *cloning, struct fs *fs))
{
	if (receipt_if_applied())
		return 0;

	for (bool may_retry = freeing_is_due(fs);; may_retry = false) {
		struct cloning cloning = { .request = request };
		int r = steps(&cloning, fs);

		cloning_release(&cloning);
		if (r != -ENOSPC || !may_retry)
			return r;
		freeing_help(fs);
	}
}

static int make_clone(struct cloning *cloning, struct fs *fs)
{
	int r = cloning_begin(cloning, fs) ?: cloning_stage(cloning, fs, false);

	return r ?: txn_run(fs, place, cloning, NULL);
}

int fs_clone(struct fs *fs, const struct fs_clone *request)
{
	return cloning_run(fs, request, make_clone);
}
