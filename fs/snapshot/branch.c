#include "snapshot/branch.h"

#include "core/view_totals.h"
#include "lsm_config.h"
#include "names/directory.h"
#include "names/orphan.h"
#include "names/path.h"
#include "snapshot/clone.h"

int branch_find(const struct fs_view *view, uint64_t root, struct branch_record *ret)
{
	struct branch_record record;
	int r = ino_is_visible(root) ? fs_view_get_branch(view, root, &record) : 0;

	if (r > 0)
		r = directory_is_attached(view, root);
	if (r > 0)
		*ret = record;
	return r;
}

/* The rename mutex stands in for the lock that the superblock lacks. */
static int raise_version(struct txn *txn, void *unused)
{
	struct superblock superblock;
	int r = txn_lock_renames(txn) ?: fs_view_get_superblock(txn->view, &superblock);

	if (r != 0 || superblock.version >= FS_FORMAT_VERSION_BRANCHES)
		return r;

	superblock.version = FS_FORMAT_VERSION_BRANCHES;
	superblock_encode(&superblock, txn_record(txn));
	txn_put_record(txn, key_of_kind(0, KEY_SUPERBLOCK));
	txn->incidental = true;
	return 0;
}

int branches_enable(struct fs *fs)
{
	return engine_result(lsm_feature_require(fs->live.db, LSM_FEATURE_BRANCHES))
		       ?: txn_run(fs, raise_version, NULL, NULL);
}

static int adopt_base(struct txn *txn, struct txn_inode *root, uint64_t source,
		      const struct staged_tree *staged)
{
	struct txn_inode *base;
	int r = staged_tree_take(txn, staged, &base);

	if (r < 0)
		return r;

	base->inode.parent = root->ino;
	base->dirty = true;
	branch_record_encode(&(struct branch_record){ source, base->ino }, txn_record(txn));
	txn_put_record(txn, key_of_branch(root->ino));
	return 0;
}

int branch_replace_base(struct txn *txn, struct txn_inode *root, uint64_t source,
			const struct staged_tree *base)
{
	struct branch_record record;
	int r = fs_view_get_branch(txn->view, root->ino, &record);

	if (r <= 0 || root->inode.links == 0)
		return r < 0 ? r : -ENOENT;
	return base_detach(txn, root->ino, record.base) ?: adopt_base(txn, root, source, base);
}

/* ---- Making one ---- */

static int check_source(const struct cloning *cloning)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	const struct fs_view *view = &cloning->source.view;
	uint64_t source = cloning->request->source;
	struct inode inode;
	int r = fs_view_get_inode(view, ino_stored(source), &value, &inode);

	if (r > 0 && !S_ISDIR(inode.mode))
		return -ENOTDIR;
	if (r > 0)
		r = directory_is_attached(view, ino_stored(source));
	if (r <= 0)
		return r ?: -ESTALE;

	/* Either may be moved into the other later, so whoever merges has to ask again. */
	r = ino_in_snapshot(source) ? 0
				    : directory_is_within(view, cloning->request->parent, source);
	return r > 0 ? -EINVAL : r;
}

static int place_branch(struct txn *txn, void *argument)
{
	const struct cloning *cloning = argument;
	struct txn_inode *root;
	int r = cloning_place(cloning, txn, &root);

	if (r < 0)
		return r;

	root->inode.flags |= INODE_BRANCH;
	return adopt_base(txn, root, ino_stored(cloning->request->source), &cloning->base);
}

static int make_branch(struct cloning *cloning, struct fs *fs)
{
	int r = cloning_begin(cloning, fs) ?: check_source(cloning);

	r = r ?: branches_enable(fs);
	r = r ?: cloning_stage(cloning, fs, true);
	return r ?: txn_run(fs, place_branch, cloning, NULL);
}

int fs_branch_create(struct fs *fs, const struct fs_clone *request)
{
	return cloning_run(fs, request, make_branch);
}

/* ---- Listing them ---- */

/* Returns 1 with the first record of a root above `*root`, 0 or -errno. */
static int next_root(const struct fs_view *view, uint64_t *root)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	struct fs_key lower = key_of_branch(*root + 1);
	struct key_fields key;
	int r = fs_view_scan(view, 0, KEY_BRANCH, &lower, NULL, &iter);

	if (r >= 0)
		r = scan_parse(lsm_iter_first(iter), iter, &key);
	if (r > 0)
		*root = key.ino;
	return r;
}

static int tell_of_branch(const struct fs_view *view, uint64_t root, fs_branch_fn *take,
			  void *context)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	CLEANUP(buffer_release) struct buffer source_path = { 0 };
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct branch_record record;
	struct inode inode;
	int r = path_of_inode(view, root, &path);

	/* It has been removed, and waits to be freed. */
	if (r <= 0)
		return r;

	r = fs_view_get_branch(view, root, &record);
	if (r > 0)
		r = fs_view_get_inode(view, root, &value, &inode);
	if (r <= 0)
		return r ?: -EIO;

	lsm_value_release(&value);
	r = path_of_inode(view, record.source, &source_path);
	if (r < 0)
		return r;
	return take(context, &(struct fs_branch_info){
				     .root = root,
				     .path = (const char *)path.data,
				     .source_path = r > 0 ? (const char *)source_path.data : NULL,
				     .created = inode.birth_time,
			     });
}

int branches_list(const struct fs_view *view, fs_branch_fn *take, void *context)
{
	uint64_t root = 0;
	int r = 0;

	while (r >= 0 && (r = next_root(view, &root)) > 0)
		r = tell_of_branch(view, root, take, context);
	return r;
}

int fs_branch_list(struct fs *fs, fs_branch_fn *take, void *context)
{
	CLEANUP(pinned_view_close) struct pinned_view present = { 0 };
	int r = pinned_view_open(&present, fs, 0);

	return r < 0 ? r : branches_list(&present.view, take, context);
}

/* ---- Deleting one ---- */

static int detach_branch(struct txn *txn, void *argument)
{
	const struct fs_branch_deletion *request = argument;
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *directory, *root;
	int r = txn_lock_renames(txn) ?: directory_lock(txn, request->parent, &directory);

	if (r == 0)
		r = dirent_find(&location, txn->fs, txn->view, request->parent, request->name);
	if (r != 0 || location.slot < 0 || dirent_ino(&location) != request->root)
		return r ?: -ENOENT;

	r = entry_result(txn_lock(txn, request->root, &root));
	if (r == 0)
		r = root->inode.flags & INODE_BRANCH ? directory_check_removal(directory, root)
						     : -EMEDIUMTYPE;
	if (r != 0 || request->dry_run)
		return r;

	txn->write_options.use_reserve = true;
	inode_detach(txn, root);
	return directory_set(txn, directory, &location, NULL);
}

int fs_branch_delete(struct fs *fs, const struct fs_branch_deletion *request)
{
	struct fs_branch_deletion deletion = *request;

	return txn_run(fs, detach_branch, &deletion, NULL);
}
