/*
 * Compares two moments. The keys that may differ are those written in between,
 * and those that the earlier moment has in a range that was deleted in between.
 */
#include "lsm_history.h"
#include "read/changes.h"
#include "read/read.h"

enum diff_state {
	DIFF_NEW,
	DIFF_WALKING,
	DIFF_FAILED
};

struct lsm_diff {
	struct version_set *versions;
	const struct lsm_snapshot *from, *to;
	struct lsm_snapshot *present; /* or NULL, if neither moment is that */
	struct read_state *read_state;
	enum diff_state state;

	struct changes changes;
	bool has_written;         /* `changes` is at a key */
	struct lsm_iter *removed; /* at a key of the earlier moment in range `range`, or NULL */
	size_t range;

	struct buffer key;
	struct lsm_value before, after;
};

void lsm_diff_free(struct lsm_diff *diff)
{
	if (!diff)
		return;

	lsm_value_release(&diff->before);
	lsm_value_release(&diff->after);
	buffer_release(&diff->key);
	lsm_iter_free(diff->removed);
	changes_release(&diff->changes);
	read_state_unrefp(&diff->read_state);
	lsm_snapshot_release(diff->present);
	free(diff);
}
DEFINE_CLEANUP(struct lsm_diff, lsm_diff_free)

int read_diff_new(struct version_set *versions, unsigned tree, const struct lsm_snapshot *from,
		  const struct lsm_snapshot *to, struct lsm_diff **ret)
{
	CLEANUP(lsm_diff_freep) struct lsm_diff *diff = NULL;
	int r;

	if (tree >= version_set_env(versions)->tree_count || (from && from->versions != versions) ||
	    (to && to->versions != versions))
		return -EINVAL;

	diff = calloc(1, sizeof(*diff));
	if (!diff)
		return -ENOMEM;

	r = from && to ? 0 : snapshot_new(versions, &diff->present);
	if (r < 0)
		return r;

	diff->versions = versions;
	diff->from = from ?: diff->present;
	diff->to = to ?: diff->present;
	diff->changes.read_state = diff->read_state = read_state_acquire(versions, NULL);
	diff->changes.tree = tree;
	diff->changes.after_seq = MIN(diff->from->seq, diff->to->seq);
	diff->changes.last_seq = MAX(diff->from->seq, diff->to->seq);

	r = changes_start(&diff->changes);
	if (r == 0)
		*ret = TAKE(diff);
	return r;
}

/* Looks in range `range` and those after it. */
static int seek_removed(struct lsm_diff *diff, struct slice key)
{
	struct lsm_iter_options options = {
		.snapshot = diff->from->seq < diff->to->seq ? diff->from : diff->to,
	};

	for (;; diff->range++) {
		const struct key_range *range;
		int r;

		lsm_iter_free(TAKE(diff->removed));
		if (diff->range == diff->changes.range_count)
			return 0;

		range = &diff->changes.ranges[diff->range];
		options.lower = range->start.data;
		options.lower_size = range->start.size;
		options.upper = range->end.data;
		options.upper_size = range->end.size;
		r = read_iter_new(diff->versions, diff->changes.tree, &options, &diff->removed);
		if (r == 0)
			r = lsm_iter_seek(diff->removed, key.data, key.size);
		if (r != 0)
			return r;
	}
}

static int next_removed(struct lsm_diff *diff)
{
	int r = lsm_iter_next(diff->removed);

	if (r != 0)
		return r;

	diff->range++;
	return seek_removed(diff, slice_of(NULL, 0));
}

/* Takes the lower of the two keys into `key`, and moves past it. */
static int take_candidate(struct lsm_diff *diff)
{
	struct slice written = { 0 }, removed = { 0 };
	int order, r;

	if (diff->has_written)
		written = merger_key(&diff->changes.merger);
	if (diff->removed)
		removed.data = lsm_iter_key(diff->removed, &removed.size);

	if (diff->has_written && diff->removed)
		order = slice_compare(written, removed);
	else if (diff->has_written || diff->removed)
		order = diff->has_written ? -1 : 1;
	else
		return 0;

	r = buffer_assign(&diff->key, order < 0 ? written : removed);
	if (r == 0 && order <= 0) {
		r = changes_next(&diff->changes);
		diff->has_written = r > 0;
	}
	if (r >= 0 && order >= 0)
		r = next_removed(diff);
	return r < 0 ? r : 1;
}

static int find_at(struct lsm_diff *diff, const struct lsm_snapshot *moment,
		   struct lsm_value *value)
{
	lsm_value_release(value);
	return read_find(diff->versions, moment, diff->changes.tree, buffer_slice(&diff->key),
			 value);
}

static int compare_candidate(struct lsm_diff *diff, struct lsm_change *ret)
{
	struct lsm_value *before = &diff->before, *after = &diff->after;
	int had = find_at(diff, diff->from, before);
	int has = had < 0 ? had : find_at(diff, diff->to, after);

	if (has < 0)
		return has;
	if (had == has && lsm_value_same(before, after))
		return 0;

	*ret = (struct lsm_change){ diff->key.data, diff->key.size, had ? before : NULL,
				    has ? after : NULL };
	return 1;
}

static int arrive(struct lsm_diff *diff, int r, struct lsm_change *ret)
{
	while (r == 0 && (r = take_candidate(diff)) > 0)
		r = compare_candidate(diff, ret);

	diff->state = r < 0 ? DIFF_FAILED : DIFF_WALKING;
	return r;
}

static size_t first_range_ending_after(const struct changes *changes, struct slice key)
{
	size_t low = 0, high = changes->range_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (slice_compare(changes->ranges[middle].end, key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int lsm_diff_seek(struct lsm_diff *diff, const void *key, size_t key_size, struct lsm_change *ret)
{
	struct slice wanted = slice_of(key, key_size);
	int r = changes_seek(&diff->changes, wanted);

	diff->has_written = r > 0;
	diff->range = first_range_ending_after(&diff->changes, wanted);
	if (r >= 0)
		r = seek_removed(diff, wanted);
	return arrive(diff, MIN(r, 0), ret);
}

int lsm_diff_next(struct lsm_diff *diff, struct lsm_change *ret)
{
	if (diff->state == DIFF_NEW)
		return lsm_diff_seek(diff, NULL, 0, ret);
	return diff->state == DIFF_WALKING ? arrive(diff, 0, ret) : -EINVAL;
}
