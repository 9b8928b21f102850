/* Transactions: the cases that the model meets seldom or cannot see. */
#include "base/codec.h"
#include "engine/store_fixture.h"

#include <pthread.h>

#define THREADS 3
#define INCREMENTS 300

DEFINE_CLEANUP(struct lsm_txn, lsm_txn_free)

static struct lsm_txn *begin(struct lsm *db)
{
	struct lsm_txn *txn = NULL;

	assert_ok(lsm_txn_new(db, &txn));
	lsm_txn_begin(txn);
	return txn;
}

static int put(struct lsm_txn *txn, unsigned number)
{
	return lsm_txn_put(txn, 0, numbered_key(number).text, NUMBERED_KEY_SIZE, "mine", 4);
}

static void a_key_that_came_and_went_conflicts_after_compaction(void **state)
{
	struct store_fixture *f = *state;
	struct lsm_txn *txns[] = { begin(f->db), begin(f->db), begin(f->db), begin(f->db) };
	static const int expected[] = { -EDEADLK, -EDEADLK, -EDEADLK, 0 };
	struct lsm_stats stats;

	assert_ok(put(txns[0], 1));
	assert_ok(put(txns[1], 5));
	assert_ok(
		lsm_txn_delete_range(txns[2], 0, "0", 1, numbered_key(2).text, NUMBERED_KEY_SIZE));
	assert_ok(lsm_txn_delete_range(txns[3], 0, "1", 1, "2", 1));

	store_put(f->db, 1, 'a', 1);
	store_put(f->db, 5, 'a', 1);
	assert_ok(lsm_delete(f->db, 0, numbered_key(1).text, NUMBERED_KEY_SIZE, NULL));
	store_delete_range(f->db, 4, 6);
	assert_ok(lsm_compact(f->db));

	for (size_t i = 0; i < ARRAY_SIZE(txns); i++) {
		assert_int_equal(lsm_txn_commit(txns[i], NULL), expected[i]);
		lsm_txn_free(txns[i]);
	}

	assert_ok(lsm_compact(f->db));
	lsm_stats(f->db, &stats);
	assert_int_equal(stats.table_bytes, 0);
}

static void validation_reads_no_table_that_is_older_than_the_transaction(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(lsm_txn_freep) struct lsm_txn *txn = NULL;
	uint64_t reads;

	store_put(f->db, 1, 'a', 1);
	store_reopen(f);
	txn = begin(f->db);
	assert_ok(put(txn, 1));
	store_put(f->db, 2, 'a', 1);

	reads = memory_storage_calls(f->storage, CALL_READ);
	assert_ok(lsm_txn_commit(txn, NULL));
	assert_int_equal(memory_storage_calls(f->storage, CALL_READ), reads);
}

static int increment(struct lsm_txn *txn)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	uint8_t bytes[8];
	int r;

	lsm_txn_begin(txn);
	r = lsm_txn_get_for_update(txn, 0, "n", 1, &value);
	if (r < 0)
		return r;

	store_le64(bytes, r > 0 ? load_le64(value.data) + 1 : 1);
	r = lsm_txn_put(txn, 0, "n", 1, bytes, sizeof(bytes));
	return r < 0 ? r : lsm_txn_commit(txn, NULL);
}

static void a_reused_transaction_does_not_allocate(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(lsm_txn_freep) struct lsm_txn *txn = begin(f->db);
	uint64_t allocations;

	assert_ok(increment(txn));
	allocations = alloc_faults_count();
	for (int i = 0; i < 1000; i++)
		assert_ok(increment(txn));

	/* The memtable grows a few times. */
	assert_in_range(alloc_faults_count() - allocations, 0, 12);
}

/* Returns NULL if all went well. */
static void *count_up(void *db)
{
	CLEANUP(lsm_txn_freep) struct lsm_txn *txn = NULL;
	int r = lsm_txn_new(db, &txn);

	for (int i = 0; i < INCREMENTS && r == 0; i++) {
		while ((r = increment(txn)) == -EDEADLK)
			;
		if (r == 0 && i % 50 == 0)
			r = lsm_flush(db);
	}
	return r == 0 ? NULL : db;
}

static void threads_lose_no_update(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	pthread_t threads[THREADS];

	f->options.manual = false;
	store_reopen(f);
	for (size_t i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, count_up, f->db));
	for (size_t i = 0; i < THREADS; i++) {
		void *failure;

		assert_ok(pthread_join(threads[i], &failure));
		assert_null(failure);
	}
	assert_int_equal(lsm_get(f->db, NULL, 0, "n", 1, &value), 1);
	assert_int_equal(load_le64(value.data), THREADS * INCREMENTS);
}

static void bad_input_is_refused_and_does_not_stick(void **state)
{
	static const char big[LSM_INLINE_MAX + 1];
	struct store_fixture *f = *state;
	CLEANUP(lsm_txn_freep) struct lsm_txn *txn = begin(f->db);
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

	assert_int_equal(lsm_txn_put(txn, 1, "k", 1, "", 0), -EINVAL);
	assert_int_equal(lsm_txn_put(txn, 0, big, LSM_KEY_MAX + 1, "", 0), -ENAMETOOLONG);
	assert_int_equal(lsm_txn_put(txn, 0, "k", 1, big, LSM_VALUE_MAX + 1), -EFBIG);
	assert_int_equal(lsm_txn_merge(txn, 0, "k", 1, big, sizeof(big)), -EFBIG);
	assert_int_equal(lsm_txn_delete_range(txn, 0, "", 0, big, LSM_KEY_MAX + 2), -ENAMETOOLONG);
	assert_ok(lsm_txn_put(txn, 0, "k", 1, "own", 3));
	assert_int_equal(lsm_txn_get(txn, 0, "k", 1, &value), 1);
	assert_ok(lsm_txn_commit(txn, NULL));
	assert_int_equal(lsm_sequence(f->db), 1);
	assert_memory_equal(value.data, "own", 3);

	assert_int_equal(put(txn, 1), -EINVAL);
	assert_int_equal(lsm_txn_get(txn, 0, "k", 1, &value), -EINVAL);
	assert_int_equal(lsm_txn_commit(txn, NULL), -EINVAL);
}

static int write_and_read_back(struct lsm *db)
{
	CLEANUP(lsm_txn_freep) struct lsm_txn *txn = NULL;
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct lsm_iter *iter = NULL;
	int r = lsm_txn_new(db, &txn);

	if (r < 0)
		return r;

	lsm_txn_begin(txn);
	r = lsm_txn_delete_range(txn, 0, "0", 1, "1", 1) ?: put(txn, 2);
	if (r == 0)
		r = lsm_txn_get(txn, 0, numbered_key(2).text, NUMBERED_KEY_SIZE, &value);
	assert_int_not_equal(r, 0);
	if (r > 0)
		r = lsm_txn_iter_new(txn, 0, NULL, &iter);
	lsm_iter_free(iter);
	return r;
}

static void running_out_of_memory_is_an_error(void **state)
{
	struct store_fixture *f = *state;

	for (uint64_t after = 0, failed = 1; failed > 0; after++) {
		int r;

		alloc_faults_arm(after, false);
		r = write_and_read_back(f->db);
		failed = alloc_faults_disarm();
		assert_int_equal(r, failed > 0 ? -ENOMEM : 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_test(a_key_that_came_and_went_conflicts_after_compaction),
		store_test(validation_reads_no_table_that_is_older_than_the_transaction),
		store_test(a_reused_transaction_does_not_allocate),
		store_test(threads_lose_no_update),
		store_test(bad_input_is_refused_and_does_not_stick),
		store_test(running_out_of_memory_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
