/*
 * A directory is copied a chunk of entries at a time. The chunk is sorted by inode, so that the
 * source is read and the copy is written in the order of their keys. Its subdirectories are
 * entered as empty ones, and filled before the next chunk. So memory grows with the depth, and
 * with the files of which some names have been met but not all.
 */
#include "snapshot/tree_copy.h"

#include "core/lookup_counts.h"
#include "extent/scan.h"
#include "names/directory.h"
#include "snapshot/copy_writer.h"
#include "snapshot/key_reader.h"

#define NAME_IN_STAGING "clone"
#define CHUNK_ENTRIES_MAX 4096
#define DROPPED_FLAGS                                                                              \
	(FS_FLAG_IMMUTABLE | FS_FLAG_APPEND | INODE_LINKABLE | INODE_HAS_LOST_DATA |               \
	 INODE_BRANCH | INODE_DETACHED | INODE_XATTR_FLAGS)

/* An inode that is being copied. `inode` counts only what the copy has so far. */
struct copy {
	uint64_t original, ino;
	struct inode inode;
	uint32_t cookie;    /* of its name */
	uint32_t next_hash; /* of a directory's next bucket; 0 when none is left */
};

struct entry {
	uint64_t ino;
	uint32_t hash; /* 0 unless it is sure to have its bucket to itself */
	uint32_t name_start, name_size;
	/* Set from the time that it is entered until its bucket is put. */
	uint32_t type;
	uint64_t copy;
};

struct copier {
	const struct tree_copy *request;
	struct key_reader inode_reader, extent_reader;
	struct copy_writer writer;
	struct timespec now;
	bool keeps_hashes;
	uint64_t inodes;
	/* For a file with several names, `count` is its copy and `writers` the names to come. */
	struct lookup_counts linked;

	struct copy directory; /* the one that entries are added to */
	struct copy *pending;  /* a stack of those that lack some */
	size_t pending_count, pending_capacity;

	struct entry *chunk; /* by hash */
	struct entry **by_ino;
	size_t chunk_count, chunk_capacity, by_ino_capacity;
	size_t unput_start, unput_end; /* no entry outside these has `copy` set */
	struct buffer names;
};

static void copier_release(struct copier *copier)
{
	key_reader_release(&copier->inode_reader);
	key_reader_release(&copier->extent_reader);
	copy_writer_release(&copier->writer);
	lookup_counts_release(&copier->linked);
	free(copier->pending);
	free(copier->chunk);
	free((void *)copier->by_ino);
	buffer_release(&copier->names);
}

static struct slice name_of(const struct copier *copier, const struct entry *entry)
{
	return slice_of(copier->names.data + entry->name_start, entry->name_size);
}

/* Puts its inode, and the buckets of the entries that it has gained. */
static void put_directory(struct copier *copier)
{
	struct copy *directory = &copier->directory;
	struct dir_bucket bucket = { 0 };

	copy_writer_put_inode(&copier->writer, directory->ino, &directory->inode);
	for (size_t i = copier->unput_start; i < copier->unput_end; i++) {
		struct entry *entry = &copier->chunk[i];

		if (entry->copy == 0)
			continue;
		bucket.slots[0] =
			(struct dir_entry){ entry->copy, entry->type, name_of(copier, entry) };
		copy_writer_put_bucket(&copier->writer, directory->ino, entry->hash, &bucket);
		entry->copy = 0;
	}
	copier->unput_start = SIZE_MAX;
	copier->unput_end = 0;
}

/* For one that `directory` names. */
static void put_named(struct copier *copier, const struct copy *copy)
{
	copy_writer_put_inode(&copier->writer, copy->ino, &copy->inode);
	copy_writer_put_link(&copier->writer, copy->ino, copier->directory.ino, copy->cookie);
}

/* `unfinished` is the inode whose keys the batch ends among, or NULL. */
static void end_batch(struct copier *copier, const struct copy *unfinished)
{
	key_reader_release(&copier->inode_reader);
	key_reader_release(&copier->extent_reader);
	if (unfinished)
		put_named(copier, unfinished);
	put_directory(copier);
}

static int report_progress(const struct copier *copier)
{
	const struct tree_copy *request = copier->request;
	int r = request->progress ? request->progress(request->context, copier->inodes, 0) : 0;

	return MIN(r, 0);
}

