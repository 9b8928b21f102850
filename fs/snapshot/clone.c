/*
 * A tree is too large for one batch, so its copy is built entry by entry in a
 * staging directory: an orphan directory, which no path leads to. The last batch moves
 * the copy to its place. Whatever a staging directory still holds is freed with it.
 */
#include "core/lookup_counts.h"
#include "core/receipt.h"
#include "extent/edit.h"
#include "names/directory.h"
#include "names/subtree.h"
#include "snapshot/pinned_view.h"

#define NAME_IN_STAGING "clone"
#define BATCH_KEYS_MAX 4096
/* Of values that are not in the log, and so are copied. A batch ends once it has passed this. */
#define BATCH_BYTES_MAX MIB
#define DROPPED_FLAGS (FS_FLAG_IMMUTABLE | FS_FLAG_APPEND | INODE_LINKABLE | INODE_HAS_LOST_DATA)

struct cloning {
	struct fs *fs;
	const struct fs_clone *request;
	const struct fs_view *source;
	uint64_t staging;
	uint64_t inodes;
	/* For each file with several names, its `count` is the number of its copy. */
	struct lookup_counts linked;
};

/* How much of an inode's attributes and extents has been copied, in that order. */
struct progress {
	struct xattr_key next_xattr; /* the original's key; empty for the first */
	uint64_t offset;             /* where the extents that are left to share begin */
	bool has_xattrs_left, has_extents_left;
};

/* One batch of the copying of one entry. */
struct step {
	const struct cloning *cloning;
	const struct visit *visit;
	const struct inode *original;
	uint64_t copy; /* 0 until it is made */
	struct progress progress;

	/* Once the batch is written. */
	uint64_t next_copy;
	struct progress next;
};

/* What one batch has taken so far. */
struct batch_size {
	size_t keys, bytes;
};

static bool batch_is_full(const struct batch_size *batch)
{
	return batch->keys >= BATCH_KEYS_MAX || batch->bytes >= BATCH_BYTES_MAX;
}

static void batch_count_value(struct batch_size *batch, const struct lsm_value *value)
{
	batch->keys++;
	batch->bytes += value->data ? value->size : 0;
}

/* No path leads to these changes yet, so they may wait in the log's buffer for the last batch. */
static void write_buffered(struct txn *txn)
{
	txn->write_options.durability = LSM_DURABILITY_BUFFER;
	txn->incidental = true;
}

/* The copy's summary names only what it has, so that a crash or a snapshot finds it sound. */
static int copy_xattrs(struct txn *txn, struct step *step, struct txn_inode *copy,
		       struct batch_size *batch)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	struct xattr_key *resume = &step->next.next_xattr;
	struct key_fields fields;
	int r = fs_view_scan(step->cloning->source, step->visit->ino, KEY_XATTR, NULL, NULL, &iter);

	if (r < 0)
		return r;

	for (r = lsm_iter_seek(iter, resume->bytes, resume->size);
	     (r = scan_parse(r, iter, &fields)) > 0; r = lsm_iter_next(iter)) {
		const struct lsm_value *value = lsm_iter_value(iter);
		struct xattr_key key = key_of_xattr(copy->ino, fields.name);

		if (batch_is_full(batch)) {
			*resume = key_of_xattr(step->visit->ino, fields.name);
			return 0;
		}
		lsm_batch_put_part(txn_batch(txn), TREE_META, key.bytes, key.size, value, 0,
				   value->size);
		batch_count_value(batch, value);
		copy->inode.xattr_names_size += (uint32_t)fields.name.size + 1;
		copy->inode.flags |= inode_flag_of_xattr(fields.name);
		copy->dirty = true;
	}
	step->next.has_xattrs_left = false;

	/* A copy that quietly lacked an ACL might allow what the original forbids. */
	return r == 0 && copy->inode.xattr_names_size != step->original->xattr_names_size ? -EIO
											  : r;
}

static int share_extents(struct txn *txn, struct step *step, struct txn_inode *copy,
			 struct batch_size *batch)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	struct extent extent;

	extent_scan_begin(&scan, step->cloning->source, step->visit->ino, step->original,
			  step->next.offset, FS_SIZE_MAX);
	while (!batch_is_full(batch)) {
		int r = extent_scan_next(&scan, &extent);

		if (r <= 0) {
			step->next.has_extents_left = false;
			return r;
		}
		extents_share(txn, copy, extent.start, extent.value, 0, extent.value->size);
		batch_count_value(batch, extent.value);
		step->next.offset = extent.end;
	}
	return 0;
}

static int copy_some(struct txn *txn, struct step *step, struct txn_inode *copy)
{
	struct batch_size batch = { 0 };
	int r = 0;

	step->next = step->progress;
	if (step->next.has_xattrs_left)
		r = copy_xattrs(txn, step, copy, &batch);
	return r < 0 ? r : share_extents(txn, step, copy, &batch);
}

static int copy_more(struct txn *txn, void *argument)
{
	struct step *step = argument;
	struct txn_inode *copy;
	int r = txn_lock(txn, step->copy, &copy);

	write_buffered(txn);
	return r < 0 ? r : copy_some(txn, step, copy);
}

/* Leaves it with no links. */
static int make_copy(struct txn *txn, struct step *step, struct txn_inode **ret)
{
	const struct inode *original = step->original;
	struct inode fields = *original;
	int r;

	fields.data_end = fields.data_bytes = fields.extent_bound = fields.entries = 0;
	fields.links = fields.xattr_names_size = 0;
	fields.flags &= ~(uint32_t)(DROPPED_FLAGS | INODE_XATTR_FLAGS);
	r = txn_create(txn, &fields, ret);
	if (r < 0)
		return r;

	(*ret)->inode.atime = original->atime;
	(*ret)->inode.mtime = original->mtime;
	step->progress.has_xattrs_left = original->xattr_names_size > 0;
	step->progress.has_extents_left = true;
	return copy_some(txn, step, *ret);
}

