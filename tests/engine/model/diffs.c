#include "engine/model/run.h"

struct comparison {
	struct moment from, to;
	unsigned tree;
};

static bool differs(const struct comparison *comparison, size_t key)
{
	const struct blob *before = model_get(comparison->from.model, comparison->tree, key);
	const struct blob *after = model_get(comparison->to.model, comparison->tree, key);

	return before && after ? !slice_equal(blob_slice(before), blob_slice(after))
			       : before != after;
}

static void expect_side(struct run *run, const struct lsm_value *value, const struct blob *expected)
{
	assert_int_equal(value != NULL, expected != NULL);
	if (value)
		expect_bytes(run, value, expected);
}

/* A move from number `key` on gave `r` and `change`. Returns the number that it reached. */
static size_t expect_change(struct run *run, const struct comparison *comparison, size_t key, int r,
			    const struct lsm_change *change)
{
	assert_in_range(r, 0, 1);
	for (; key < run->keys.count; key++) {
		if (r > 0 && slice_equal(slice_of(change->key, change->key_size),
					 model_key(run->model, key)))
			break;
		assert_false(differs(comparison, key));
	}
	assert_int_equal(r, key < run->keys.count);
	if (r == 0)
		return key;

	expect_side(run, change->before, model_get(comparison->from.model, comparison->tree, key));
	expect_side(run, change->after, model_get(comparison->to.model, comparison->tree, key));
	/* Only a large value may count as changed with the same bytes. */
	assert_true(differs(comparison, key) || (change->before && change->after &&
						 (!change->before->data || !change->after->data)));
	return key;
}

void step_diff(struct run *run)
{
	struct comparison comparison = { .from = pick_moment(run) };
	struct lsm_change change = { 0 };
	struct lsm_diff *diff;

	comparison.to = pick_moment(run);
	comparison.tree = (unsigned)run_below(run, MODEL_TREES);
	assert_ok(lsm_diff_new(run->db, comparison.tree, comparison.from.snapshot,
			       comparison.to.snapshot, &diff));

	for (size_t key = 0; key <= run->keys.count; key++) {
		int r;

		if (run_one_in(run, 30)) {
			struct slice target;

			key = run_below(run, run->keys.count);
			target = model_key(run->model, key);
			r = lsm_diff_seek(diff, target.data, target.size, &change);
		} else {
			r = lsm_diff_next(diff, &change);
		}
		key = expect_change(run, &comparison, key, r, &change);
		if (run_one_in(run, 200))
			break;
	}
	lsm_diff_free(diff);
}
