/* A file's extents against each other and against its inode. */
#include "base/codec.h"
#include "check/passes.h"

/* The extents as they are once trimmed. */
struct layout {
	uint64_t end, bytes, count;
	uint64_t untrimmed_bytes;
	bool has_loss_marks;
};

static bool size_is_valid(const struct cursor *data)
{
	return lsm_iter_value(data->iter)->size <= MIN(data->fields.end, EXTENT_SIZE_MAX);
}

/* Keeps [start, end) of the cursor's extent, which may be nothing. */
static void trim(struct cursor *data, uint64_t start, uint64_t end)
{
	const struct lsm_value *value = lsm_iter_value(data->iter);
	struct fs_key key = key_of_extent(data->fields.ino, end);
	struct checker *check = data->check;

	checker_delete(check, key_of_extent(data->fields.ino, data->fields.end));
	if (start < end && value->size == 0)
		checker_put_empty(check, key);
	else if (start < end)
		lsm_batch_put_part(check->batch, key.tree, key.bytes, key.size, value,
				   start - (data->fields.end - value->size), end - start);
	checker_commit(check);
}

static void take_extent(struct checker *check, struct walked_inode *walked, struct cursor *data,
			struct layout *layout)
{
	uint64_t ino = walked->ino, size = lsm_iter_value(data->iter)->size;
	uint64_t end = data->fields.end, start = size > 0 ? end - size : layout->end;
	uint64_t limit = walked->is_new ? FS_SIZE_MAX : walked->inode.size;
	bool trims = false;

	if (!size_is_valid(data)) {
		if (flaw(check, FLAW_BAD_EXTENT, about_inode(ino),
			 "the extent that ends at %" PRIu64 " cannot hold %" PRIu64 " bytes", end,
			 size))
			cursor_delete(data);
		return;
	}

	if (start < layout->end) {
		trims |= flaw(check, FLAW_EXTENT_OVERLAP, about_bytes(ino, start, layout->end),
			      "two extents overlap");
		start = layout->end;
	}
	if (end > limit) {
		trims |=
			flaw(check, FLAW_EXTENT_PAST_SIZE, about_bytes(ino, MAX(start, limit), end),
			     "an extent passes the size, %" PRIu64, limit);
		end = limit;
	}
	if (trims)
		trim(data, start, end);

	layout->untrimmed_bytes += size;
	if (start >= end)
		return;

	if (size == 0)
		note(check, "data-lost", about_bytes(ino, start, end),
		     "lost: reads as an error until it is overwritten or cut off");
	layout->has_loss_marks |= size == 0;
	layout->bytes += size > 0 ? end - start : 0;
	layout->end = end;
	layout->count++;
}

/* As lost_ranges_next(), over what this walk and the one before a revert could not read. */
static bool next_lost(const struct checker *check, uint64_t ino, uint64_t offset,
		      struct lost_ends *ret)
{
	struct lost_ends earlier;
	bool found = lost_ranges_next(&check->survey.lost[TREE_DATA], ino, offset, ret);

	if (!lost_ranges_next(&check->unreadable[TREE_DATA], ino, offset, &earlier))
		return found;
	if (!found || earlier.first < ret->first)
		*ret = earlier;
	return true;
}

static bool may_have_lost(const struct checker *check, uint64_t ino, uint64_t start, uint64_t end)
{
	struct lost_ends ends;

	return next_lost(check, ino, start, &ends) && ends.first <= end;
}

/* A loss mark reaches back to the key before it, so a hole is kept out by one stored zero. */
static void mark_lost(struct checker *check, struct subject gap, bool follows_hole,
		      struct layout *layout)
{
	uint64_t end = gap.offset + gap.size;

	if (flaw(check, FLAW_DATA_MISSING, gap, "data is missing")) {
		if (follows_hole) {
			encode_u8(checker_record(check), 0);
			checker_put_record(check, key_of_extent(gap.ino, gap.offset));
			layout->bytes++;
			layout->count++;
		}
		checker_put_empty(check, key_of_extent(gap.ino, end));
		checker_commit(check);
	}
	layout->has_loss_marks = true;
	layout->end = MAX(layout->end, end);
	layout->count++;
}

/* With `only_lost`, what no unreadable key can have filled is a hole. */
static void take_gap(struct checker *check, struct subject gap, bool only_lost,
		     struct layout *layout)
{
	uint64_t position = gap.offset, end = gap.offset + gap.size;
	struct lost_ends ends;

