#include "check/lost.h"

#include "base/codec.h"
#include "check/flaw.h"

/* Bounds a batch: a key of the meta tree may have 64 KiB of value. */
#define KEYS_PER_BATCH 256

/* Readable keys cut what one bad block lost into many stretches. Those this close share a line. */
#define NEIGHBOUR_INODES_MAX 64

int lost_ranges_add(struct lost_ranges *lost, struct lsm_damage damage)
{
	struct slice start = slice_of(damage.start, damage.start_size);
	struct slice end = slice_of(damage.end, damage.end_size);
	struct lost_range *last = lost->count > 0 ? &lost->items[lost->count - 1] : NULL;
	int r;

	if (!last || slice_compare(start, buffer_slice(&last->end)) > 0) {
		r = ARRAY_RESERVE(lost->items, lost->capacity, lost->count + 1);
		if (r < 0)
			return r;

		last = &lost->items[lost->count++];
		*last = (struct lost_range){ 0 };
		buffer_append(&last->start, start);
	} else if (slice_compare(start, buffer_slice(&last->start)) < 0) {
		buffer_clear(&last->start);
		buffer_append(&last->start, start);
	}

	r = buffer_status(&last->start);
	if (r >= 0 && slice_compare(end, buffer_slice(&last->end)) > 0)
		r = buffer_assign(&last->end, end);
	return r;
}

void lost_ranges_release(struct lost_ranges *lost)
{
	for (size_t i = 0; i < lost->count; i++) {
		buffer_release(&lost->items[i].start);
		buffer_release(&lost->items[i].end);
	}
	free(lost->items);
	*lost = (struct lost_ranges){ 0 };
}

/* The least offset whose extent's key is not below `bound`; past any size if there is none. */
static uint64_t offset_at_bound(uint64_t ino, const struct buffer *bound)
{
	uint64_t low = 0, high = FS_SIZE_MAX + 1;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		struct fs_key key = key_of_extent(ino, middle);

		if (slice_compare(slice_of(key.bytes, key.size), buffer_slice(bound)) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool lost_ranges_next(const struct lost_ranges *lost, uint64_t ino, uint64_t offset,
		      struct lost_ends *ret)
{
	struct fs_key key = key_of_extent(ino, offset + 1);
	size_t low = 0, high = lost->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (slice_compare(buffer_slice(&lost->items[middle].end),
				  slice_of(key.bytes, key.size)) <= 0)
			low = middle + 1;
		else
			high = middle;
	}

	for (; low < lost->count; low++) {
		uint64_t first = offset_at_bound(ino, &lost->items[low].start);
		uint64_t end = offset_at_bound(ino, &lost->items[low].end);

		if (first > FS_SIZE_MAX)
			break;
		if (first < end) {
			*ret = (struct lost_ends){ MAX(first, offset + 1), end - 1 };
			return ret->first <= ret->last;
		}
	}
	return false;
}

bool lost_ranges_touch(const struct lost_ranges *lost, uint64_t ino, uint64_t start, uint64_t end)
{
	struct lost_ends ends;

	return lost_ranges_next(lost, ino, start, &ends) && ends.first <= end;
}

/* Where a batch that begins at `start` has to stop. */
static void find_stop(struct checker *check, unsigned tree, struct slice start, struct slice end,
		      struct buffer *ret)
{
	CLEANUP(cursor_close) struct cursor cursor = { 0 };
	unsigned count = 0;

	cursor_open_between(&cursor, check, tree, start, end);
	while (count <= KEYS_PER_BATCH && cursor_next(&cursor))
		count++;
	checker_found(check, buffer_assign(ret, count > KEYS_PER_BATCH ? cursor.key : end));
}

static void replace_by_readable(struct checker *check, unsigned tree, struct slice start,
				struct slice end)
{
	CLEANUP(cursor_close) struct cursor cursor = { 0 };

	lsm_batch_delete_range(check->batch, tree, start.data, start.size, end.data, end.size);
	cursor_open_between(&cursor, check, tree, start, end);
	while (cursor_next(&cursor)) {
		const struct lsm_value *value = lsm_iter_value(cursor.iter);

		lsm_batch_put_part(check->batch, tree, cursor.key.data, cursor.key.size, value, 0,
				   value->size);
	}
	checker_commit(check);
}

static void clear(struct checker *check, unsigned tree, const struct lost_range *range)
{
	CLEANUP(buffer_release) struct buffer start = { 0 };
	CLEANUP(buffer_release) struct buffer stop = { 0 };
	struct slice end = buffer_slice(&range->end);

	checker_found(check, buffer_assign(&start, buffer_slice(&range->start)));
	while (check->error == 0 && slice_compare(buffer_slice(&start), end) < 0) {
		find_stop(check, tree, buffer_slice(&start), end, &stop);
		replace_by_readable(check, tree, buffer_slice(&start), buffer_slice(&stop));
		checker_found(check, buffer_assign(&start, buffer_slice(&stop)));
	}
}

static uint64_t ino_of_bound(const struct buffer *bound)
{
	uint8_t padded[KEY_PREFIX_SIZE] = { 0 };

	slice_copy_to(slice_of(bound->data, MIN(bound->size, sizeof(padded))), padded);
	return MIN(load_be64(padded), FS_INO_LIMIT - 1);
}

static bool are_neighbours(const struct lost_range *before, const struct lost_range *after)
{
	return ino_of_bound(&after->start) <= ino_of_bound(&before->end) + NEIGHBOUR_INODES_MAX;
}

void report_lost_ranges(struct checker *check, unsigned tree, const struct lost_ranges *lost)
{
	for (size_t first = 0, end = 1; first < lost->count; first = end++) {
		while (end < lost->count &&
		       are_neighbours(&lost->items[end - 1], &lost->items[end]))
			end++;

		flaw(check, FLAW_LOST_KEYS, about_nothing(),
		     "%s%s of inodes %" PRIu64 " to %" PRIu64 " cannot be read",
		     end - first > 1 ? "some " : "",
		     tree == TREE_META ? "attributes and entries" : "extents",
		     ino_of_bound(&lost->items[first].start),
		     ino_of_bound(&lost->items[end - 1].end));
	}
}

void clear_lost_ranges(struct checker *check, unsigned tree)
{
	const struct lost_ranges *lost = &check->survey.lost[tree];

	for (size_t i = 0; i < lost->count; i++)
		clear(check, tree, &lost->items[i]);
}
