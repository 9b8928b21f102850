/* A tree that gains keys at one end, and loses them to range deletes at the other. */
#include "lsm.h"

#include "base/codec.h"
#include "support/storage/memory.h"
#include "support/test.h"

#define VALUE_SIZE 100
#define KEPT 4000
#define STRIDE 130

struct queue {
	struct lsm_options options;
	struct lsm *db;
	uint64_t head, tail; /* it holds the keys in [head, tail) */
};

static int set_up(void **state)
{
	struct queue *q = calloc(1, sizeof(*q));

	assert_non_null(q);
	lsm_options_init(&q->options);
	q->options.create = q->options.manual = true;
	q->options.codec = LSM_CODEC_NONE;
	q->options.memtable_size = q->options.segment_size = 64 * KIB;
	q->options.table_size = 16 * KIB;
	assert_ok(memory_storage_new(&q->options.storage));
	assert_ok(lsm_open("queue", &q->options, &q->db, NULL));
	*state = q;
	return 0;
}

static int tear_down(void **state)
{
	struct queue *q = *state;

	assert_ok(lsm_close(q->db));
	storage_free(q->options.storage);
	free(q);
	return 0;
}

/* With `from_zero`, each delete covers all the earlier ones too. */
static void append(struct queue *q, uint64_t count, bool from_zero)
{
	static const uint8_t value[VALUE_SIZE];
	uint8_t start[8], end[8];
	struct lsm_batch *batch;
	int r;

	assert_ok(lsm_batch_new(q->db, &batch));
	while (count-- > 0) {
		store_be64(end, q->tail++);
		lsm_batch_put(batch, 0, end, sizeof(end), value, sizeof(value));
		if (q->tail - q->head == KEPT + STRIDE) {
			store_be64(start, from_zero ? 0 : q->head);
			store_be64(end, q->head += STRIDE);
			lsm_batch_delete_range(batch, 0, start, sizeof(start), end, sizeof(end));
		}
		assert_ok(lsm_write(q->db, batch, NULL));
		while ((r = lsm_step(q->db)) > 0)
			;
		assert_ok(r);
	}
	lsm_batch_free(batch);
}

static void expect_keys(struct lsm *db, const struct lsm_snapshot *snapshot, uint64_t head,
			uint64_t tail)
{
	struct lsm_iter *iter;
	size_t size;
	int r;

	assert_ok(lsm_iter_new(db, 0, &(struct lsm_iter_options){ .snapshot = snapshot }, &iter));
	for (r = lsm_iter_first(iter); r > 0; r = lsm_iter_next(iter))
		assert_int_equal(load_be64(lsm_iter_key(iter, &size)), head++);
	assert_ok(r);
	assert_int_equal(head, tail);
	lsm_iter_free(iter);
}

static void expect_no_rewrite(struct queue *q, bool from_zero)
{
	struct lsm_stats stats;

	append(q, 5 * KEPT, from_zero);
	lsm_stats(q->db, &stats);
	assert_int_equal(stats.compaction_bytes, 0);
	assert_in_range(stats.table_bytes, KEPT * VALUE_SIZE / 2, KEPT * VALUE_SIZE * 3 / 2);
	assert_in_range(stats.levels[0].tables, 0, 4);
	expect_keys(q->db, NULL, q->head, q->tail);
}

static void drops_the_old_end_and_rewrites_nothing(void **state)
{
	expect_no_rewrite(*state, false);
}

static void does_the_same_when_each_delete_starts_at_zero(void **state)
{
	expect_no_rewrite(*state, true);
}

static void keeps_what_a_snapshot_sees(void **state)
{
	struct queue *q = *state;
	struct lsm_snapshot *snapshot;
	uint64_t head, tail;

	append(q, 2 * KEPT, false);
	head = q->head;
	tail = q->tail;
	assert_ok(lsm_snapshot_new(q->db, &snapshot));

	append(q, 2 * KEPT, false);
	expect_keys(q->db, snapshot, head, tail);
	expect_keys(q->db, NULL, q->head, q->tail);
	lsm_snapshot_release(snapshot);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(drops_the_old_end_and_rewrites_nothing),
		TEST(does_the_same_when_each_delete_starts_at_zero),
		TEST(keeps_what_a_snapshot_sees),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
