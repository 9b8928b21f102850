#include "engine/model/run.h"

#define GATHER_PARTS_MAX 12
#define MULTI_GET_KEYS_MAX 40

struct moment pick_moment(struct run *run)
{
	size_t index = run_below(run, 2 * RUN_SNAPSHOTS);

	if (index < RUN_SNAPSHOTS && run->snapshots[index].snapshot)
		return run->snapshots[index];
	return (struct moment){ .model = run->model };
}

struct part pick_part(struct run *run, size_t value_size)
{
	struct part part;

	part.offset = run_one_in(run, 3) ? 0 : run_below(run, value_size + 1);
	if (run_one_in(run, 4))
		part.offset -= part.offset % 4096;

	part.size = value_size - part.offset;
	if (!run_one_in(run, 3))
		part.size = run_below(run, part.size + 1);
	return part;
}

void expect_bytes(struct run *run, const struct lsm_value *value, const struct blob *expected)
{
	struct part part = pick_part(run, expected->size);
	CLEANUP(freep) uint8_t *bytes = malloc(part.size + 1);

	assert_non_null(bytes);
	assert_int_equal(value->size, expected->size);
	if (value->data)
		assert_true(slice_equal(slice_of(value->data, value->size), blob_slice(expected)));

	assert_ok(lsm_value_read(value, part.offset, part.size, bytes));
	assert_true(memcmp(bytes, expected->bytes + part.offset, part.size) == 0);
}

void expect_contents(struct run *run, struct moment moment)
{
	struct lsm_error difference;

	if (!model_matches(moment.model, run->db, moment.snapshot, &difference))
		fail_msg("%s", difference.message);
}

static size_t size_at(const struct model *model, unsigned tree, size_t key)
{
	const struct blob *value = model_get(model, tree, key);

	return value ? value->size + 1 : 0;
}

struct blob *find_some_value(struct run *run, struct lsm_value *ret)
{
	struct moment moment = pick_moment(run);
	unsigned tree = (unsigned)run_below(run, MODEL_TREES);
	size_t key = key_set_pick(&run->keys, &run->random);
	struct blob *expected;
	struct slice name;

	/* Large values are the rare and interesting ones. */
	for (size_t tries = run_below(run, 20); tries > 0; tries--) {
		size_t other = run_below(run, run->keys.count);

		if (size_at(moment.model, tree, other) > size_at(moment.model, tree, key))
			key = other;
	}

	name = model_key(moment.model, key);
	expected = model_get(moment.model, tree, key);
	assert_int_equal(lsm_find(run->db, moment.snapshot, tree, name.data, name.size, ret),
			 expected != NULL);
	return expected;
}

void step_get(struct run *run)
{
	struct moment moment = pick_moment(run);

	for (int i = 0; i < 8; i++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
		unsigned tree = (unsigned)run_below(run, MODEL_TREES);
		size_t key = key_set_pick(&run->keys, &run->random);
		const struct blob *expected = model_get(moment.model, tree, key);
		struct slice name = model_key(moment.model, key);

		assert_int_equal(
			lsm_get(run->db, moment.snapshot, tree, name.data, name.size, &value),
			expected != NULL);
		if (expected) {
			assert_true(value.data || value.size == 0);
			expect_bytes(run, &value, expected);
		}
	}
}

void step_multi_get(struct run *run)
{
	struct moment moment = pick_moment(run);
	size_t count = run_below(run, MULTI_GET_KEYS_MAX + 1);
	const struct blob *expected[MULTI_GET_KEYS_MAX];
	struct lsm_value values[MULTI_GET_KEYS_MAX];
	struct lsm_key keys[MULTI_GET_KEYS_MAX] = { 0 };
	int results[MULTI_GET_KEYS_MAX];

	for (size_t i = 0; i < count; i++) {
		unsigned tree = (unsigned)run_below(run, MODEL_TREES);
		size_t key = key_set_pick(&run->keys, &run->random);
		struct slice name = model_key(moment.model, key);

		keys[i] = (struct lsm_key){ tree, name.data, name.size };
		expected[i] = model_get(moment.model, tree, key);
	}

	assert_ok(lsm_multi_get(run->db, moment.snapshot, keys, count, values, results));
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(results[i], expected[i] != NULL);
		assert_int_equal(values[i].data != NULL, expected[i] != NULL);
		if (expected[i])
			expect_bytes(run, &values[i], expected[i]);
		lsm_value_release(&values[i]);
	}
}

void step_find(struct run *run)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	const struct blob *expected = find_some_value(run, &value);

	if (expected)
		expect_bytes(run, &value, expected);
}

static void gather_once(struct run *run, struct lsm_gather *gather)
{
	struct slice expected[GATHER_PARTS_MAX];
	uint8_t *buffers[GATHER_PARTS_MAX];
	size_t count = 0;

	for (size_t tries = run_below(run, GATHER_PARTS_MAX + 1); tries > 0; tries--) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
		const struct blob *whole = find_some_value(run, &value);
		struct part part;

		if (!whole)
			continue;
		part = pick_part(run, whole->size);
		expected[count] = slice_of(whole->bytes + part.offset, part.size);
		buffers[count] = malloc(part.size + 1);
		assert_non_null(buffers[count]);
		assert_ok(lsm_gather_add(gather, &value, part.offset, part.size, buffers[count]));
		count++;
	}

	if (run_one_in(run, 40))
		step_upkeep(run);
	assert_ok(lsm_gather_run(gather));

	for (size_t i = 0; i < count; i++) {
		assert_true(slice_equal(slice_of(buffers[i], expected[i].size), expected[i]));
		free(buffers[i]);
	}
}

void step_gather(struct run *run)
{
	struct lsm_gather *gather;

	assert_ok(lsm_gather_new(run->db, &gather));
	gather_once(run, gather);
	gather_once(run, gather);
	lsm_gather_free(gather);
}

void held_value_release(struct held_value *held)
{
	lsm_value_release(&held->value);
	blob_unref(TAKE(held->expected));
}

void step_hold_value(struct run *run)
{
	struct held_value *held = &run->values[run_below(run, RUN_VALUES)];

	if (!held->expected) {
		held->expected = blob_ref(find_some_value(run, &held->value));
		return;
	}
	expect_bytes(run, &held->value, held->expected);
	if (run_one_in(run, 2))
		held_value_release(held);
}

void step_check_all(struct run *run)
{
	expect_contents(run, pick_moment(run));
}
