/* Makes a file's stale extents fit its readable ones, and a stale inode fit its extents. */
#include "check/revert.h"

struct extent_totals {
	uint64_t bytes, end, count;
};

static struct extent_totals sum_extents(struct checker *check, const struct lsm_snapshot *snapshot,
					uint64_t ino)
{
	CLEANUP(cursor_close) struct cursor data = { 0 };
	const struct lsm_snapshot *own = check->view.snapshot;
	struct extent_totals totals = { 0 };

	check->view.snapshot = snapshot;
	cursor_open_kind(&data, check, ino, KEY_EXTENT);
	check->view.snapshot = own;
	while (cursor_next(&data)) {
		if (!data.parsed)
			continue;
		totals.bytes += lsm_iter_value(data.iter)->size;
		totals.end = data.fields.end;
		totals.count++;
	}
	return totals;
}

/* If the file is known to be gone or to lack nothing, its stale extents are all dead. */
static void begin_file(struct revert *revert, uint64_t ino)
{
	struct inode inode;

	revert->ino = ino;
	revert->taken_end = 0;
	if (!checker_get_inode(revert->check, ino, &inode))
		revert->limit =
			revert_probe(revert, key_of_kind(ino, KEY_INODE)) < 0 ? FS_SIZE_MAX : 0;
	else if (sum_extents(revert->check, revert->sound, ino).bytes < inode.data_bytes)
		revert->limit = inode.data_end;
	else
		revert->limit = 0;
}

/* A gap that no lost key can have filled read as a hole, and stays one. */
static void take_part(struct revert *revert, const struct cursor *stale, uint64_t start,
		      uint64_t end)
{
	const struct lsm_value *value = lsm_iter_value(stale->iter);
	struct fs_key key = key_of_extent(revert->ino, end);
	struct checker *check = revert->check;

	if (start >= end ||
	    !lost_ranges_touch(&check->unreadable[TREE_DATA], revert->ino, start, end))
		return;

	lsm_batch_put_part(check->batch, key.tree, key.bytes, key.size, value,
			   start - (stale->fields.end - value->size), end - start);
	revert->taken_end = end;
	revert_note(revert, revert->ino);
}

/* Takes those of the bytes [start, end) that no readable extent or loss mark covers. */
static void take_uncovered(struct revert *revert, const struct cursor *stale, uint64_t start,
			   uint64_t end)
{
	CLEANUP(cursor_close) struct cursor sound = { 0 };
	struct fs_key first = key_of_extent(revert->ino, start + 1);
	struct fs_key next_file = key_of_kind(revert->ino + 1, KEY_EXTENT);

	cursor_open_between(&sound, revert->check, TREE_DATA, slice_of(first.bytes, first.size),
			    slice_of(next_file.bytes, next_file.size));
	while (start < end && cursor_next(&sound)) {
		uint64_t size = lsm_iter_value(sound.iter)->size;

		if (!sound.parsed)
			continue;
		if (size > 0)
			take_part(revert, stale, start,
				  MIN(end, minus_or_zero(sound.fields.end, size)));
		start = sound.fields.end;
	}
	take_part(revert, stale, start, end);
}

void revert_extent(struct revert *revert, struct cursor *stale)
{
	uint64_t size = lsm_iter_value(stale->iter)->size, end = stale->fields.end;

	if (revert->ino != stale->fields.ino)
		begin_file(revert, stale->fields.ino);

	/* A loss mark goes too: the walk that follows marks whatever is missing. */
	checker_delete(revert->check, key_of_extent(revert->ino, end));
	if (size <= end)
		take_uncovered(revert, stale, MAX(end - size, revert->taken_end),
			       MIN(end, revert->limit));
	if (revert->reported)
		checker_commit(revert->check);
	else
		lsm_batch_clear(revert->check->batch);
}

void revert_inode(struct revert *revert, struct cursor *stale)
{
	uint64_t ino = stale->fields.ino;
	struct checker *check = revert->check;
	struct extent_totals found;
	struct inode inode;
	struct slice value;

	if (!cursor_load(stale, &value) || inode_decode(value, &inode) < 0 || !S_ISREG(inode.mode))
		return;

	/* With no extent left, an empty file would pass for the real one. */
	found = sum_extents(check, revert->left, ino);
	if (found.count == 0 || (found.bytes == inode.data_bytes && found.end <= inode.data_end))
		return;

	if (!lost_ranges_touch(&check->unreadable[TREE_DATA], ino, 0, FS_SIZE_MAX)) {
		inode.size =
			inode.data_bytes == inode.size ? found.end : MAX(inode.size, found.end);
		inode.data_end = found.end;
		inode.data_bytes = found.bytes;
	} else if (found.end > inode.data_end) {
		/* All that was added counts as data, so that a gap is not taken for a hole. */
		inode.size = MAX(inode.size, found.end);
		inode.data_bytes += found.end - inode.data_end;
		inode.data_end = found.end;
	}
	inode.extent_bound = MAX(inode.extent_bound, found.count);
	checker_put_inode(check, ino, &inode);
	checker_commit(check);
}