static int add_entry(struct txn *txn, void *argument)
{
	struct step *step = argument;
	const struct visit *visit = step->visit;
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *directory, *copy;
	struct timespec mtime;
	int r;

	r = txn_lock(txn, visit->directory_tag, &directory);
	if (r >= 0)
		r = dirent_find(&location, txn->fs, txn->view, directory->ino, visit->name);
	if (r < 0)
		return r;
	if (location.slot >= 0)
		return -EIO;

	r = step->copy != 0 ? txn_lock(txn, step->copy, &copy) : make_copy(txn, step, &copy);
	if (r < 0)
		return r;

	write_buffered(txn);
	step->next_copy = copy->ino;
	copy->inode.links += S_ISDIR(copy->inode.mode) ? 2 : 1;
	mtime = directory->inode.mtime;
	r = directory_set(txn, directory, &location, copy);
	directory->inode.mtime = mtime;
	if (directory->ino == step->cloning->staging)
		directory->inode.links = 0;
	return r;
}

static int copy_entry(void *context, struct visit *visit, const struct inode *original)
{
	struct cloning *cloning = context;
	const struct fs_clone *request = cloning->request;
	struct step step = { cloning, visit, .original = original };
	struct lookup_count *linked = NULL;
	int r;

	if (!S_ISDIR(original->mode) && original->links > 1) {
		linked = lookup_counts_add(&cloning->linked, visit->ino);
		if (!linked)
			return -ENOMEM;
		step.copy = linked->count;
	}

	r = txn_run(cloning->fs, add_entry, &step, NULL);
	visit->tag = step.copy = step.next_copy;
	if (linked)
		linked->count = step.copy & LOOKUP_COUNT_MAX;
	while (r >= 0 && (step.next.has_xattrs_left || step.next.has_extents_left)) {
		step.progress = step.next;
		r = txn_run(cloning->fs, copy_more, &step, NULL);
	}
	if (r < 0)
		return r;

	cloning->inodes++;
	return request->progress ? request->progress(request->context, cloning->inodes, 0) : 0;
}

/* It tries the destination first, so that a hopeless clone fails at once. */
static int create_staging(struct txn *txn, void *argument)
{
	const struct fs_clone *request = ((const struct cloning *)argument)->request;
	const struct inode fields = {
		.mode = S_IFDIR,
		.flags = INODE_LINKABLE,
		.parent = FS_ROOT_INO,
	};
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *directory;
	int r = directory_prepare_add(txn, request->parent, request->name, &directory, &location);

	if (r < 0)
		return r;

	write_buffered(txn);
	txn->holds_result = true;
	return txn_create(txn, &fields, &txn->result);
}

static int move_into_place(struct txn *txn, void *argument)
{
	const struct cloning *cloning = argument;
	const struct fs_clone *request = cloning->request;
	CLEANUP(dirent_release) struct dirent_location from = { 0 };
	CLEANUP(dirent_release) struct dirent_location to = { 0 };
	struct txn_inode *directory, *staging, *copy;
	int r;

	r = directory_prepare_add(txn, request->parent, request->name, &directory, &to);
	if (r >= 0)
		r = txn_lock(txn, cloning->staging, &staging);
	if (r >= 0)
		r = dirent_find(&from, txn->fs, txn->view, cloning->staging, NAME_IN_STAGING);
	if (r >= 0)
		r = from.slot >= 0 ? txn_lock(txn, dirent_ino(&from), &copy) : -EIO;
	if (r >= 0)
		r = directory_set(txn, staging, &from, NULL);
	return r < 0 ? r : directory_set(txn, directory, &to, copy);
}

static int build(struct cloning *cloning, uint64_t ino, const struct inode *original)
{
	struct visitor visitor = { .enter = copy_entry, .context = cloning };
	struct visit top = {
		.ino = ino,
		.name = NAME_IN_STAGING,
		.directory_tag = cloning->staging,
	};
	int r = copy_entry(cloning, &top, original);

	if (r >= 0 && original->entries > 0)
		r = subtree_walk(cloning->source, ino, top.tag, &visitor);
	return r < 0 ? r : txn_run(cloning->fs, move_into_place, cloning, NULL);
}

int fs_clone(struct fs *fs, const struct fs_clone *request)
{
	CLEANUP(pinned_view_close) struct pinned_view source = { 0 };
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct cloning cloning = { .fs = fs, .request = request, .source = &source.view };
	uint64_t ino = ino_stored(request->source);
	struct inode original;
	struct fs_attr staging;
	int r;

	if (request->source == FS_SNAPSHOTS_INO)
		return -EINVAL;
	if (receipt_if_applied())
		return 0;

	r = pinned_view_open(&source, fs, request->source / FS_INO_LIMIT);
	if (r >= 0)
		r = fs_view_get_inode(&source.view, ino, &value, &original);
	if (r <= 0)
		return r < 0 ? r : -ESTALE;

	r = txn_run(fs, create_staging, &cloning, &staging);
	if (r < 0)
		return r;

	cloning.staging = staging.stat.st_ino;
	r = build(&cloning, ino, &original);
	lookup_counts_release(&cloning.linked);
	fs_forget(fs, cloning.staging, 1);
	return r;
}
