#include "engine/store_fixture.h"
#include "env/histogram.h"

#define KEYS 500

static uint64_t count_of(struct lsm *db, enum lsm_latency_kind kind)
{
	struct lsm_histogram histogram;

	assert_ok(lsm_latency(db, kind, &histogram));
	return histogram.count;
}

static void get(struct lsm *db, unsigned number, int expected)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

	assert_int_equal(lsm_get(db, NULL, 0, numbered_key(number).text, NUMBERED_KEY_SIZE, &value),
			 expected);
}

static void write_even_keys(struct lsm *db)
{
	for (unsigned number = 0; number < KEYS; number++)
		store_put(db, 2 * number, 'a', 100);
	assert_ok(lsm_flush(db));
}

static void each_time_falls_in_the_bucket_that_names_it(void **state)
{
	for (unsigned bucket = 0; bucket < LSM_HISTOGRAM_BUCKETS; bucket++) {
		uint64_t first = bucket > 0 ? lsm_histogram_limit_ns(bucket - 1) + 1 : 0;
		uint64_t last = lsm_histogram_limit_ns(bucket);
		struct histogram histogram = { 0 };
		struct lsm_histogram seen;

		histogram_add(&histogram, first);
		histogram_add(&histogram, last);
		histogram_read(&histogram, &seen);
		assert_int_equal(seen.buckets[bucket], 2);
		assert_int_equal(seen.max_ns, last);
		assert_true(last - first <= first / 4 || bucket == LSM_HISTOGRAM_BUCKETS - 1);
	}
}

static void percentiles_are_never_too_low(void **state)
{
	struct histogram histogram = { 0 };
	struct lsm_histogram seen;

	histogram_read(&histogram, &seen);
	assert_int_equal(lsm_histogram_percentile_ns(&seen, 50), 0);

	for (uint64_t ns = 1; ns <= 1000; ns++)
		histogram_add(&histogram, ns);
	histogram_read(&histogram, &seen);
	assert_int_equal(seen.total_ns, 500500);
	assert_int_equal(lsm_histogram_percentile_ns(&seen, 0), 1);
	assert_in_range(lsm_histogram_percentile_ns(&seen, 50), 500, 625);
	assert_int_equal(lsm_histogram_percentile_ns(&seen, 100), 1000);
}

static void gets_and_writes_are_timed_only_on_request(void **state)
{
	struct store_fixture *f = *state;
	struct lsm_histogram histogram;

	for (int timed = 0; timed < 2; timed++) {
		struct lsm_stats stats;

		f->options.time_operations = timed;
		store_reopen(f);
		write_even_keys(f->db);
		write_even_keys(f->db);
		get(f->db, 0, 1);
		assert_ok(lsm_compact(f->db));

		lsm_stats(f->db, &stats);
		assert_int_equal(count_of(f->db, LSM_LATENCY_GET), timed);
		assert_int_equal(count_of(f->db, LSM_LATENCY_WRITE), timed * 2 * KEYS);
		assert_int_equal(count_of(f->db, LSM_LATENCY_SYNC), stats.log_syncs);
		assert_int_equal(count_of(f->db, LSM_LATENCY_FLUSH), 2);
		assert_true(stats.log_syncs > 0 && count_of(f->db, LSM_LATENCY_COMPACTION) > 0);
	}
	assert_int_equal(lsm_latency(f->db, LATENCY_KINDS, &histogram), -EINVAL);
}

static void compaction_trades_writes_for_reads_and_space(void **state)
{
	struct store_fixture *f = *state;
	struct lsm_stats before, after;

	write_even_keys(f->db);
	write_even_keys(f->db);
	lsm_stats(f->db, &before);
	assert_ok(lsm_compact(f->db));
	lsm_stats(f->db, &after);

	assert_true(before.read_amplification == 2 && after.read_amplification == 1);
	assert_true(before.space_amplification > 1.8 && after.space_amplification < 1.1);
	assert_true(before.write_amplification > 1);
	assert_true(after.write_amplification > before.write_amplification);
}

static void filters_and_compression_are_counted(void **state)
{
	struct store_fixture *f = *state;
	struct lsm_stats stats;

	write_even_keys(f->db);
	store_put(f->db, 0, 'a', 100000);
	for (unsigned number = 0; number < 100; number++)
		get(f->db, 2 * number + 1, 0);

	lsm_stats(f->db, &stats);
	assert_int_equal(stats.filter_probes, 100);
	assert_in_range(stats.filter_negatives, 90, 100);
	assert_int_equal(stats.value_raw_bytes, 100000);
	assert_in_range(stats.value_stored_bytes, 1, 10000);
	assert_int_equal(stats.table_raw_bytes, KEYS * (NUMBERED_KEY_SIZE + 100));
	assert_in_range(stats.table_bytes, 1, stats.table_raw_bytes / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_time_falls_in_the_bucket_that_names_it),
		cmocka_unit_test(percentiles_are_never_too_low),
		store_test(gets_and_writes_are_timed_only_on_request),
		store_test(compaction_trades_writes_for_reads_and_space),
		store_test(filters_and_compression_are_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
