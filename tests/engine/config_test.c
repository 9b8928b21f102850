/* Options that change while a store is open, and the text that a program keeps in it. */
#include "store_fixture.h"

#include "db/db.h"
#include "lsm_check.h"
#include "lsm_config.h"
#include "support/random.h"

#define VALUE_SIZE (16 * KIB)

static struct lsm_config config_in(struct lsm_storage *storage)
{
	struct lsm_options options = { .storage = storage };
	struct lsm_config config;

	assert_ok(lsm_config_read(NULL, &options, &config, NULL));
	return config;
}

static void expect_config(struct store_fixture *f, const char *text)
{
	struct lsm_config config;

	lsm_config_get(f->db, &config);
	assert_string_equal(config.text, text);
	assert_string_equal(config_in(f->storage).text, text);
}

/* Puts values that do not compress, from `first` on, until the store is full. Returns the end. */
static unsigned fill(struct lsm *db, unsigned first)
{
	static uint8_t value[VALUE_SIZE];
	int r;

	do {
		random_fill(&(struct random){ first }, value, sizeof(value));
		r = lsm_put(db, 0, numbered_key(first).text, NUMBERED_KEY_SIZE, value,
			    sizeof(value), NULL);
	} while (r == 0 && ++first < 10000);
	assert_int_equal(r, -ENOSPC);
	return first;
}

static void the_text_outlives_rewrites_of_the_manifest(void **state)
{
	struct store_fixture *f = *state;
	char text[LSM_CONFIG_MAX + 2] = "";

	expect_config(f, "");
	for (int i = 0; i < 40; i++) {
		memset(text, 'a' + i % 2, LSM_CONFIG_MAX);
		assert_ok(lsm_config_set(f->db, text));
		expect_config(f, text);
	}
	assert_in_range(memory_size_of(f->storage, "MANIFEST"), 1, 20 * LSM_CONFIG_MAX);
	store_reopen(f);
	expect_config(f, text);

	text[LSM_CONFIG_MAX] = 'c';
	assert_int_equal(lsm_config_set(f->db, text), -E2BIG);
	assert_ok(lsm_config_set(f->db, ""));
	f->options.create = false;
	f->options.read_only = true;
	store_reopen(f);
	expect_config(f, "");
	assert_int_equal(lsm_config_set(f->db, "late"), -EROFS);
	assert_int_equal(lsm_tune(f->db, &f->options, NULL), -EROFS);
}

static void setting_what_is_there_writes_nothing(void **state)
{
	struct store_fixture *f = *state;
	uint64_t before = memory_storage_digest(f->storage);

	assert_ok(lsm_config_set(f->db, ""));
	expect_config(f, "");
	assert_int_equal(memory_storage_digest(f->storage), before);
}

static void crash_now(void *context, const struct memory_call *call, struct memory_outcome *outcome)
{
	for (uint64_t seed = 0; seed < 8; seed++) {
		CLEANUP(storage_freep)
		struct lsm_storage *image = memory_image(context, CRASH_RANDOM, seed);
		struct lsm_config config = config_in(image);

		assert_true(strcmp(config.text, "old") == 0 || strcmp(config.text, "new") == 0);
	}
}

static void a_crash_leaves_the_old_text_or_the_new(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *image = NULL;
	struct store_fixture *f = *state;

	assert_ok(lsm_config_set(f->db, "old"));
	memory_storage_set_hook(f->storage, crash_now, f->storage);
	assert_ok(lsm_config_set(f->db, "new"));
	memory_storage_set_hook(f->storage, NULL, NULL);
	image = memory_image(f->storage, CRASH_DROP_ALL, 0);
	assert_string_equal(config_in(image).text, "new");
}

static void a_failed_allocation_changes_nothing(void **state)
{
	struct store_fixture *f = *state;
	int r = -ENOMEM;

	assert_ok(lsm_config_set(f->db, "old"));
	for (uint64_t n = 0; r == -ENOMEM; n++) {
		expect_config(f, "old");
		alloc_faults_arm(n, false);
		r = lsm_config_set(f->db, "new");
		alloc_faults_disarm();
	}
	assert_ok(r);
	expect_config(f, "new");
}

