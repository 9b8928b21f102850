/*
 * A tree is too large for one batch, so its copy is built entry by entry in a
 * scaffold: an orphan directory, which no path leads to. The last batch moves
 * the copy to its place. Whatever a scaffold still holds is freed with it.
 */
#include "core/holds.h"
#include "extent/edit.h"
#include "names/directory.h"
#include "names/subtree.h"
#include "snapshot/moment.h"

#define NAME_IN_SCAFFOLD "clone"
#define BATCH_KEYS_MAX 4096
/* Of values that are not in the log, and so are copied. A batch ends once it has passed this. */
#define BATCH_BYTES_MAX MIB
#define DROPPED_FLAGS (FS_FLAG_IMMUTABLE | FS_FLAG_APPEND | INODE_LINKABLE | INODE_HAS_LOST_DATA)

struct cloning {
	struct fs *fs;
	const struct fs_clone *request;
	const struct fs_view *source;
	uint64_t scaffold;
	uint64_t inodes;
	/* For each file with several names, its `count` is the number of its copy. */
	struct holds linked;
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
struct load {
	size_t keys, bytes;
};

static bool load_is_full(const struct load *load)
{
	return load->keys >= BATCH_KEYS_MAX || load->bytes >= BATCH_BYTES_MAX;
}

static void load_add(struct load *load, const struct lsm_value *value)
{
	load->keys++;
	load->bytes += value->data ? value->size : 0;
}

/* Nobody can see these batches, and the last one takes them along to the log. */
static void write_lazily(struct txn *txn)
{
	txn->write_options.durability = LSM_DURABILITY_BUFFER;
	txn->incidental = true;
}

/* The copy's summary names only what it has, so that a crash or a snapshot finds it sound. */
static int copy_xattrs(struct txn *txn, struct step *step, struct txn_inode *copy,
		       struct load *load)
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

		if (load_is_full(load)) {
			*resume = key_of_xattr(step->visit->ino, fields.name);
			return 0;
		}
		lsm_batch_put_part(txn_batch(txn), TREE_META, key.bytes, key.size, value, 0,
				   value->size);
		load_add(load, value);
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
			 struct load *load)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	struct extent extent;

	extent_scan_begin(&scan, step->cloning->source, step->visit->ino, step->original,
			  step->next.offset, FS_SIZE_MAX);
	while (!load_is_full(load)) {
		int r = extent_scan_next(&scan, &extent);

		if (r <= 0) {
			step->next.has_extents_left = false;
			return r;
		}
		extents_share(txn, copy, extent.start, extent.value, 0, extent.value->size);
		load_add(load, extent.value);
		step->next.offset = extent.end;
	}
	return 0;
}

static int copy_some(struct txn *txn, struct step *step, struct txn_inode *copy)
{
	struct load load = { 0 };
	int r = 0;

	step->next = step->progress;
	if (step->next.has_xattrs_left)
		r = copy_xattrs(txn, step, copy, &load);
	return r < 0 ? r : share_extents(txn, step, copy, &load);
}

static int copy_more(struct txn *txn, void *argument)
{
	struct step *step = argument;
	struct txn_inode *copy;
	int r = txn_lock(txn, step->copy, &copy);

	write_lazily(txn);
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
	CLEANUP(place_release) struct place place = { 0 };
	struct txn_inode *directory, *copy;
	struct timespec mtime;
	int r;

	r = txn_lock(txn, visit->directory_mark, &directory);
	if (r >= 0)
		r = place_find(&place, txn->fs, txn->view, directory->ino, visit->name);
	if (r < 0)
		return r;
	if (place.slot >= 0)
		return -EIO;

	r = step->copy != 0 ? txn_lock(txn, step->copy, &copy) : make_copy(txn, step, &copy);
	if (r < 0)
		return r;

	write_lazily(txn);
	step->next_copy = copy->ino;
	copy->inode.links += S_ISDIR(copy->inode.mode) ? 2 : 1;
	mtime = directory->inode.mtime;
	r = directory_set(txn, directory, &place, copy);
	directory->inode.mtime = mtime;
	if (directory->ino == step->cloning->scaffold)
		directory->inode.links = 0;
	return r;
}