/* For a full batch. `unfinished` is as for end_batch(). */
static int start_flush(struct copier *copier, const struct copy *unfinished)
{
	end_batch(copier, unfinished);
	return copy_writer_start_flush(&copier->writer) ?: report_progress(copier);
}

/* Afterwards the copy so far can be read back. */
static int flush(struct copier *copier)
{
	end_batch(copier, NULL);
	return copy_writer_flush(&copier->writer) ?: report_progress(copier);
}

/*
 * Returns 1 if the batch is full, with `resume` set to the next key; or 0 or -errno. As with the
 * extents, no iterator outlasts a batch, since it would hold back reclamation.
 */
static int copy_some_xattrs(struct copier *copier, struct copy *copy, struct xattr_key *resume)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	struct key_fields key;
	int r = fs_view_scan(copier->request->view, copy->original, KEY_XATTR, NULL, NULL, &iter);

	if (r < 0)
		return r;

	for (r = lsm_iter_seek(iter, resume->bytes, resume->size);
	     (r = scan_parse(r, iter, &key)) > 0; r = lsm_iter_next(iter)) {
		if (copy_writer_is_full(&copier->writer)) {
			*resume = key_of_xattr(copy->original, key.name);
			break;
		}
		copy_writer_put_xattr(&copier->writer, copy->ino, key.name, lsm_iter_value(iter));
		copy->inode.xattr_names_size += (uint32_t)key.name.size + 1;
		copy->inode.flags |= inode_flag_of_xattr(key.name);
	}
	return r;
}

static int copy_xattrs(struct copier *copier, struct copy *copy, const struct inode *original)
{
	struct xattr_key resume = { 0 };
	int r;

	while ((r = copy_some_xattrs(copier, copy, &resume)) > 0 &&
	       (r = start_flush(copier, copy)) == 0)
		continue;

	/* A copy that quietly lacked an ACL might allow what the original forbids. */
	return r == 0 && copy->inode.xattr_names_size != original->xattr_names_size ? -EIO : r;
}

static void share_extent(struct copier *copier, struct copy *copy, uint64_t end,
			 const struct lsm_value *value)
{
	copy_writer_put_extent(&copier->writer, copy->ino, end, value);
	copier->writer.added.data_bytes += value->size;
	copy->inode.data_bytes += value->size;
	copy->inode.data_end = end;
	copy->inode.extent_bound++;
}

/* Returns 1 if the batch is full, or 0 or -errno. */
static int share_some_extents(struct copier *copier, struct copy *copy,
			      const struct inode *original)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	struct extent extent;
	int r;

	extent_scan_begin(&scan, copier->request->view, copy->original, original,
			  copy->inode.data_end, FS_SIZE_MAX);
	while ((r = extent_scan_next(&scan, &extent)) > 0 && !copy_writer_is_full(&copier->writer))
		share_extent(copier, copy, extent.end, extent.value);
	return r;
}

/* Most files are one extent. Returns whether this one was, and leaves any trouble to the scan. */
static bool share_only_extent(struct copier *copier, struct copy *copy,
			      const struct inode *original)
{
	uint64_t end = original->data_end;
	const struct lsm_value *value;

	if (end == 0 || original->extent_bound != 1 || copy_writer_is_full(&copier->writer) ||
	    key_reader_find(&copier->extent_reader, key_of_extent(copy->original, end), &value) <=
		    0 ||
	    value->size != end)
		return false;

	share_extent(copier, copy, end, value);
	return true;
}

/* Puts the keys of a copy that has been entered. */
static int fill(struct copier *copier, struct copy *copy, const struct inode *original)
{
	int r = original->xattr_names_size > 0 ? copy_xattrs(copier, copy, original) : 0;

	if (r == 0 && !share_only_extent(copier, copy, original))
		while (r == 0 && (r = share_some_extents(copier, copy, original)) > 0)
			r = start_flush(copier, copy);
	if (r == 0)
		put_named(copier, copy);
	return r;
}