	if (!only_lost) {
		mark_lost(check, gap, false, layout);
		return;
	}

	while (position < end && next_lost(check, gap.ino, position, &ends) && ends.first <= end) {
		uint64_t start = MAX(position, minus_or_zero(ends.first, EXTENT_SIZE_MAX));
		uint64_t stop = MIN(ends.last, end);

		mark_lost(check, about_bytes(gap.ino, start, stop), start > position, layout);
		position = stop;
	}
}

/* A gap that may have held data must never come to read as zeros. */
static void check_gaps(struct checker *check, const struct walked_inode *walked,
		       struct layout *layout)
{
	CLEANUP(cursor_close) struct cursor data = { 0 };
	const struct inode *inode = &walked->inode;
	uint64_t ino = walked->ino, position = 0;
	uint64_t limit = walked->is_new ? layout->end : MIN(inode->data_end, inode->size);
	bool dense = !walked->is_new && inode->data_bytes == inode->data_end;
	/* Loss marks are not counted, so one that is itself lost leaves no shortfall. */
	bool lacks_marks =
		(inode->flags & INODE_HAS_LOST_DATA) && may_have_lost(check, ino, 0, limit);
	bool only_lost;

	if (!walked->is_new && !lacks_marks && inode->data_bytes <= layout->untrimmed_bytes &&
	    (!dense || (layout->bytes == limit && layout->end == limit)))
		return;

	only_lost = walked->is_new || (!dense && may_have_lost(check, ino, 0, limit));
	cursor_open_kind(&data, check, ino, KEY_EXTENT);
	while (position < limit && cursor_next(&data)) {
		uint64_t size = lsm_iter_value(data.iter)->size, start;

		if (!data.parsed || !size_is_valid(&data))
			continue;

		start = MIN(data.fields.end - size, limit);
		if (size > 0 && start > position)
			take_gap(check, about_bytes(ino, position, start), only_lost, layout);
		position = data.fields.end;
	}
	if (position < limit)
		take_gap(check, about_bytes(ino, position, limit), only_lost, layout);
}

static void check_summary(struct checker *check, struct walked_inode *walked,
			  const struct layout *layout)
{
	struct inode *inode = &walked->inode;
	uint32_t flag = layout->has_loss_marks ? INODE_HAS_LOST_DATA : 0;

	if (walked->is_new) {
		inode->size = layout->end;
	} else if (inode->data_bytes != layout->bytes) {
		if (!flaw(check, FLAW_BLOCK_COUNT, about_inode(walked->ino),
			  "it counts %" PRIu64 " bytes of data but has %" PRIu64, inode->data_bytes,
			  layout->bytes))
			return;
	} else if ((inode->data_end >= layout->end && inode->data_end <= inode->size &&
		    inode->extent_bound >= layout->count && (inode->flags & flag) == flag) ||
		   !flaw(check, FLAW_BLOCK_COUNT, about_inode(walked->ino),
			 "the inode's summary does not fit its %" PRIu64
			 " extents, which end at %" PRIu64,
			 layout->count, layout->end)) {
		return;
	}

	inode->data_bytes = layout->bytes;
	inode->data_end = layout->end;
	inode->extent_bound = layout->count;
	inode->flags = (inode->flags & ~(uint32_t)INODE_HAS_LOST_DATA) | flag;
	walked->dirty |= !walked->is_new;
}

bool check_extents(struct checker *check, struct walked_inode *walked, struct cursor *data,
		   bool has_key)
{
	bool has_extents = has_key && data->fields.ino == walked->ino;
	struct layout layout = { 0 };
	bool is_file;

	if (has_extents && !walked->present && walked->ino != FS_ROOT_INO)
		walked_inode_recreate(check, walked, S_IFREG);
	is_file = walked->present && S_ISREG(walked->inode.mode);

	for (; has_key && data->fields.ino == walked->ino; has_key = walk_next(data))
		if (is_file)
			take_extent(check, walked, data, &layout);

	if (is_file) {
		check_gaps(check, walked, &layout);
		check_summary(check, walked, &layout);
	} else if (has_extents) {
		walked_inode_disown(check, walked, KEY_EXTENT);
	}
	return has_key;
}
