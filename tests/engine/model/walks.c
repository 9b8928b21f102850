#include "engine/model/run.h"

static struct slice pick_key(struct run *run)
{
	return model_key(run->model, key_set_pick(&run->keys, &run->random));
}

/* Often no key of the set, but a part of one. */
static struct slice pick_bound(struct run *run)
{
	struct slice bound = pick_key(run);

	if (run_one_in(run, 3))
		bound.size = run_below(run, bound.size + 1);
	return bound;
}

static struct lsm_iter_options pick_options(struct run *run)
{
	struct lsm_iter_options options = { .bypass_cache = run_one_in(run, 5) };
	struct slice lower = pick_bound(run), upper = pick_bound(run), prefix = pick_key(run);
	size_t prefix_size = run_below(run, 10);

	if (run_one_in(run, 3)) {
		options.lower = lower.data;
		options.lower_size = lower.size;
	}
	if (run_one_in(run, 3)) {
		options.upper = upper.data;
		options.upper_size = upper.size;
	}
	if (run_one_in(run, 3)) {
		options.prefix = prefix.data;
		options.prefix_size = MIN(prefix.size, prefix_size);
	}
	return options;
}

static bool within(const struct lsm_iter_options *options, struct slice key)
{
	return slice_compare(key, slice_of(options->lower, options->lower_size)) >= 0 &&
	       (!options->upper ||
		slice_compare(key, slice_of(options->upper, options->upper_size)) < 0) &&
	       slice_starts_with(key, slice_of(options->prefix, options->prefix_size));
}

/* `transaction` may be NULL. */
static void walk_open(struct run *run, struct walk *walk, const struct transaction *transaction)
{
	struct lsm_iter_options options = pick_options(run);
	struct moment moment = pick_moment(run);
	size_t count = run->keys.count;

	*walk = (struct walk){
		.model = model_copy(transaction ? transaction->model : moment.model),
		.tree = (unsigned)run_below(run, MODEL_TREES),
	};
	while (walk->first < count && !within(&options, model_key(walk->model, walk->first)))
		walk->first++;
	walk->end = walk->first;
	while (walk->end < count && within(&options, model_key(walk->model, walk->end)))
		walk->end++;

	if (transaction) {
		assert_ok(lsm_txn_iter_new(transaction->txn, walk->tree, &options, &walk->iter));
		return;
	}
	options.snapshot = moment.snapshot;
	assert_ok(lsm_iter_new(run->db, walk->tree, &options, &walk->iter));
}

void walk_release(struct walk *walk)
{
	if (walk->iter)
		lsm_iter_free(walk->iter);
	model_free(walk->model);
	*walk = (struct walk){ 0 };
}

static void expect_place(struct run *run, struct walk *walk)
{
	struct slice key;

	key.data = lsm_iter_key(walk->iter, &key.size);
	assert_true(slice_equal(key, model_key(walk->model, walk->key)));

	if (run_one_in(run, 4)) {
		assert_ok(lsm_iter_load(walk->iter));
		assert_true(lsm_iter_value(walk->iter)->data ||
			    lsm_iter_value(walk->iter)->size == 0);
	}
	expect_bytes(run, lsm_iter_value(walk->iter),
		     model_get(walk->model, walk->tree, walk->key));
}

/* A move that returned `r` must have reached the first key from number `from` on. */
static void expect_forward(struct walk *walk, size_t from, int r)
{
	walk->key = MAX(from, walk->first);
	while (walk->key < walk->end && !model_get(walk->model, walk->tree, walk->key))
		walk->key++;
	walk->on_key = walk->key < walk->end;
	assert_int_equal(r, walk->on_key);
}

/* Or the last key below number `limit`. */
static void expect_backward(struct walk *walk, size_t limit, int r)
{
	limit = MIN(limit, walk->end);
	while (limit > walk->first && !model_get(walk->model, walk->tree, limit - 1))
		limit--;
	walk->on_key = limit > walk->first;
	walk->key = limit - 1;
	assert_int_equal(r, walk->on_key);
}

static void seek(struct run *run, struct walk *walk)
{
	struct slice target = pick_bound(run);
	size_t number = 0;

	if (walk->first < walk->end && run_one_in(run, 2))
		target = model_key(walk->model,
				   walk->first + run_below(run, walk->end - walk->first));
	while (slice_compare(model_key(walk->model, number), target) < 0)
		number++;

	switch (run_below(run, 6)) {
	case 0:
		expect_forward(walk, 0, lsm_iter_first(walk->iter));
		break;
	case 1:
		expect_backward(walk, SIZE_MAX, lsm_iter_last(walk->iter));
		break;
	case 2:
	case 3:
		expect_forward(walk, number, lsm_iter_seek(walk->iter, target.data, target.size));
		break;
	default:
		expect_backward(walk, number,
				lsm_iter_seek_before(walk->iter, target.data, target.size));
	}
}

static void wander(struct run *run, struct walk *walk)
{
	size_t steadiness = run_one_in(run, 2) ? 2 : 30;
	bool forward = run_one_in(run, 2);

	if (walk->on_key)
		expect_place(run, walk);

	for (size_t moves = 1 + run_below(run, 40); moves > 0; moves--) {
		if (run_one_in(run, steadiness))
			forward = !forward;

		if (!walk->on_key || run_one_in(run, 15))
			seek(run, walk);
		else if (forward)
			expect_forward(walk, walk->key + 1, lsm_iter_next(walk->iter));
		else
			expect_backward(walk, walk->key, lsm_iter_prev(walk->iter));

		if (walk->on_key)
			expect_place(run, walk);
	}
}

void walk_in_transaction(struct run *run, const struct transaction *transaction)
{
	struct walk *walk = &run->walks[run_below(run, RUN_ITERATORS)];

	walk_release(walk);
	walk_open(run, walk, transaction);
	wander(run, walk);
}

void step_short_walk(struct run *run)
{
	struct walk walk;

	walk_open(run, &walk, NULL);
	wander(run, &walk);
	walk_release(&walk);
}

void step_long_walk(struct run *run)
{
	struct walk *walk = &run->walks[run_below(run, RUN_ITERATORS)];

	if (!walk->iter)
		walk_open(run, walk, NULL);
	wander(run, walk);
	if (run_one_in(run, 4))
		walk_release(walk);
}