/* It flushes first, so as to find the bucket as it is. */
static int enter_beside_others(struct copier *copier, struct slice name, struct copy *copy)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	uint32_t hash = dir_bucket_hash(copier->writer.fs->superblock.name_secret, name);
	uint64_t directory = copier->directory.ino;
	struct dir_bucket bucket;
	int slot, r = flush(copier);

	if (r == 0)
		r = copy_writer_get_bucket(&copier->writer, directory, hash, &value, &bucket);
	if (r != 0 || dir_bucket_find(&bucket, name) >= 0)
		return r ?: -EIO;

	slot = dir_bucket_free_slot(&bucket);
	if (slot < 0)
		return -ENOSPC;

	bucket.slots[slot] = (struct dir_entry){ copy->ino, copy->inode.mode & S_IFMT, name };
	copy_writer_put_bucket(&copier->writer, directory, hash, &bucket);
	copy->cookie = cookie_of(hash, (unsigned)slot);
	return 0;
}

/* Gives `copy` the entry's name, and its cookie. */
static int enter(struct copier *copier, struct entry *entry, struct copy *copy)
{
	struct inode *directory = &copier->directory.inode;
	size_t at = (size_t)(entry - copier->chunk);
	int r = 0;

	if (entry->hash == 0) {
		r = enter_beside_others(copier, name_of(copier, entry), copy);
	} else {
		entry->copy = copy->ino;
		entry->type = copy->inode.mode & S_IFMT;
		copy->cookie = cookie_of(entry->hash, 0);
		copier->unput_start = MIN(copier->unput_start, at);
		copier->unput_end = MAX(copier->unput_end, at + 1);
	}
	directory->entries++;
	directory->links += S_ISDIR(copy->inode.mode) && directory->links > 0;
	return r;
}

static int link_again(struct copier *copier, struct entry *entry, struct lookup_count *linked)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct copy copy = { .ino = linked->count };
	int r = flush(copier)
			?: copy_writer_get_inode(&copier->writer, copy.ino, &value, &copy.inode);

	if (r == 0)
		r = enter(copier, entry, &copy);
	if (r != 0)
		return r;

	copy.inode.links++;
	put_named(copier, &copy);
	if (--linked->writers == 0)
		lookup_counts_remove(&copier->linked, linked);
	return 0;
}

static int push_pending(struct copier *copier, const struct copy *directory)
{
	int r = ARRAY_RESERVE(copier->pending, copier->pending_capacity, copier->pending_count + 1);

	if (r == 0)
		copier->pending[copier->pending_count++] = *directory;
	return r;
}

/* Notes that there is more to come: a directory's entries, or a file's other names. */
static int remember(struct copier *copier, const struct copy *copy, const struct inode *original)
{
	struct lookup_count *linked;

	if (S_ISDIR(original->mode))
		return original->entries > 0 ? push_pending(copier, copy) : 0;
	if (original->links <= 1)
		return 0;

	linked = lookup_counts_add(&copier->linked, copy->original);
	if (!linked)
		return -ENOMEM;

	linked->count = copy->ino & LOOKUP_COUNT_MAX;
	linked->writers = MIN(original->links - 1, LOOKUP_WRITERS_MAX) & LOOKUP_WRITERS_MAX;
	return 0;
}

/* A copy that has got this far may be of all there is, and each longer lease costs a sync. */
static int take_number(struct copier *copier, uint64_t *ret)
{
	struct fs *fs = copier->writer.fs;

	if (copier->inodes == LEASE_STEP_MIN)
		ino_allocator_expect(&fs->ino_allocator, fs->inodes);
	return ino_allocator_take(&fs->ino_allocator, &fs->live, ret);
}

static int copy_inode(struct copier *copier, struct entry *entry, uint64_t ino,
		      const struct inode *original)
{
	struct copy copy = { entry->ino, ino, *original, .next_hash = 1 };
	struct inode *inode = &copy.inode;
	int r;

	inode->data_end = inode->data_bytes = inode->extent_bound = inode->entries = 0;
	inode->xattr_names_size = 0;
	inode->flags &= ~(uint32_t)DROPPED_FLAGS;
	inode->links = S_ISDIR(inode->mode) ? 2 : 1;
	inode->parent = S_ISDIR(inode->mode) ? copier->directory.ino : 0;
	inode->ctime = inode->birth_time = copier->now;
	r = enter(copier, entry, &copy);
	if (r < 0)
		return r;

	copier->writer.added.inodes++;
	copier->inodes++;
	return fill(copier, &copy, original) ?: remember(copier, &copy, original);
}

