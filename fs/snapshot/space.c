/* What only one snapshot holds. */
#include "snapshot/pinned_view.h"

/*
 * Two diffs for each snapshot read all that has changed since, and nothing else. With
 * more snapshots than this, one pass over the whole tree is likely to read less.
 */
#define DIFFED_SNAPSHOTS_MAX 16

static int open_diff(const struct pinned_view *from, const struct pinned_view *to,
		     struct lsm_diff **ret)
{
	return lsm_diff_new(from->view.db, TREE_DATA, from->view.snapshot, to->view.snapshot, ret);
}

static int compare_keys(const struct lsm_change *a, const struct lsm_change *b)
{
	return slice_compare(slice_of(a->key, a->key_size), slice_of(b->key, b->key_size));
}

/* Adds up the extents that `leaving` takes away and that `coming`, unless NULL, brought. */
static int sum_extents(struct lsm_diff *coming, struct lsm_diff *leaving, uint64_t *ret)
{
	struct lsm_change came, left;
	int more = coming ? lsm_diff_next(coming, &came) : 1;
	uint64_t sum = 0;
	int r = 0;

	while (more > 0 && (r = lsm_diff_next(leaving, &left)) > 0) {
		if (!left.before)
			continue;
		while (coming && more > 0 && compare_keys(&came, &left) < 0)
			more = lsm_diff_next(coming, &came);
		if (!coming || (more > 0 && compare_keys(&came, &left) == 0))
			sum += lsm_value_stored_size(left.before);
	}
	if (more < 0 || r < 0)
		return MIN(more, r);

	*ret = sum;
	return 0;
}

/* -EAGAIN if a neighbour was deleted meanwhile. */
static int measure_one(struct fs *fs, const struct pinned_view *pinned, uint64_t id, uint64_t *ret)
{
	CLEANUP(pinned_view_close) struct pinned_view earlier = { 0 };
	CLEANUP(pinned_view_close) struct pinned_view later = { 0 };
	CLEANUP(lsm_diff_freep) struct lsm_diff *coming = NULL;
	CLEANUP(lsm_diff_freep) struct lsm_diff *leaving = NULL;
	uint64_t earlier_id = snapshot_id_before(fs, id);
	struct lsm_snapshot_info next;
	int r;

	r = pinned_view_open(&later, fs, fs_snapshot_next(fs, id, &next) ? next.id : 0);
	if (r >= 0 && earlier_id != 0)
		r = pinned_view_open(&earlier, fs, earlier_id);
	if (r < 0)
		return r == -ESTALE ? -EAGAIN : r;

	r = open_diff(pinned, &later, &leaving);
	if (r >= 0 && earlier_id != 0)
		r = open_diff(&earlier, pinned, &coming);
	return engine_result(r < 0 ? r : sum_extents(coming, leaving, ret));
}

int fs_snapshot_space(struct fs *fs, uint64_t id, uint64_t *ret)
{
	CLEANUP(pinned_view_close) struct pinned_view pinned = { 0 };
	int r = id != 0 ? pinned_view_open(&pinned, fs, id) : -ESTALE;

	if (r < 0)
		return r;

	do
		r = measure_one(fs, &pinned, id, ret);
	while (r == -EAGAIN);
	return r;
}

/* What each snapshot holds, from one pass. Zeroed, it knows of none. */
struct snapshot_sizes {
	struct snapshot_size {
		uint64_t id, bytes;
	} * items; /* by rising id */
	size_t count;
};

static void snapshot_sizes_release(struct snapshot_sizes *sizes)
{
	free(sizes->items);
}

static int measure_all(struct fs *fs, struct snapshot_sizes *ret)
{
	CLEANUP(lsm_history_freep) struct lsm_history *history = NULL;
	CLEANUP(freep) struct snapshot_size *items = NULL;
	const struct lsm_snapshot_info *snapshots;
	struct lsm_lifetime extent;
	size_t count;
	int r = lsm_history_new(fs->live.db, TREE_DATA, &history);

	if (r < 0)
		return r;

	snapshots = lsm_history_snapshots(history, &count);
	items = calloc(count + 1, sizeof(*items));
	if (!items)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		items[i].id = snapshots[i].id + fs->snapshots.id_shift;

	/* The item past the snapshots takes what only the present has. */
	while ((r = lsm_history_next(history, &extent)) > 0)
		if (extent.end == extent.first + 1)
			items[extent.first].bytes += lsm_value_stored_size(extent.value);
	if (r == 0)
		*ret = (struct snapshot_sizes){ TAKE(items), count };
	return r;
}

int fs_snapshot_list(struct fs *fs, bool measure, fs_snapshot_fn *take, void *context)
{
	CLEANUP(snapshot_sizes_release) struct snapshot_sizes known = { 0 };
	struct lsm_snapshot_info info = { 0 };
	size_t at = 0;

	/* If the pass fails, diffs still measure the snapshots that the cause spares. */
	if (measure && snapshots_directory(fs).entries > DIFFED_SNAPSHOTS_MAX)
		measure_all(fs, &known);

	while (fs_snapshot_next(fs, info.id, &info)) {
		uint64_t held = 0;
		int r = 0;

		while (at < known.count && known.items[at].id < info.id)
			at++;
		if (at < known.count && known.items[at].id == info.id)
			held = known.items[at].bytes;
		else if (measure)
			r = fs_snapshot_space(fs, info.id, &held);
		if (r == -ESTALE)
			continue;

		/* Damage must not hide the names, which it takes to delete them. */
		r = take(context, &info, r < 0 ? UINT64_MAX : held);
		if (r < 0)
			return r;
	}
	return 0;
}
