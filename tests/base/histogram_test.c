#include "base/histogram.h"
#include "support/test.h"

static void both_ways_of_adding_merge_into_one(void **state)
{
	struct histogram shared = { 0 }, exclusive = { 0 }, sum = { 0 };

	for (uint64_t ns = 1; ns <= 500; ns++) {
		histogram_add(&shared, 500 + ns);
		histogram_add_exclusive(&exclusive, ns);
	}
	histogram_merge(&sum, &shared);
	histogram_merge(&sum, &exclusive);

	assert_int_equal(histogram_count(&sum), 1000);
	assert_int_equal(sum.total_ns, 500500);
	assert_int_equal(exclusive.max_ns, 500);
	assert_int_equal(sum.max_ns, 1000);
	assert_int_equal(histogram_rank_limit_ns(&sum, 1), 1);
	assert_int_equal(histogram_rank_limit_ns(&sum, 511), 511);
	assert_int_equal(histogram_rank_limit_ns(&sum, 512), 639);
	assert_int_equal(histogram_rank_limit_ns(&sum, 1000), 1023);
}

static void no_bin_spans_a_power_of_two(void **state)
{
	for (unsigned bits = 0; bits <= 40; bits++) {
		struct histogram histogram = { 0 };
		uint64_t below = (UINT64_C(1) << bits) - 1;

		histogram_add(&histogram, below);
		assert_int_equal(histogram_rank_limit_ns(&histogram, 1), below);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_ways_of_adding_merge_into_one),
		cmocka_unit_test(no_bin_spans_a_power_of_two),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
