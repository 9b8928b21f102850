#include "extent/edit.h"

#include "lsm_share.h"

#include <assert.h>

/* More extents than this go by one range delete, which every later read must consult. */
#define POINT_DELETES_MAX 32

static void put_part(struct txn *txn, uint64_t ino, uint64_t end, const struct lsm_value *value,
		     size_t skip, size_t size)
{
	struct fs_key key = key_of_extent(ino, end);

	txn->pins_tables = true;
	lsm_batch_put_part(txn_batch(txn), key.tree, key.bytes, key.size, value, skip, size);
}

/* Deletes the extents that end in (start, end]. */
static void delete_between(struct txn *txn, uint64_t ino, uint64_t start, uint64_t end)
{
	txn_delete_range(txn, key_of_extent(ino, start + 1), key_of_extent(ino, end + 1));
}

static void account_added(struct txn_inode *file, uint64_t end, size_t size)
{
	file->inode.data_end = MAX(file->inode.data_end, end);
	file->inode.data_bytes += size;
	file->inode.extent_bound++;
	file->run = (struct append_run){ 0 };
	file->dirty = true;
}

static void account_removed(struct txn_inode *file, uint64_t bytes, uint64_t extents)
{
	struct inode *inode = &file->inode;

	inode->data_bytes -= MIN(bytes, inode->data_bytes);
	inode->extent_bound -= MIN(extents, inode->extent_bound);
	if (inode->data_bytes == 0 && !(inode->flags & INODE_HAS_LOST_DATA))
		inode->data_end = inode->extent_bound = 0;
	file->run = (struct append_run){ 0 };
	file->dirty = true;
}

/* Without holes, each extent's size gives the key of the one before. Returns whether it worked. */
static bool delete_backwards(struct txn *txn, const struct txn_inode *file)
{
	uint64_t end = file->inode.data_end;

	for (uint64_t left = file->inode.extent_bound; end > 0; left--) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
		struct fs_key key = key_of_extent(file->ino, end);

		txn_delete(txn, key);
		if (left <= 1)
			break;
		if (fs_view_find(txn->view, key, &value) <= 0 || value.size > end)
			return false;
		end -= value.size;
	}
	return true;
}

/* Returns whether it worked. */
static bool delete_forwards(struct txn *txn, const struct txn_inode *file)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	struct extent extent;
	int r;

	extent_scan_begin(&scan, txn->view, file->ino, &file->inode, 0, FS_SIZE_MAX);
	while ((r = extent_scan_next(&scan, &extent)) > 0)
		txn_delete(txn, key_of_extent(file->ino, extent.end));
	return r == 0;
}

void extents_delete_all(struct txn *txn, struct txn_inode *file)
{
	const struct inode *inode = &file->inode;
	bool done = false;

	if (inode->data_end == 0)
		return;

	if (inode->extent_bound <= POINT_DELETES_MAX)
		done = inode_is_dense(inode) ? delete_backwards(txn, file)
					     : delete_forwards(txn, file);
	if (!done)
		delete_between(txn, file->ino, 0, inode->data_end);
	file->inode.flags &= ~(uint32_t)INODE_HAS_LOST_DATA;
	account_removed(file, inode->data_bytes, inode->extent_bound);
}

/* A range on its way to being a hole. */
struct clearing {
	uint64_t start, end;
	uint64_t bytes;
	uint64_t key_count; /* of extents met that end within the range */
	uint64_t keys[POINT_DELETES_MAX];
};

static void count_key(struct clearing *clearing, uint64_t end)
{
	if (clearing->key_count < POINT_DELETES_MAX)
		clearing->keys[clearing->key_count] = end;
	clearing->key_count++;
}

/* What is lost before the range stays lost, so it needs a mark of its own. */
static int cut_loss_mark(struct txn *txn, struct txn_inode *file, struct clearing *clearing,
			 const struct extent *mark)
{
	CLEANUP(lsm_value_release) struct lsm_value before = { 0 };
	struct fs_key key = key_of_extent(file->ino, clearing->start);
	int r;

	if (mark->end <= clearing->end)
		count_key(clearing, mark->end);
	if (mark->start != clearing->start || clearing->start == 0)
		return 0;

	r = fs_view_find(txn->view, key, &before);
	if (r == 0) {
		txn_put_empty(txn, key);
		file->inode.extent_bound++;
	}
	return r;
}