/* Returns 1, 0 or -errno. A link's target goes to `target`, since it must outlast a flush. */
static int read_inode(struct copier *copier, uint64_t ino, char target[FS_SYMLINK_MAX],
		      struct inode *ret)
{
	const struct lsm_value *value;
	int r = key_reader_find(&copier->inode_reader, key_of_kind(ino, KEY_INODE), &value);

	if (r <= 0)
		return r;
	if (!value->data || inode_decode(slice_of_value(value), ret) < 0)
		return -EIO;

	slice_copy_to(ret->target, target);
	ret->target.data = (const uint8_t *)target;
	return 1;
}

static int copy_entry(struct copier *copier, struct entry *entry)
{
	struct lookup_count *linked = lookup_counts_find(&copier->linked, entry->ino);
	char target[FS_SYMLINK_MAX];
	struct inode original;
	uint64_t ino;
	int r;

	if (linked)
		return link_again(copier, entry, linked);

	r = read_inode(copier, entry->ino, target, &original);
	if (r <= 0)
		return r ?: -EIO;

	/* A directory is entered only from its one parent, so damage cannot lead round a cycle. */
	if (S_ISDIR(original.mode) && (original.parent != copier->directory.original ||
				       entry->ino == copier->request->source))
		return -EIO;
	return take_number(copier, &ino) ?: copy_inode(copier, entry, ino, &original);
}

static int chunk_append(struct copier *copier, uint64_t ino, uint32_t hash, struct slice name)
{
	if (ARRAY_RESERVE(copier->chunk, copier->chunk_capacity, copier->chunk_count + 1) < 0)
		return -ENOMEM;

	copier->chunk[copier->chunk_count++] = (struct entry){
		ino,
		hash,
		.name_start = (uint32_t)copier->names.size,
		.name_size = (uint32_t)name.size,
	};
	buffer_append(&copier->names, name);
	return buffer_status(&copier->names);
}

static int chunk_add(struct copier *copier, uint32_t hash, struct slice value)
{
	size_t first = copier->chunk_count;
	struct dir_bucket bucket;
	int r = engine_result(dir_bucket_decode(value, &bucket));

	for (unsigned slot = 0; slot < DIR_BUCKET_SLOTS && r == 0; slot++)
		if (bucket.slots[slot].ino != 0)
			r = chunk_append(copier, bucket.slots[slot].ino, 0,
					 bucket.slots[slot].name);
	if (copier->keeps_hashes && copier->chunk_count == first + 1)
		copier->chunk[first].hash = hash;
	return r;
}

static int chunk_read(struct copier *copier)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	struct copy *directory = &copier->directory;
	struct fs_key lower = key_of_dir_bucket(directory->original, directory->next_hash);
	struct key_fields key;
	int r = fs_view_scan(copier->request->view, directory->original, KEY_DIR_BUCKET, &lower,
			     NULL, &iter);

	if (r < 0)
		return r;

	copier->chunk_count = 0;
	buffer_clear(&copier->names);
	for (r = lsm_iter_first(iter);
	     (r = scan_parse(r, iter, &key)) > 0 && copier->chunk_count < CHUNK_ENTRIES_MAX;
	     r = lsm_iter_next(iter)) {
		r = engine_result(lsm_iter_load(iter))
			    ?: chunk_add(copier, key.hash, slice_of_value(lsm_iter_value(iter)));
		if (r < 0)
			return r;
	}
	directory->next_hash = r > 0 ? key.hash : 0;
	return MIN(r, 0);
}

static int compare_entries(const void *left, const void *right)
{
	uint64_t a = (*(struct entry *const *)left)->ino, b = (*(struct entry *const *)right)->ino;

	return (a > b) - (a < b);
}

static int chunk_sort(struct copier *copier)
{
	if (ARRAY_RESERVE(copier->by_ino, copier->by_ino_capacity, copier->chunk_count + 1) < 0)
		return -ENOMEM;

	for (size_t i = 0; i < copier->chunk_count; i++)
		copier->by_ino[i] = &copier->chunk[i];
	qsort((void *)copier->by_ino, copier->chunk_count, sizeof(struct entry *), compare_entries);
	return 0;
}

