/*
 * Compares an inode in two states by its keys alone.
 *
 * Sequence numbers would be quicker, but say nothing after a rollback or under another writer, and
 * a compaction drops the tombstones that would tell of a removal. Times are not enough either:
 * two writes can fall in one tick of the clock with a push between them.
 *
 * The engine is called directly, since fs_view_*() would hide an outage among the other errors.
 */
#include "core/context.h"
#include "format/order.h"
#include "fs_follow.h"
#include "lsm_history.h"
#include "names/directory.h"

#define DIFFERS_WHOLLY (FS_DIFFERS_ATTRIBUTES | FS_DIFFERS_CONTENTS)

/* An inode in one state. */
struct side {
	const struct fs *fs;
	struct lsm_value record;
	struct inode inode; /* zeros unless it was found */
	int found;          /* 1, 0 or -errno */
};

static void side_release(struct side *side)
{
	lsm_value_release(&side->record);
}

static void side_read(struct side *side, uint64_t ino)
{
	struct fs_key key = key_of_kind(ino, KEY_INODE);

	side->found =
		lsm_get(side->fs->live.db, NULL, key.tree, key.bytes, key.size, &side->record);
	if (side->found > 0 && inode_decode(slice_of_value(&side->record), &side->inode) < 0)
		side->found = -EUCLEAN;
}

static bool may_pass(int r)
{
	return r == -EREMOTEIO || r == -ENOMEM;
}

/* A walk over one kind of an inode's keys in one state. */
struct walk {
	struct lsm_iter *iter;
	int at; /* the result of the last move */
};

static void walk_end(struct walk *walk)
{
	lsm_iter_free(walk->iter);
}

static void walk_begin(struct walk *walk, const struct fs *fs, struct fs_key prefix)
{
	struct lsm_iter_options options = { .prefix = prefix.bytes, .prefix_size = prefix.size };

	walk->at = lsm_iter_new(fs->live.db, prefix.tree, &options, &walk->iter)
			   ?: lsm_iter_first(walk->iter);
}

static struct slice key_at(const struct walk *walk)
{
	struct slice key;

	key.data = lsm_iter_key(walk->iter, &key.size);
	return key;
}

/* Returns 0 for a side that is NULL. */
static int decode_bucket(struct walk *walk, struct dir_bucket *ret)
{
	return walk ? directory_bucket_at(walk->iter, ret) : 0;
}

static void tell_unmatched(const struct fs_comparison *comparison, uint64_t directory,
			   const struct dir_bucket *bucket, const struct dir_bucket *other)
{
	for (unsigned slot = 0; slot < DIR_BUCKET_SLOTS; slot++) {
		const struct dir_entry *entry = &bucket->slots[slot];
		int twin = entry->ino != 0 ? dir_bucket_find(other, entry->name) : -1;
		char name[FS_NAME_MAX + 1] = "";

		if (entry->ino == 0 || (twin >= 0 && other->slots[twin].ino == entry->ino))
			continue;

		slice_copy_to(entry->name, name);
		comparison->on_name(comparison->context, directory, name);
	}
}

/* Either walk is NULL if it lacks the bucket. */
static int tell_names(const struct fs_comparison *comparison, uint64_t directory,
		      struct walk *before, struct walk *after)
{
	struct dir_bucket old = { 0 }, new = { 0 };
	int r = decode_bucket(before, &old) ?: decode_bucket(after, &new);

	if (r == 0) {
		tell_unmatched(comparison, directory, &old, &new);
		tell_unmatched(comparison, directory, &new, &old);
	}
	return r;
}

/* Returns 1 if the keys of that kind differ, 0, or -errno. */
static int compare_keys(const struct fs_comparison *comparison, uint64_t ino, enum key_kind kind)
{
	CLEANUP(walk_end) struct walk before = { 0 };
	CLEANUP(walk_end) struct walk after = { 0 };
	bool differ = false;

	walk_begin(&before, comparison->before, key_of_kind(ino, kind));
	walk_begin(&after, comparison->after, key_of_kind(ino, kind));
	while (before.at >= 0 && after.at >= 0 && before.at + after.at > 0) {
		int order = before.at == after.at ? slice_compare(key_at(&before), key_at(&after))
						  : after.at - before.at;

		if (order != 0 ||
		    !lsm_value_same(lsm_iter_value(before.iter), lsm_iter_value(after.iter))) {
			int r = kind == KEY_DIR_BUCKET && comparison->on_name
					? tell_names(comparison, ino, order <= 0 ? &before : NULL,
						     order >= 0 ? &after : NULL)
					: 1;

			if (r != 0)
				return r;
			differ = true;
		}
		if (order <= 0)
			before.at = lsm_iter_next(before.iter);
		if (order >= 0)
			after.at = lsm_iter_next(after.iter);
	}
	if (may_pass(after.at))
		return after.at;
	return before.at < 0 ? before.at : after.at < 0 ? after.at : differ;
}

