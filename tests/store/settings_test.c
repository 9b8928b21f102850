/* Settings as a store from anywhere may have them. */
#include "support/test.h"

#include "fs_settings.h"

#define OWN "@store=00000000000000000000000000000000\n"

static bool apply(const char *text, struct fs_settings *settings, struct options *options)
{
	struct lsm_config config = { .text = "" };
	struct lsm_error error;

	snprintf(config.text, sizeof(config.text), "%s", text);
	*settings = (struct fs_settings){ .home = "", .store = "/" };
	fs_settings_take(settings, &config);
	options_init(options);
	return fs_settings_apply(settings, options, &error);
}

static void only_what_concerns_the_store_counts_without_approval(void **state)
{
	static const char *const endings[] = { "", "=", "=yes", "=7", "=8M", "=zstd", ",suid" };
	struct options defaults, options;
	struct fs_settings settings;
	char text[200];

	options_init(&defaults);
	FOR_EACH_OPTION(tried) {
		for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
			snprintf(text, sizeof(text), OWN "%s%s\nsize=1G,allow_other\n", tried->name,
				 endings[i]);
			assert_false(apply(text, &settings, &options));
			assert_int_equal(options.labels.size, 0);
			FOR_EACH_OPTION(row)
				if (row->storage != OPTION_STORED)
					assert_false(option_differs(&options, &defaults, row));
		}
	}
}

static void nothing_that_widens_access_or_runs_a_command_can_be_stored(void **state)
{
	static const char *const names[] = { "allow_other", "suid",    "dev",      "exec",
					     "key_command", "keyfile", "takeover", "context" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_int_equal(option_find(names[i])->storage, OPTION_PER_MOUNT);
}

static void an_unknown_setting_is_passed_over_and_kept_until_it_is_unset(void **state)
{
	CLEANUP(buffer_release) struct buffer edits = { 0 };
	struct fs_settings settings;
	struct options options;
	struct lsm_error error;

	assert_false(apply("size=1G\ncompress=later\nlater=1", &settings, &options));
	assert_int_equal(options.fs.lsm.capacity, GIB);
	assert_int_equal(options.fs.lsm.codec, LSM_CODEC_LZ4);

	fs_edits_set(&edits, "size", "2048M");
	assert_ok(fs_settings_edit(&settings, buffer_slice(&edits), &error));
	assert_string_equal(settings.config.text, "compress=later\nlater=1\nsize=2G\n");
	fs_edits_unset(&edits, "later");
	fs_edits_unset(&edits, "compress");
	assert_ok(fs_settings_edit(&settings, buffer_slice(&edits), &error));
	assert_string_equal(settings.config.text, "size=2G\n");
}

static void a_text_that_leaves_no_room_is_no_way_round(void **state)
{
	CLEANUP(buffer_release) struct buffer edits = { 0 };
	char text[LSM_CONFIG_MAX + 1] = OWN "grace=";
	struct fs_settings settings;
	struct options options;
	struct lsm_error error;

	memset(text + strlen(text), '0', LSM_CONFIG_MAX - strlen(text));
	assert_true(apply(text, &settings, &options));
	assert_int_not_equal(options.remote.grace_ms, 0);
	fs_edits_set(&edits, "size", "1G");
	assert_int_equal(fs_settings_edit(&settings, buffer_slice(&edits), &error), -E2BIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_what_concerns_the_store_counts_without_approval),
		cmocka_unit_test(nothing_that_widens_access_or_runs_a_command_can_be_stored),
		cmocka_unit_test(an_unknown_setting_is_passed_over_and_kept_until_it_is_unset),
		cmocka_unit_test(a_text_that_leaves_no_room_is_no_way_round),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
