/* When a sync waits for company, and when writers are slowed down. No clock is read. */
#include "log/sync_group.h"
#include "support/test.h"
#include "upkeep/jobs.h"

/* Runs a sync from 1000 to 2000 for one caller, while `latecomers` arrive. */
static struct sync_group after_a_sync(unsigned latecomers)
{
	struct sync_group group = { 0 };

	sync_group_join(&group, 1);
	assert_int_equal(sync_group_patience_ns(&group, 1000), 0);
	sync_group_begin(&group, 1);
	for (unsigned i = 0; i < latecomers; i++)
		sync_group_join(&group, 2 + i);
	sync_group_end(&group, 1000, 2000);
	return group;
}

static void a_lone_caller_never_waits(void **state)
{
	struct sync_group group = after_a_sync(0);

	sync_group_join(&group, 2);
	assert_int_equal(sync_group_patience_ns(&group, 2000), 0);
}

static void a_sync_waits_until_all_are_back(void **state)
{
	struct sync_group group = after_a_sync(3);

	assert_int_equal(sync_group_patience_ns(&group, 2100), 400);
	sync_group_join(&group, 5);
	assert_int_equal(sync_group_patience_ns(&group, 2100), 0);
}

static void a_caller_that_stays_away_is_waited_for_once(void **state)
{
	struct sync_group group = after_a_sync(1);

	assert_int_equal(sync_group_patience_ns(&group, 2500), 0);
	sync_group_begin(&group, 2);
	sync_group_end(&group, 2500, 3500);
	sync_group_join(&group, 3);
	assert_int_equal(sync_group_patience_ns(&group, 3500), 0);
}

static void writers_slow_down_as_level_0_fills(void **state)
{
	assert_int_equal(pace_step_ns(4, NS_PER_S), 0);
	for (size_t runs = 8; runs < LEVEL0_RUNS_TO_STALL; runs++)
		assert_true(pace_step_ns(runs, NS_PER_S) > pace_step_ns(runs - 1, NS_PER_S));

	/* The last memtable before the stall lasts as long as a compaction. */
	assert_int_equal(pace_step_ns(LEVEL0_RUNS_TO_STALL - 1, NS_PER_S),
			 NS_PER_S / PACE_STEPS_PER_MEMTABLE);
	assert_in_range(pace_step_ns(100, UINT64_MAX), 1, NS_PER_S / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lone_caller_never_waits),
		cmocka_unit_test(a_sync_waits_until_all_are_back),
		cmocka_unit_test(a_caller_that_stays_away_is_waited_for_once),
		cmocka_unit_test(writers_slow_down_as_level_0_fills),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