/* Keeps what lies outside the range. Neither part's key is one that the clearing deletes. */
static void cut(struct txn *txn, struct txn_inode *file, struct clearing *clearing,
		const struct extent *extent)
{
	uint64_t start = clearing->start, end = clearing->end;

	clearing->bytes += MIN(extent->end, end) - MAX(extent->start, start);
	if (extent->start < start) {
		put_part(txn, file->ino, start, extent->value, 0, start - extent->start);
		file->inode.extent_bound++;
	}
	if (extent->end > end) {
		put_part(txn, file->ino, extent->end, extent->value, end - extent->start,
			 extent->end - end);
		return;
	}

	count_key(clearing, extent->end);
}

static int cut_all(struct txn *txn, struct txn_inode *file, struct clearing *clearing)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	bool dense = inode_is_dense(&file->inode);
	bool to_the_end = clearing->end == file->inode.data_end;
	struct extent extent;
	int r;

	extent_scan_begin(&scan, txn->view, file->ino, &file->inode, clearing->start,
			  clearing->end);
	scan.takes_loss_marks = true;
	while ((r = extent_scan_next(&scan, &extent)) > 0) {
		if (extent.value->size > 0)
			cut(txn, file, clearing, &extent);
		else
			r = cut_loss_mark(txn, file, clearing, &extent);
		if (r < 0)
			return r;

		/* With no holes the count of bytes is known, and only the far edge matters. */
		if (dense && clearing->key_count > POINT_DELETES_MAX)
			extent_scan_skip(&scan, clearing->end - (to_the_end ? 0 : 1));
	}
	if (dense)
		clearing->bytes = clearing->end - clearing->start;
	return r;
}

/* With `overwritten`, the caller is about to put an extent that ends at `end`. */
static int clear(struct txn *txn, struct txn_inode *file, uint64_t start, uint64_t end,
		 bool overwritten)
{
	uint64_t data_end = file->inode.data_end;
	struct clearing clearing;
	int r;

	if (start >= data_end)
		return 0;
	if (start == 0 && end >= data_end) {
		extents_delete_all(txn, file);
		return 0;
	}

	clearing = (struct clearing){ .start = start, .end = MIN(end, data_end) };
	r = cut_all(txn, file, &clearing);
	if (r < 0)
		return r;

	if (clearing.key_count > POINT_DELETES_MAX) {
		delete_between(txn, file->ino, start, clearing.end);
	} else {
		for (size_t i = 0; i < clearing.key_count; i++)
			if (!overwritten || clearing.keys[i] != end)
				txn_delete(txn, key_of_extent(file->ino, clearing.keys[i]));
	}

	if (end >= data_end)
		file->inode.data_end = start;
	account_removed(file, clearing.bytes, clearing.key_count);
	return 0;
}

int extents_clear(struct txn *txn, struct txn_inode *file, uint64_t start, uint64_t end)
{
	return clear(txn, file, start, end, false);
}

void extents_fill(struct txn *txn, struct txn_inode *file, uint64_t offset, struct slice data)
{
	for (size_t done = 0; done < data.size; done += EXTENT_SIZE_MAX) {
		size_t size = MIN(data.size - done, EXTENT_SIZE_MAX);
		uint64_t end = offset + done + size;
		struct fs_key key = key_of_extent(file->ino, end);
		bool shareable = txn->fs->dedupe.enabled && size >= SHAREABLE_SIZE_MIN;

		(shareable ? lsm_batch_put_shareable : lsm_batch_put_borrowed)(
			txn_batch(txn), key.tree, key.bytes, key.size, data.data + done, size);
		account_added(file, end, size);
	}
}

int extents_write(struct txn *txn, struct txn_inode *file, uint64_t offset, struct slice data)
{
	int r = clear(txn, file, offset, offset + data.size, true);

	assert(data.size > 0);
	if (r >= 0)
		extents_fill(txn, file, offset, data);
	return r;
}

void extents_share(struct txn *txn, struct txn_inode *file, uint64_t offset,
		   const struct lsm_value *value, size_t skip, size_t size)
{
	put_part(txn, file->ino, offset + size, value, skip, size);
	account_added(file, offset + size, size);
}

bool extents_extend(struct txn *txn, struct txn_inode *file, uint64_t offset,
		    const struct lsm_value *value, size_t skip, size_t size)
{
	CLEANUP(lsm_value_release) struct lsm_value before = { 0 };
	struct fs_key key = key_of_extent(file->ino, offset);

	if (skip == 0 || offset == 0 || fs_view_find(txn->view, key, &before) <= 0 ||
	    before.size > MIN(skip, offset) ||
	    !lsm_values_share(&before, 0, value, skip - before.size, before.size))
		return false;

	txn_delete(txn, key);
	put_part(txn, file->ino, offset + size, value, skip - before.size, before.size + size);
	account_added(file, offset + size, size);
	file->inode.extent_bound--;
	return true;
}