/* Release 0.1 repeats every generation that it has met. */
static void the_highest_generation_counts_wherever_it_stands(void **state)
{
	static const char *const items[] = { "\2\3new", "\1\3old", "\3\77short" };
	struct store_fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
		struct edit_field field = {
			FIELD_FEATURE, .feature = { FEATURE_OPTIONAL, slice_of_string("config"),
						    slice_of_string(items[i]) }
		};

		assert_ok(
			version_set_apply(db_versions(f->db),
					  &(struct version_edit){ .cause = "", .field = &field }));
	}
	store_reopen(f);
	expect_config(f, "new");
}

static void a_checkpoint_and_a_rollback_keep_the_present_text(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *fork = memory_new();
	struct lsm_checkpoint_options how = { .snapshot = "early", .storage = fork };
	struct store_fixture *f = *state;
	struct lsm_config origin, copy;

	assert_ok(lsm_config_set(f->db, "old"));
	assert_ok(lsm_snapshot_create(f->db, "early", NULL));
	store_put(f->db, 1, 'a', 10);
	assert_ok(lsm_config_set(f->db, "new"));
	assert_ok(lsm_checkpoint(f->db, NULL, &how, NULL));
	origin = config_in(f->storage);
	copy = config_in(fork);
	assert_string_equal(copy.text, "new");
	assert_memory_not_equal(copy.store_id, origin.store_id, sizeof(copy.store_id));

	assert_ok(lsm_close(TAKE(f->db)));
	assert_ok(lsm_rollback(NULL, &f->options,
			       &(struct lsm_rollback_options){ .snapshot = "early" }, NULL));
	store_reopen(f);
	expect_config(f, "new");
}

static void a_repair_takes_the_text_from_any_intact_edit(void **state)
{
	static const char *const copies[] = { "MANIFEST", "MANIFEST.copy" };
	struct store_fixture *f = *state;
	uint64_t first_edit = (uint64_t)memory_size_of(f->storage, "MANIFEST") / 2;
	struct lsm_config config;

	store_put(f->db, 1, 'a', 10);
	assert_ok(lsm_config_set(f->db, "kept"));
	assert_ok(lsm_close(TAKE(f->db)));
	assert_ok(memory_storage_flip(f->storage, copies[0], first_edit, 1));
	assert_string_equal(config_in(f->storage).text, "kept");

	assert_ok(memory_storage_flip(f->storage, copies[1], first_edit, 1));
	assert_int_equal(lsm_config_read(NULL, &f->options, &config, NULL), -EUCLEAN);
	f->options.create = false;
	assert_ok(lsm_repair(NULL, &f->options, NULL, NULL, NULL));
	store_reopen(f);
	expect_config(f, "kept");
}

static void the_text_changes_on_a_full_host(void **state)
{
	struct store_fixture *f = *state;
	char text[2000] = "";

	memory_storage_set_limit(f->storage, 4 * MIB);
	store_reopen(f);
	fill(f->db, 0);
	for (int i = 0; i < 300; i++) {
		memset(text, 'a' + i % 2, sizeof(text) - 1);
		assert_ok(lsm_config_set(f->db, text));
	}
	store_reopen(f);
	expect_config(f, text);
}

static void tune_capacity(struct store_fixture *f, uint64_t capacity)
{
	f->options.capacity = capacity;
	assert_ok(lsm_tune(f->db, &f->options, NULL));
}

static void a_new_capacity_holds_at_once(void **state)
{
	struct store_fixture *f = *state;
	unsigned end;

	/* With these sizes the reserve alone is larger than the capacities below. */
	f->options.memtable_size = f->options.segment_size = 32 * MIB;
	store_reopen(f);
	store_put(f->db, 0, 'a', 100);

	tune_capacity(f, 4 * MIB);
	end = fill(f->db, 0);
	assert_in_range(end * VALUE_SIZE, 3 * MIB, 4 * MIB);
	assert_in_range(memory_storage_used(f->storage), 3 * MIB, 4 * MIB);
	assert_ok(lsm_config_set(f->db, "more"));

	tune_capacity(f, 8 * MIB);
	end = fill(f->db, end);
	assert_in_range(end * VALUE_SIZE, 7 * MIB, 8 * MIB);

	f->options.capacity = 1;
	assert_int_equal(lsm_tune(f->db, &f->options, NULL), -EINVAL);
	assert_int_equal(fill(f->db, end), end);
}

