#include "engine/model/run.h"

static size_t operation_end(const struct operation *operation)
{
	return operation->kind == OPERATION_DELETE_RANGE ? operation->end : operation->key + 1;
}

static void flag_keys(struct run *run, bool *flags, const struct operation *operation)
{
	for (size_t key = operation->key; key < operation_end(operation); key++)
		flags[operation->tree * run->keys.count + key] = true;
}

void note_write_for_transactions(struct run *run, const struct operation *operation)
{
	for (size_t i = 0; i < RUN_TRANSACTIONS; i++)
		if (run->transactions[i].model)
			flag_keys(run, run->transactions[i].overtaken, operation);
}

static void forget(struct transaction *transaction)
{
	while (transaction->count > 0)
		blob_unref(transaction->operations[--transaction->count].value);
	model_free(TAKE(transaction->model));
	free(TAKE(transaction->claimed));
	free(TAKE(transaction->overtaken));
}

void transaction_release(struct transaction *transaction)
{
	lsm_txn_free(TAKE(transaction->txn));
	forget(transaction);
}

static void begin(struct run *run, struct transaction *transaction)
{
	if (!transaction->txn)
		assert_ok(lsm_txn_new(run->db, &transaction->txn));
	lsm_txn_begin(transaction->txn);

	transaction->model = model_copy(run->model);
	transaction->claimed = calloc(MODEL_TREES * run->keys.count, sizeof(bool));
	transaction->overtaken = calloc(MODEL_TREES * run->keys.count, sizeof(bool));
	assert_true(transaction->claimed && transaction->overtaken);
}

static void write_some(struct run *run, struct transaction *transaction)
{
	for (size_t count = run_below(run, run_one_in(run, 8) ? 30 : 3);
	     count > 0 && transaction->count < BATCH_OPERATIONS_MAX; count--) {
		struct operation operation = operation_random(&run->keys, &run->random);

		assert_ok(operation_add_to_txn(&operation, &run->keys, transaction->txn));
		model_apply(transaction->model, &operation);
		flag_keys(run, transaction->claimed, &operation);
		transaction->operations[transaction->count++] = operation;
	}
}

static void read_one(struct run *run, struct transaction *transaction)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct operation place = { .tree = (unsigned)run_below(run, MODEL_TREES) };
	const struct blob *expected;
	struct slice key;
	int r;

	place.key = key_set_pick(&run->keys, &run->random);
	if (transaction->count > 0 && run_one_in(run, 2))
		place = transaction->operations[run_below(run, transaction->count)];
	place.kind = OPERATION_PUT;
	key = model_key(run->model, place.key);
	expected = model_get(transaction->model, place.tree, place.key);

	if (run_one_in(run, 8)) {
		flag_keys(run, transaction->claimed, &place);
		r = lsm_txn_get_for_update(transaction->txn, place.tree, key.data, key.size,
					   &value);
	} else {
		r = lsm_txn_get(transaction->txn, place.tree, key.data, key.size, &value);
	}
	assert_int_equal(r, expected != NULL);
	if (expected) {
		assert_non_null(value.data);
		expect_bytes(run, &value, expected);
	}
}

static void commit(struct run *run, struct transaction *transaction)
{
	uint64_t sequence = lsm_sequence(run->db);
	bool conflicts = false;

	for (size_t i = 0; i < MODEL_TREES * run->keys.count; i++)
		conflicts = conflicts || (transaction->claimed[i] && transaction->overtaken[i]);

	assert_int_equal(lsm_txn_commit(transaction->txn, NULL), conflicts ? -EDEADLK : 0);
	if (conflicts)
		assert_int_equal(lsm_sequence(run->db), sequence);
	else if (lsm_sequence(run->db) > sequence)
		record_batch(run, transaction->operations, transaction->count,
			     (struct lsm_write_options){ 0 });
	forget(transaction);
}

void step_transaction(struct run *run)
{
	/* The first is chosen seldom, so that it stays open across flushes and compactions. */
	struct transaction *transaction = &run->transactions[!run_one_in(run, 4)];

	if (!transaction->model)
		begin(run, transaction);

	write_some(run, transaction);
	for (size_t count = run_below(run, 5); count > 0; count--)
		read_one(run, transaction);
	if (run_one_in(run, 4))
		walk_in_transaction(run, transaction);

	if (run_one_in(run, 20)) {
		lsm_txn_abort(transaction->txn);
		forget(transaction);
	} else if (run_one_in(run, 2)) {
		commit(run, transaction);
	}
}
