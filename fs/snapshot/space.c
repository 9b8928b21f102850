/* What only one snapshot holds. */
#include "snapshot/moment.h"

static int open_diff(const struct moment *from, const struct moment *to, struct lsm_diff **ret)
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
static int measure(struct fs *fs, const struct moment *moment, uint64_t id, uint64_t *ret)
{
	CLEANUP(moment_close) struct moment earlier = { 0 };
	CLEANUP(moment_close) struct moment later = { 0 };
	CLEANUP(lsm_diff_freep) struct lsm_diff *coming = NULL;
	CLEANUP(lsm_diff_freep) struct lsm_diff *leaving = NULL;
	uint64_t earlier_id = snapshot_id_before(fs, id);
	struct lsm_snapshot_info next;
	int r;

	r = moment_open(&later, fs, fs_snapshot_next(fs, id, &next) ? next.id : 0);
	if (r >= 0 && earlier_id != 0)
		r = moment_open(&earlier, fs, earlier_id);
	if (r < 0)
		return r == -ESTALE ? -EAGAIN : r;

	r = open_diff(moment, &later, &leaving);
	if (r >= 0 && earlier_id != 0)
		r = open_diff(&earlier, moment, &coming);
	return engine_result(r < 0 ? r : sum_extents(coming, leaving, ret));
}

int fs_snapshot_space(struct fs *fs, uint64_t id, uint64_t *ret)
{
	CLEANUP(moment_close) struct moment moment = { 0 };
	int r = id != 0 ? moment_open(&moment, fs, id) : -ESTALE;

	if (r < 0)
		return r;

	do
		r = measure(fs, &moment, id, ret);
	while (r == -EAGAIN);
	return r;
}