/* Adds `flags` to `*verdict` if those keys differ or cannot be read. */
static int judge_keys(const struct fs_comparison *comparison, uint64_t ino, enum key_kind kind,
		      int flags, int *verdict)
{
	int r = compare_keys(comparison, ino, kind);

	if (r != 0)
		*verdict |= flags;
	if (r < 0 && kind == KEY_DIR_BUCKET)
		*verdict |= FS_DIFFERS_UNTOLD;
	return may_pass(r) ? r : 0;
}

static bool is_same_file_system(const struct fs_comparison *comparison)
{
	return memcmp(comparison->before->superblock.name_secret,
		      comparison->after->superblock.name_secret, NAME_SECRET_SIZE) == 0;
}

static int judge_records(const struct fs_comparison *comparison, uint64_t ino,
			 const struct side *before, const struct side *after)
{
	const struct inode *old = &before->inode, *new = &after->inode;
	int replaced = ino == FS_ROOT_INO ? 0 : FS_DIFFERS_REPLACED;

	if (before->found < 0)
		return DIFFERS_WHOLLY | (after->found == 0 ? FS_DIFFERS_GONE : 0) |
		       (after->found > 0 && !S_ISDIR(new->mode) ? 0 : FS_DIFFERS_UNTOLD) |
		       (is_same_file_system(comparison) ? 0 : replaced);
	if (after->found < 0)
		return DIFFERS_WHOLLY;
	/* A file that is open goes on as it was. */
	if (after->found == 0)
		return FS_DIFFERS_GONE |
		       (before->found == 0 || S_ISREG(old->mode) ? 0 : DIFFERS_WHOLLY);
	if (before->found == 0)
		return DIFFERS_WHOLLY | FS_DIFFERS_NEW;
	if (!same_time(old->birth_time, new->birth_time) || ((old->mode ^ new->mode) & S_IFMT))
		return DIFFERS_WHOLLY | replaced;
	if (!same_time(old->mtime, new->mtime) || old->size != new->size ||
	    old->parent != new->parent)
		return DIFFERS_WHOLLY;
	return lsm_value_same(&before->record, &after->record) ? 0 : FS_DIFFERS_ATTRIBUTES;
}

static int compare_stored(const struct fs_comparison *comparison, uint64_t ino)
{
	CLEANUP(side_release) struct side before = { .fs = comparison->before };
	CLEANUP(side_release) struct side after = { .fs = comparison->after };
	bool is_file, is_kept;
	int verdict, r = 0;

	side_read(&before, ino);
	side_read(&after, ino);
	if (may_pass(before.found) || may_pass(after.found))
		return may_pass(before.found) ? before.found : after.found;

	verdict = judge_records(comparison, ino, &before, &after);
	is_file = S_ISREG(before.inode.mode);
	is_kept = !(verdict & (FS_DIFFERS_GONE | FS_DIFFERS_CONTENTS));
	if (S_ISDIR(before.inode.mode) && (comparison->on_name || is_kept))
		r = judge_keys(comparison, ino, KEY_DIR_BUCKET, DIFFERS_WHOLLY, &verdict);
	else if (is_file && is_kept && (fs_cache_flags(comparison->after, ino) & FS_CACHE_READ))
		r = judge_keys(comparison, ino, KEY_EXTENT, DIFFERS_WHOLLY, &verdict);
	else if (is_file && is_kept)
		verdict |= FS_COMPARED_NO_DATA;

	if (r == 0 && after.inode.xattr_names_size > 0 && !(verdict & FS_DIFFERS_ATTRIBUTES))
		r = judge_keys(comparison, ino, KEY_XATTR, FS_DIFFERS_ATTRIBUTES, &verdict);
	return r < 0 ? r : verdict | (is_file ? FS_COMPARED_FILE : 0);
}

/* Returns whether `fs` has any snapshot that `other` lacks under that name. */
static bool tell_snapshots(const struct fs_comparison *comparison, struct fs *fs, struct fs *other)
{
	struct lsm_snapshot_info info = { 0 };
	bool any = false;

	while (fs_snapshot_next(fs, info.id, &info)) {
		if (snapshot_id_of(other, info.name) == info.id)
			continue;

		any = true;
		if (comparison->on_name)
			comparison->on_name(comparison->context, FS_SNAPSHOTS_INO, info.name);
	}
	return any;
}

static int compare_snapshots(const struct fs_comparison *comparison)
{
	struct snapshot_table *table = &comparison->after->snapshots;
	struct timespec changed = snapshots_directory(comparison->before).mtime;
	bool went = tell_snapshots(comparison, comparison->before, comparison->after);

	if (tell_snapshots(comparison, comparison->after, comparison->before) || went)
		return DIFFERS_WHOLLY;

	/* The directory's times are those of the open, so they would change with every state. */
	WITH_MUTEX(&table->mutex);
	table->changed = changed;
	return 0;
}

int fs_compare_inode(const struct fs_comparison *comparison, uint64_t ino)
{
	return ino == FS_SNAPSHOTS_INO ? compare_snapshots(comparison)
				       : compare_stored(comparison, ino);
}
