#include "engine/model/run.h"

static void forget_operations(struct open_batch *batch)
{
	while (batch->count > 0)
		blob_unref(batch->operations[--batch->count].value);
}

void open_batch_release(struct open_batch *batch)
{
	if (batch->batch)
		lsm_batch_free(TAKE(batch->batch));
	forget_operations(batch);
}

void mark_safe(struct run *run)
{
	while (run->unsafe_count > 0)
		model_free(run->unsafe[--run->unsafe_count]);
}

static struct lsm_write_options pick_write_options(struct run *run)
{
	struct lsm_write_options options = { 0 };

	if (run_one_in(run, 8))
		options.durability = (enum lsm_durability)run_below(run, LSM_DURABILITY_SYNC + 1);
	return options;
}

void record_batch(struct run *run, const struct operation *operations, size_t count,
		  struct lsm_write_options options)
{
	enum lsm_durability durability =
		options.durability ? options.durability : run->options.durability;
	uint64_t sequence = lsm_sequence(run->db);

	if (durability != LSM_DURABILITY_BUFFER) {
		mark_safe(run);
	} else if (run->unsafe_count == RUN_UNSAFE_MAX) {
		assert_ok(lsm_sync(run->db));
		mark_safe(run);
	} else {
		run->unsafe[run->unsafe_count++] = model_copy(run->model);
	}

	for (size_t i = 0; i < count; i++) {
		model_apply(run->model, &operations[i]);
		note_write_for_transactions(run, &operations[i]);
	}

	assert_true(sequence >= run->sequence);
	run->sequence = sequence;
}

static void add_operation(struct run *run, struct open_batch *batch, struct operation operation)
{
	operation_add_to(&operation, &run->keys, batch->batch);
	batch->operations[batch->count++] = operation;
}

static void add_part(struct run *run, struct open_batch *batch, const struct lsm_value *value,
		     const struct blob *expected)
{
	struct part part = pick_part(run, expected->size);
	unsigned tree = run_one_in(run, 3) ? TREE_TAILS : TREE_PLAIN;
	size_t key = key_set_pick(&run->keys, &run->random);
	struct slice name = model_key(run->model, key);

	lsm_batch_put_part(batch->batch, tree, name.data, name.size, value, part.offset, part.size);
	batch->operations[batch->count++] = (struct operation){
		.kind = OPERATION_PUT,
		.tree = tree,
		.key = key,
		.value = blob_new(slice_of(expected->bytes + part.offset, part.size)),
	};
}

/* Takes the value from an iterator, from one found long ago, or from a lookup. */
static void add_some_part(struct run *run, struct open_batch *batch)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	const struct walk *walk = &run->walks[run_below(run, RUN_ITERATORS)];
	const struct held_value *held = &run->values[run_below(run, RUN_VALUES)];
	size_t source = run_below(run, 4);

	if (source == 0 && walk->on_key) {
		add_part(run, batch, lsm_iter_value(walk->iter),
			 model_get(walk->model, walk->tree, walk->key));
	} else if (source == 1 && held->expected) {
		add_part(run, batch, &held->value, held->expected);
	} else {
		const struct blob *expected = find_some_value(run, &value);

		if (expected)
			add_part(run, batch, &value, expected);
	}
}

static void fill(struct run *run, struct open_batch *batch, uint64_t one_part_in)
{
	size_t count = run_below(run, run_one_in(run, 10) ? BATCH_OPERATIONS_MAX : 8);

	if (!batch->batch)
		assert_ok(lsm_batch_new(run->db, &batch->batch));

	for (; count > 0 && batch->count < BATCH_OPERATIONS_MAX; count--) {
		if (run_one_in(run, one_part_in))
			add_some_part(run, batch);
		else
			add_operation(run, batch, operation_random(&run->keys, &run->random));
	}
}

static void commit(struct run *run, struct open_batch *batch)
{
	struct lsm_write_options options = pick_write_options(run);
	bool empty = lsm_batch_count(batch->batch) == 0;

	assert_ok(lsm_write(run->db, batch->batch, &options));
	assert_int_equal(lsm_batch_count(batch->batch), 0);
	if (!empty)
		record_batch(run, batch->operations, batch->count, options);
	forget_operations(batch);
}

void step_write(struct run *run)
{
	struct open_batch batch = { 0 };

	fill(run, &batch, 8);
	commit(run, &batch);
	open_batch_release(&batch);
}

void step_write_one(struct run *run)
{
	struct operation operation = operation_random(&run->keys, &run->random);
	struct lsm_write_options options = pick_write_options(run);
	struct slice key = model_key(run->model, operation.key);
	const struct blob *value = operation.value;

	operation.kind = value ? OPERATION_PUT : OPERATION_DELETE;
	if (value)
		assert_ok(lsm_put(run->db, operation.tree, key.data, key.size, value->bytes,
				  value->size, &options));
	else
		assert_ok(lsm_delete(run->db, operation.tree, key.data, key.size, &options));
	record_batch(run, &operation, 1, options);
	blob_unref(operation.value);
}

/* Deletes a whole tree at once; the last key lies past any range that the set can name. */
static void add_wipe(struct run *run, struct open_batch *batch, unsigned tree)
{
	size_t last = run->keys.count - 1;

	add_operation(
		run, batch,
		(struct operation){ .kind = OPERATION_DELETE_RANGE, .tree = tree, .end = last });
	add_operation(run, batch,
		      (struct operation){ .kind = OPERATION_DELETE, .tree = tree, .key = last });
}

static void delete_trees(struct run *run, unsigned first, unsigned end)
{
	struct open_batch batch = { 0 };

	assert_ok(lsm_batch_new(run->db, &batch.batch));
	for (unsigned tree = first; tree < end; tree++)
		add_wipe(run, &batch, tree);
	commit(run, &batch);
	open_batch_release(&batch);
}

void delete_everything(struct run *run)
{
	delete_trees(run, 0, MODEL_TREES);
}

/* A batch that stays open over many steps, while the sources of its parts die. */
void step_hold_batch(struct run *run)
{
	struct open_batch *batch = &run->batches[run_below(run, RUN_BATCHES)];

	if (batch->count == 0 || run_one_in(run, 2)) {
		fill(run, batch, 2);
	} else if (run_one_in(run, 10)) {
		lsm_batch_clear(batch->batch);
		forget_operations(batch);
	} else {
		if (run_one_in(run, 10)) {
			delete_trees(run, TREE_PLAIN, TREE_PLAIN + 1);
			assert_ok(lsm_compact(run->db));
		}
		commit(run, batch);
	}
}
