#include "names/directory.h"

#include "attr/rights.h"
#include "core/view_totals.h"
#include "names/path.h"
#include "names/snapshot_directory.h"

#include <assert.h>

static int read_bucket(struct dirent_location *location, const struct fs_view *view,
		       uint64_t directory, uint32_t hash)
{
	int r = fs_view_get(view, key_of_dir_bucket(directory, hash), &location->value);

	location->hash = hash;
	if (r <= 0)
		return r;
	if (dir_bucket_decode(slice_of_value(&location->value), location->bucket) < 0)
		return -EIO;

	location->slot = dir_bucket_find(location->bucket, location->name);
	return 0;
}

bool view_shares_secret(const struct fs *fs, const struct fs_view *view)
{
	struct superblock own;

	return fs_view_get_superblock(view, &own) == 0 &&
	       memcmp(own.name_secret, fs->superblock.name_secret, NAME_SECRET_SIZE) == 0;
}

/* Looks in every bucket. Damage counts only if the name is in none of the others. */
static int search_buckets(struct dirent_location *location, const struct fs_view *view,
			  uint64_t directory)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	int r = fs_view_scan(view, directory, KEY_DIR_BUCKET, NULL, NULL, &iter), failure = 0;

	if (r < 0)
		return r;

	for (r = lsm_iter_first(iter); r > 0 || r == -EUCLEAN; r = lsm_iter_next(iter)) {
		struct key_fields key;

		lsm_value_release(&location->value);
		r = scan_parse(r, iter, &key);
		if (r > 0)
			r = read_bucket(location, view, directory, key.hash);
		if (location->slot >= 0)
			return 0;
		failure = failure ?: r;
	}
	return engine_result(r) ?: failure;
}

int dirent_find(struct dirent_location *location, const struct fs *fs, const struct fs_view *view,
		uint64_t directory, const char *name)
{
	int r;

	location->name = slice_of_string(name);
	if (location->name.size > FS_NAME_MAX)
		return -ENAMETOOLONG;
	if (location->name.size == 0 || memchr(name, '/', location->name.size))
		return -EINVAL;

	location->bucket = &location->own;
	location->slot = -1;
	r = read_bucket(location, view, directory,
			dir_bucket_hash(fs->superblock.name_secret, location->name));
	if (location->slot < 0 && view->snapshot && !view_shares_secret(fs, view))
		return search_buckets(location, view, directory);
	return r;
}

void dirent_release(struct dirent_location *location)
{
	lsm_value_release(&location->value);
}

void dirent_share_bucket(struct dirent_location *location, struct dirent_location *other)
{
	if (location->hash == other->hash)
		location->bucket = other->bucket;
}

bool directory_is_removed(struct fs *fs, uint64_t ino, const struct inode *directory)
{
	/* Damage above a directory is no reason to shut it. */
	return directory->links == 0 || (fs->free_queue.count > 0 && !ino_in_snapshot(ino) &&
					 directory_is_detached(&fs->live, directory->parent) > 0);
}

int directory_lock(struct txn *txn, uint64_t ino, struct txn_inode **ret)
{
	int r = txn_lock(txn, ino, ret);

	if (r < 0)
		return r;
	if (!S_ISDIR((*ret)->inode.mode))
		return -ENOTDIR;
	return directory_is_removed(txn->fs, ino, &(*ret)->inode) ? -ENOENT : 0;
}

int directory_prepare_add(struct txn *txn, uint64_t ino, const char *name,
			  struct txn_inode **directory, struct dirent_location *location)
{
	int r = directory_lock(txn, ino, directory);

	if (r >= 0)
		r = dirent_find(location, txn->fs, txn->view, ino, name);
	if (r < 0)
		return r;
	if (location->slot >= 0 || name_is_dots(location->name) || name_is_reserved(ino, name))
		return -EEXIST;
	return inode_is_immutable(&(*directory)->inode) ? -EPERM : 0;
}

int directory_check_removal(const struct txn_inode *directory, const struct txn_inode *victim)
{
	if (inode_is_protected(&directory->inode) || inode_is_protected(&victim->inode))
		return -EPERM;
	return 0;
}

static void clear_slot(struct txn *txn, struct txn_inode *directory, uint32_t cookie,
		       struct dir_entry *entry)
{
	struct inode *inode = &directory->inode;

	txn_delete(txn, key_of_link(entry->ino, directory->ino, cookie));

	/* Counts that damage has left too low must neither wrap nor make an orphan. */
	if (inode->entries > 0)
		inode->entries--;
	if (S_ISDIR(entry->type) && inode->links > 2)
		inode->links--;
	entry->ino = 0;
}

static void fill_slot(struct txn *txn, struct txn_inode *directory, uint32_t cookie,
		      struct txn_inode *child)
{
	txn_put_empty(txn, key_of_link(child->ino, directory->ino, cookie));
	directory->inode.entries++;
	if (S_ISDIR(child->inode.mode)) {
		directory->inode.links++;
		child->inode.parent = directory->ino;
	}
	txn_touch(txn, child);
}

int directory_set(struct txn *txn, struct txn_inode *directory, struct dirent_location *location,
		  struct txn_inode *child)
{
	int slot = location->slot >= 0 ? location->slot : dir_bucket_free_slot(location->bucket);
	struct fs_key key = key_of_dir_bucket(directory->ino, location->hash);
	struct buffer *record = txn_record(txn);
	struct dir_entry *entry;
	uint32_t cookie;

	assert(location->bucket);
	if (slot < 0)
		return -ENOSPC;

	entry = &location->bucket->slots[slot];
	cookie = cookie_of(location->hash, (unsigned)slot);
	if (entry->ino != 0)
		clear_slot(txn, directory, cookie, entry);
	if (child) {
		*entry = (struct dir_entry){ child->ino, child->inode.mode & S_IFMT,
					     location->name };
		fill_slot(txn, directory, cookie, child);
	}
	location->slot = child ? slot : -1;

	dir_bucket_encode(location->bucket, record);
	if (record->size > 0 || record->failed)
		txn_put_record(txn, key);
	else
		txn_delete(txn, key);
	txn_touch_contents(txn, directory);
	txn->changes_directory = true;
	return 0;
}
