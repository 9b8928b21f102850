#include "extent/scan.h"

#include "base/codec.h"

void extent_scan_begin(struct extent_scan *scan, const struct fs_view *view, uint64_t ino,
		       const struct inode *inode, uint64_t start, uint64_t end)
{
	*scan = (struct extent_scan){
		.view = view,
		.ino = ino,
		.position = start,
		.end = MIN(end, inode->data_end),
		.data_end = inode->data_end,
		.dense = inode_is_dense(inode),
		.single = inode_is_dense(inode) && inode->extent_bound == 1,
		.has_loss_marks = inode->flags & INODE_HAS_LOST_DATA,
	};
}

void extent_scan_end(struct extent_scan *scan)
{
	if (scan->iter)
		lsm_iter_free(TAKE(scan->iter));
	lsm_value_release(&scan->only);
}

void extent_scan_skip(struct extent_scan *scan, uint64_t position)
{
	if (position <= scan->position)
		return;

	scan->position = position;
	scan->continues = false;
}

/* Most files are one extent whose key is known, and a point lookup beats an iterator. */
static int find_only(struct extent_scan *scan, struct extent *ret)
{
	int r = fs_view_find(scan->view, key_of_extent(scan->ino, scan->data_end), &scan->only);

	if (r < 0)
		return r;
	if (r == 0 || scan->only.size != scan->data_end)
		return -EIO;

	scan->position = scan->data_end;
	*ret = (struct extent){ .end = scan->data_end, .value = &scan->only };
	return 1;
}

/* The offset in a key that bounds damage, rounded down; `outside` if it is not this file's. */
static uint64_t offset_in_bound(const struct extent_scan *scan, struct slice key, uint64_t outside)
{
	uint8_t padded[KEY_PREFIX_SIZE + sizeof(uint64_t)] = { 0 };

	slice_copy_to(slice_of(key.data, MIN(key.size, sizeof(padded))), padded);
	return load_be64(padded) == scan->ino ? load_be64(padded + KEY_PREFIX_SIZE) : outside;
}

static void note_damage(struct extent_scan *scan)
{
	struct lsm_damage damage = lsm_iter_damage(scan->iter);
	uint64_t first = offset_in_bound(scan, slice_of(damage.start, damage.start_size), 0);
	uint64_t last = offset_in_bound(scan, slice_of(damage.end, damage.end_size), UINT64_MAX);

	/* The end is exclusive, which matters when it is itself an extent's key. */
	if (damage.end_size == key_of_extent(0, 0).size && last > 0)
		last--;

	if (scan->lost_last > scan->position)
		first = MIN(first, scan->lost_first);
	scan->lost_first = first;
	scan->lost_last = MAX(last, scan->lost_last);
}

/* Moves to the next readable key. */
static int step(struct extent_scan *scan)
{
	struct fs_key lower = key_of_extent(scan->ino, scan->position + 1);
	int r;

	if (!scan->iter) {
		/* No extent that matters ends later, so tombstones out there are never walked. */
		uint64_t reach = scan->has_loss_marks ? FS_SIZE_MAX : EXTENT_SIZE_MAX;
		uint64_t last = MIN(scan->end - 1 + reach, scan->data_end);
		struct fs_key upper = key_of_extent(scan->ino, last + 1);

		r = fs_view_scan(scan->view, scan->ino, KEY_EXTENT, &lower, &upper, &scan->iter);
		if (r < 0)
			return r;
	}

	r = scan->continues ? lsm_iter_next(scan->iter)
			    : lsm_iter_seek(scan->iter, lower.bytes, lower.size);
	for (; r == -EUCLEAN; r = lsm_iter_next(scan->iter))
		note_damage(scan);
	return engine_result(r);
}

static int parse_extent(const struct extent_scan *scan, struct extent *ret)
{
	const struct lsm_value *value = lsm_iter_value(scan->iter);
	struct key_fields fields;
	struct slice key;

	key.data = lsm_iter_key(scan->iter, &key.size);
	if (key_parse(TREE_DATA, key, &fields) < 0 ||
	    value->size > MIN(fields.end, EXTENT_SIZE_MAX))
		return -EIO;
	if (value->size == 0) {
		*ret = (struct extent){ scan->position, fields.end, value };
		return scan->takes_loss_marks ? 1 : -EIO;
	}

	*ret = (struct extent){ fields.end - value->size, fields.end, value };
	return scan->continues && ret->start < scan->position ? -EIO : 1;
}

/* Extents do not overlap, so one that was lost from a gap ends within that gap. */
static bool gap_is_hole(const struct extent_scan *scan, uint64_t gap_end)
{
	return !scan->dense && (scan->lost_last <= scan->position || scan->lost_first > gap_end);
}

int extent_scan_next(struct extent_scan *scan, struct extent *ret)
{
	struct extent found = { .start = UINT64_MAX, .end = UINT64_MAX };
	int r;

	if (scan->position >= scan->end)
		return 0;
	if (scan->single)
		return find_only(scan, ret);

	r = step(scan);
	if (r > 0)
		r = parse_extent(scan, &found);
	if (r < 0)
		return r;
	if (found.start > scan->position && !gap_is_hole(scan, found.start))
		return -EIO;

	scan->position = found.end;
	scan->continues = true;
	if (found.start >= scan->end)
		return 0;

	*ret = found;
	return 1;
}

int extents_gather(const struct fs_view *view, uint64_t ino, const struct inode *inode,
		   uint64_t offset, size_t size, uint8_t *buffer, struct lsm_gather *gather)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	uint64_t done = offset, end = offset + size;
	struct extent extent;
	int r;

	extent_scan_begin(&scan, view, ino, inode, offset, end);
	while ((r = extent_scan_next(&scan, &extent)) > 0) {
		uint64_t from = MAX(extent.start, offset), to = MIN(extent.end, end);

		memset(buffer + (done - offset), 0, from - done);
		r = lsm_gather_add(gather, extent.value, from - extent.start, to - from,
				   buffer + (from - offset));
		if (r < 0)
			return engine_result(r);
		done = to;
	}
	if (r < 0)
		return r;

	memset(buffer + (done - offset), 0, end - done);
	return 0;
}
