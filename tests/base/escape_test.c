#include "base/escape.h"
#include "support/test.h"

static void keeps_printable_text(void **state)
{
	const char *text = "plain \"caf\xc3\xa9\" \xe6\x97\xa5 \xf0\x9f\x98\x80";

	assert_string_equal(escape(text).text, text);
}

static void hides_what_steers_a_terminal(void **state)
{
	assert_string_equal(escape("a\n\t\\\x1b[2J\x7f").text, "a\\n\\t\\\\\\x1b[2J\\x7f");
	assert_string_equal(escape_slice(slice_of("\0", 1)).text, "\\x00");
	assert_string_equal(escape("\xc2\x9b").text, "\\xc2\\x9b");
	assert_string_equal(escape("\xe2\x80\xa8").text, "\\xe2\\x80\\xa8");
}

static void hides_malformed_utf8(void **state)
{
	assert_string_equal(escape("\xff\x80").text, "\\xff\\x80");
	assert_string_equal(escape("\xc0\xaf").text, "\\xc0\\xaf");
	assert_string_equal(escape("\xe6\x97").text, "\\xe6\\x97");
	assert_string_equal(escape("\xed\xa0\x80").text, "\\xed\\xa0\\x80");
	assert_string_equal(escape("\xf4\x90\x80\x80").text, "\\xf4\\x90\\x80\\x80");
}

static void cuts_only_the_fixed_form_short(void **state)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	uint8_t bytes[1000] = { 0 };
	struct escaped_text cut = escape_slice(slice_of(bytes, sizeof(bytes)));

	assert_string_equal(cut.text + strlen(cut.text) - 7, "\\x00...");

	escape_append(&out, slice_of(bytes, sizeof(bytes)));
	assert_int_equal(out.size, 4000);
	assert_int_equal(strlen((const char *)out.data), 4000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keeps_printable_text),
		cmocka_unit_test(hides_what_steers_a_terminal),
		cmocka_unit_test(hides_malformed_utf8),
		cmocka_unit_test(cuts_only_the_fixed_form_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