/* So that they are popped in the order in which they were pushed. */
static void reverse_pending(struct copier *copier, size_t first)
{
	for (size_t end = copier->pending_count; first + 1 < end; first++, end--) {
		struct copy swapped = copier->pending[first];

		copier->pending[first] = copier->pending[end - 1];
		copier->pending[end - 1] = swapped;
	}
}

/* Copies a chunk of the directory on top of the stack. */
static int copy_chunk(struct copier *copier)
{
	size_t at = copier->pending_count - 1;
	int r;

	copier->directory = copier->pending[at];
	r = chunk_read(copier) ?: chunk_sort(copier);
	if (r < 0)
		return r;

	if (copier->directory.next_hash == 0)
		copier->pending_count--;
	for (size_t i = 0; i < copier->chunk_count && r == 0; i++) {
		r = copy_entry(copier, copier->by_ino[i]);
		if (r == 0 && copy_writer_is_full(&copier->writer))
			r = start_flush(copier, NULL);
	}

	put_directory(copier);
	if (copier->directory.next_hash != 0)
		copier->pending[at++] = copier->directory;
	reverse_pending(copier, at);
	return r;
}

/* Adds a copy to those that the writer makes. The hold keeps it from being reaped meanwhile. */
static int stage(struct copier *copier, struct staged_tree *staged, uint64_t offset, uint64_t top)
{
	struct copy_writer *writer = &copier->writer;
	uint64_t staging = copier->directory.ino + offset;
	int r = staged ? inode_cache_hold(writer->fs->inode_cache, staging) : 0;

	if (!staged || r < 0)
		return r;

	inode_cache_holds_orphan(writer->fs->inode_cache, staging);
	*staged = (struct staged_tree){ writer->fs, staging, top + offset };
	return copy_writer_add_copy(writer, offset);
}

/* The staging directory is whole in the first batch, so the inode cache may read it at any time. */
static int copy_top(struct copier *copier, const struct inode *original)
{
	const struct slice name = slice_of_string(NAME_IN_STAGING);
	const struct tree_copy *request = copier->request;
	uint32_t hash = dir_bucket_hash(copier->writer.fs->superblock.name_secret, name);
	struct copy *staging = &copier->directory;
	uint64_t top;
	int r = take_number(copier, &staging->ino) ?: take_number(copier, &top);

	r = r ?: stage(copier, request->visible, 0, top);
	r = r ?: stage(copier, request->hidden, INO_HIDDEN, top);
	r = r ?: chunk_append(copier, request->source, hash, name);
	if (r != 0)
		return r;

	staging->inode =
		(struct inode){ .mode = S_IFDIR, .flags = INODE_LINKABLE, .parent = FS_ROOT_INO };
	copier->writer.added.inodes++;
	copy_writer_put_orphan(&copier->writer, staging->ino);
	r = copy_inode(copier, copier->chunk, top, original);
	put_directory(copier);
	return r;
}

int tree_copy(struct fs *fs, const struct tree_copy *request)
{
	CLEANUP(copier_release)
	struct copier copier = {
		.request = request,
		.inode_reader.view = request->view,
		.extent_reader = { request->view, .reads_once = true },
		.now = fs_now(fs),
		.keeps_hashes = view_shares_secret(fs, request->view),
	};
	char target[FS_SYMLINK_MAX];
	struct inode original;
	int r;

	copy_writer_init(&copier.writer, fs);
	r = fs->options.lsm.read_only ? -EROFS
				      : read_inode(&copier, request->source, target, &original);
	if (r <= 0)
		return r ?: -ESTALE;

	r = copy_top(&copier, &original);
	while (r == 0 && copier.pending_count > 0)
		r = copy_chunk(&copier);
	return r ?: flush(&copier);
}

int staged_tree_take(struct txn *txn, const struct staged_tree *staged, struct txn_inode **ret)
{
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct txn_inode *staging;
	int r = txn_lock_any(txn, staged->staging, &staging) ?: txn_lock_any(txn, staged->top, ret);

	if (r == 0)
		r = dirent_find(&location, txn->fs, txn->view, staged->staging, NAME_IN_STAGING);
	if (r != 0)
		return entry_result(r);
	return location.slot < 0 ? -EIO : directory_set(txn, staging, &location, NULL);
}

void staged_tree_release(struct staged_tree *staged)
{
	if (staged->fs)
		fs_forget(TAKE(staged->fs), staged->staging, 1);
}
