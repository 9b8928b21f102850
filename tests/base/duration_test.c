#include "base/duration.h"
#include "support/test.h"

#include <errno.h>

static void reads_each_unit(void **state)
{
	static const struct {
		const char *text;
		uint64_t ms;
	} cases[] = {
		{ "0", 0 },          { "90", 90000 },      { "90s", 90000 },
		{ "0.1", 100 },      { "250ms", 250 },     { "1.5m", 90000 },
		{ "15min", 900000 }, { "12 h", 43200000 }, { "7d", 604800000 },
	};
	uint64_t ms;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_ok(duration_parse(cases[i].text, &ms));
		assert_int_equal(ms, cases[i].ms);
	}
}

static void refuses_the_rest(void **state)
{
	static const char *const wrong[] = { "",    "s",  "-1", "1e3",  "0x10",
					     "1,5", "1.", "5M", "1h30m" };
	uint64_t ms = 7;

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(duration_parse(wrong[i], &ms), -EINVAL);
	assert_int_equal(duration_parse("99999999999999999999d", &ms), -ERANGE);
	assert_int_equal(ms, 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_each_unit),
		cmocka_unit_test(refuses_the_rest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