static void deletes_lead_out_from_under_a_lowered_capacity(void **state)
{
	struct store_fixture *f = *state;

	/* Far below what is used, and just above it. */
	for (int far = 0; far < 2; far++) {
		struct lsm_space space;
		unsigned end;

		tune_capacity(f, 8 * MIB);
		end = fill(f->db, 0);
		assert_ok(lsm_space(f->db, &space));
		tune_capacity(f, far ? 2 * MIB : space.used + 1);
		assert_ok(lsm_config_set(f->db, far ? "far" : "near"));
		assert_int_equal(fill(f->db, end), end);

		store_delete_range(f->db, 0, end);
		assert_in_range(fill(f->db, 0) * VALUE_SIZE, f->options.capacity / 2,
				f->options.capacity);
		assert_true(memory_storage_used(f->storage) <= f->options.capacity);
	}
}

static uint64_t stored_size_with(struct store_fixture *f, enum lsm_codec codec, unsigned level)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	CLEANUP(buffer_release) struct buffer text = { 0 };
	struct random random = { 1 };

	while (text.size < 60 * KIB)
		buffer_printf(&text, "word%u ", (unsigned)(random_next(&random) % 300));
	f->options.codec = codec;
	f->options.zstd_level = level;
	assert_ok(lsm_tune(f->db, &f->options, NULL));
	assert_ok(lsm_put(f->db, 0, "k", 1, text.data, text.size, NULL));
	assert_int_equal(lsm_get(f->db, NULL, 0, "k", 1, &value), 1);
	assert_memory_equal(value.data, text.data, text.size);
	return lsm_value_stored_size(&value);
}

static void a_new_codec_and_level_hold_at_once(void **state)
{
	struct store_fixture *f = *state;

	assert_true(stored_size_with(f, LSM_CODEC_NONE, 0) >= 60 * KIB);
	assert_true(stored_size_with(f, LSM_CODEC_LZ4, 0) > stored_size_with(f, LSM_CODEC_ZSTD, 1));
	assert_true(stored_size_with(f, LSM_CODEC_ZSTD, 1) >
		    stored_size_with(f, LSM_CODEC_ZSTD, LSM_ZSTD_LEVEL_MAX));
	assert_int_equal(stored_size_with(f, LSM_CODEC_ZSTD, 0),
			 stored_size_with(f, LSM_CODEC_ZSTD, 3));

	f->options.zstd_level = LSM_ZSTD_LEVEL_MAX + 1;
	assert_int_equal(lsm_tune(f->db, &f->options, NULL), -EINVAL);
}

static void *compact(void *db)
{
	return lsm_compact(db) == 0 ? db : NULL;
}

/* At the first rate this would take days, whenever the change comes. */
static void a_new_rate_frees_a_waiting_compaction(void **state)
{
	struct store_fixture *f = *state;
	pthread_t thread;
	void *result;

	f->options.background_rate = 1;
	f->options.manual = false;
	store_reopen(f);
	for (int run = 0; run < 3; run++) {
		for (unsigned i = 0; i < 2000; i++)
			store_put(f->db, i, run, 100);
		assert_ok(lsm_flush(f->db));
	}
	assert_ok(pthread_create(&thread, NULL, compact, f->db));
	for (unsigned i = 0; i < 200; i++) {
		tune_capacity(f, (64 + i % 2 * 64) * MIB);
		store_put(f->db, i, 'b', VALUE_SIZE);
	}
	f->options.background_rate = 0;
	assert_ok(lsm_tune(f->db, &f->options, NULL));
	assert_ok(pthread_join(thread, &result));
	assert_non_null(result);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_test(the_text_outlives_rewrites_of_the_manifest),
		store_test(setting_what_is_there_writes_nothing),
		store_test(a_crash_leaves_the_old_text_or_the_new),
		store_test(a_failed_allocation_changes_nothing),
		store_test(the_highest_generation_counts_wherever_it_stands),
		store_test(a_checkpoint_and_a_rollback_keep_the_present_text),
		store_test(a_repair_takes_the_text_from_any_intact_edit),
		store_test(the_text_changes_on_a_full_host),
		store_test(a_new_capacity_holds_at_once),
		store_test(deletes_lead_out_from_under_a_lowered_capacity),
		store_test(a_new_codec_and_level_hold_at_once),
		store_test(a_new_rate_frees_a_waiting_compaction),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