static int copy_entry(void *context, struct visit *visit, const struct inode *original)
{
	struct cloning *cloning = context;
	const struct fs_clone *request = cloning->request;
	struct step step = { cloning, visit, .original = original };
	struct hold *linked = NULL;
	int r;

	if (!S_ISDIR(original->mode) && original->links > 1) {
		linked = holds_add(&cloning->linked, visit->ino);
		if (!linked)
			return -ENOMEM;
		step.copy = linked->count;
	}

	r = txn_run(cloning->fs, add_entry, &step, NULL);
	visit->mark = step.copy = step.next_copy;
	if (linked)
		linked->count = step.copy & HOLD_COUNT_MAX;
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
static int erect_scaffold(struct txn *txn, void *argument)
{
	const struct fs_clone *request = ((const struct cloning *)argument)->request;
	const struct inode fields = {
		.mode = S_IFDIR,
		.flags = INODE_LINKABLE,
		.parent = FS_ROOT_INO,
	};
	CLEANUP(place_release) struct place place = { 0 };
	struct txn_inode *directory;
	int r = directory_prepare_add(txn, request->parent, request->name, &directory, &place);

	if (r < 0)
		return r;

	write_lazily(txn);
	txn->holds_result = true;
	return txn_create(txn, &fields, &txn->result);
}

static int move_into_place(struct txn *txn, void *argument)
{
	const struct cloning *cloning = argument;
	const struct fs_clone *request = cloning->request;
	CLEANUP(place_release) struct place from = { 0 };
	CLEANUP(place_release) struct place to = { 0 };
	struct txn_inode *directory, *scaffold, *copy;
	int r;

	r = directory_prepare_add(txn, request->parent, request->name, &directory, &to);
	if (r >= 0)
		r = txn_lock(txn, cloning->scaffold, &scaffold);
	if (r >= 0)
		r = place_find(&from, txn->fs, txn->view, cloning->scaffold, NAME_IN_SCAFFOLD);
	if (r >= 0)
		r = from.slot >= 0 ? txn_lock(txn, place_ino(&from), &copy) : -EIO;
	if (r >= 0)
		r = directory_set(txn, scaffold, &from, NULL);
	return r < 0 ? r : directory_set(txn, directory, &to, copy);
}

static int build(struct cloning *cloning, uint64_t ino, const struct inode *original)
{
	struct visitor visitor = { .enter = copy_entry, .context = cloning };
	struct visit top = {
		.ino = ino,
		.name = NAME_IN_SCAFFOLD,
		.directory_mark = cloning->scaffold,
	};
	int r = copy_entry(cloning, &top, original);

	if (r >= 0 && original->entries > 0)
		r = subtree_walk(cloning->source, ino, top.mark, &visitor);
	return r < 0 ? r : txn_run(cloning->fs, move_into_place, cloning, NULL);
}

int fs_clone(struct fs *fs, const struct fs_clone *request)
{
	CLEANUP(moment_close) struct moment source = { 0 };
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct cloning cloning = { .fs = fs, .request = request, .source = &source.view };
	uint64_t ino = ino_stored(request->source);
	struct inode original;
	struct fs_attr scaffold;
	int r;

	if (request->source == FS_SNAPSHOTS_INO)
		return -EINVAL;

	r = moment_open(&source, fs, request->source / FS_INO_LIMIT);
	if (r >= 0)
		r = fs_view_get_inode(&source.view, ino, &value, &original);
	if (r <= 0)
		return r < 0 ? r : -ESTALE;

	r = txn_run(fs, erect_scaffold, &cloning, &scaffold);
	if (r < 0)
		return r;

	cloning.scaffold = scaffold.stat.st_ino;
	r = build(&cloning, ino, &original);
	holds_release(&cloning.linked);
	fs_forget(fs, cloning.scaffold, 1);
	return r;
}
