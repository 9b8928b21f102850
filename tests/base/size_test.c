#include "base/size.h"
#include "support/test.h"

#include <errno.h>

static void reads_sizes_as_typed(void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{ "0", 0 },          { "4096", 4096 },
		{ "7b", 7 },         { "512M", 512 * MIB },
		{ "1g", GIB },       { "1.5GiB", 1536 * MIB },
		{ "2 GB", 2 * GIB }, { "9223372036854775807", INT64_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t bytes;

		assert_ok(size_parse(cases[i].text, &bytes));
		assert_int_equal(bytes, cases[i].bytes);
	}
}

static void refuses_what_is_no_size(void **state)
{
	static const char *const malformed[] = { "", "-1", "M", "1.5", "1.M", "1X", "1Mi", "1MBs" };
	static const char *const huge[] = { "8E", "9223372036854775808",
					    "99999999999999999999999" };
	uint64_t bytes = 1;

	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
		assert_int_equal(size_parse(malformed[i], &bytes), -EINVAL);
	for (size_t i = 0; i < ARRAY_SIZE(huge); i++)
		assert_int_equal(size_parse(huge[i], &bytes), -ERANGE);
	assert_int_equal(bytes, 1);
}

static void writes_sizes_in_the_nearest_unit(void **state)
{
	assert_string_equal(size_format(1023).text, "1023 B");
	assert_string_equal(size_format(1024).text, "1.0 KiB");
	assert_string_equal(size_format(MIB - 1).text, "1.0 MiB");
	assert_string_equal(size_format(1536 * MIB).text, "1.5 GiB");
	assert_string_equal(size_format(UINT64_MAX).text, "16.0 EiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_sizes_as_typed),
		cmocka_unit_test(refuses_what_is_no_size),
		cmocka_unit_test(writes_sizes_in_the_nearest_unit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
