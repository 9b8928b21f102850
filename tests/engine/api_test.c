/* The limits and the errors that lsm.h states. */
#include "lsm.h"

#include "format/hash.h"
#include "format/header.h"
#include "support/storage/memory.h"
#include "support/test.h"
#include "support/tmpdir.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATH "the-store"
#define VERSION_OFFSET 8

enum {
	PLAIN,
	COUNTERS
};

static const struct lsm_tree_options trees[] = {
	{ .name = "plain" },
	{ .name = "counters", .merge = &lsm_merge_add64 },
	{ .name = "added later" },
};

struct fixture {
	struct lsm_options options;
	struct lsm *db;
	struct lsm_batch *batch;
	/* LSM_BATCH_MAX of them, which take no memory until they are read. */
	const uint8_t *zeros;
};

static void open_store(struct fixture *f)
{
	assert_ok(lsm_open(PATH, &f->options, &f->db, NULL));
	assert_ok(lsm_batch_new(f->db, &f->batch));
}

static void close_store(struct fixture *f)
{
	if (f->batch)
		lsm_batch_free(TAKE(f->batch));
	assert_ok(lsm_close(TAKE(f->db)));
}

static int set_up(void **state)
{
	struct fixture *f = calloc(1, sizeof(*f));

	assert_non_null(f);
	f->zeros = mmap(NULL, LSM_BATCH_MAX, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_true(f->zeros != MAP_FAILED);

	lsm_options_init(&f->options);
	f->options.create = f->options.manual = true;
	f->options.trees = trees;
	f->options.tree_count = 2;
	assert_ok(memory_storage_new(&f->options.storage));
	*state = f;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	close_store(f);
	storage_free(f->options.storage);
	munmap((void *)f->zeros, LSM_BATCH_MAX);
	free(f);
	return 0;
}

static void make_closed_store(struct fixture *f)
{
	open_store(f);
	assert_ok(lsm_put(f->db, PLAIN, "key", 3, "value", 5, NULL));
	close_store(f);
}

static int has_key(struct lsm *db, const void *key, size_t size)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

	return lsm_find(db, NULL, PLAIN, key, size, &value);
}

/* The open must fail with `expected`, say `word`, and change neither the files nor its output. */
static void expect_refusal(const struct lsm_options *options, int expected, const char *word)
{
	uint64_t changes = memory_storage_calls(options->storage, CALLS_CHANGING);
	struct lsm_error error = { "" };
	struct lsm *db = NULL;

	assert_int_equal(lsm_open(PATH, options, &db, &error), expected);
	if (!strstr(error.message, word))
		fail_msg("\"%s\" does not say \"%s\"", error.message, word);
	assert_int_equal(lsm_open(PATH, options, &db, NULL), expected);
	assert_null(db);
	assert_int_equal(memory_storage_calls(options->storage, CALLS_CHANGING), changes);
}

static void refuses_a_missing_store_without_create(void **state)
{
	struct fixture *f = *state;
	CLEANUP(tmpdir_remove) struct tmpdir dir = tmpdir_make();
	struct tmpdir absent = tmpdir_join(&dir, "absent");
	struct lsm_options options;

	f->options.create = false;
	expect_refusal(&f->options, -ENOENT, PATH);

	lsm_options_init(&options);
	options.create = false;
	assert_int_equal(lsm_open(absent.path, &options, &f->db, NULL), -ENOENT);

	options.create = true;
	options.block_size = 0;
	assert_int_equal(lsm_open(absent.path, &options, &f->db, NULL), -EINVAL);
	assert_int_equal(access(absent.path, F_OK), -1);
}

static void refuses_a_directory_that_holds_something_else(void **state)
{
	struct fixture *f = *state;

	assert_ok(memory_storage_put(f->options.storage, "notes.txt", slice_of_string("mine")));
	expect_refusal(&f->options, -ENOTEMPTY, PATH);
}

static void a_writer_excludes_everyone_and_readers_only_writers(void **state)
{
	struct fixture *f = *state;
	struct lsm_options reading = f->options;
	struct lsm *first, *second;

	reading.create = false;
	reading.read_only = true;

	open_store(f);
	assert_ok(lsm_put(f->db, PLAIN, "key", 3, "value", 5, NULL));
	expect_refusal(&f->options, -EBUSY, PATH);
	expect_refusal(&reading, -EBUSY, PATH);

	reading.unlocked = true;
	assert_ok(lsm_open(PATH, &reading, &first, NULL));
	assert_int_equal(has_key(first, "key", 3), 1);
	assert_ok(lsm_close(first));
	close_store(f);

	reading.unlocked = false;
	assert_ok(lsm_open(PATH, &reading, &first, NULL));
	assert_ok(lsm_open(PATH, &reading, &second, NULL));
	assert_ok(lsm_close(first));
	expect_refusal(&f->options, -EBUSY, PATH);
	assert_ok(lsm_close(second));
	open_store(f);
}

/* Gives a file a well-formed header of format version 77. */
static void make_futuristic(struct lsm_storage *storage, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	const size_t summed = FILE_HEADER_SIZE - CHECKSUM_SIZE;

	assert_ok(memory_storage_get(storage, name, &bytes));
	store_le32(bytes.data + VERSION_OFFSET, 77);
	store_le64(bytes.data + summed, hash_bytes(slice_of(bytes.data, summed)));
	assert_ok(memory_storage_put(storage, name, buffer_slice(&bytes)));
}

static void refuses_an_unknown_format_version_by_name(void **state)
{
	struct fixture *f = *state;

	make_closed_store(f);
	make_futuristic(f->options.storage, "MANIFEST");
	make_futuristic(f->options.storage, "MANIFEST.copy");
	expect_refusal(&f->options, -EPROTONOSUPPORT, "77");
}

static void refuses_a_store_with_both_manifests_damaged(void **state)
{
	struct fixture *f = *state;

	make_closed_store(f);
	assert_ok(memory_storage_flip(f->options.storage, "MANIFEST", FILE_HEADER_SIZE + 20, 1));
	assert_ok(
		memory_storage_flip(f->options.storage, "MANIFEST.copy", FILE_HEADER_SIZE + 20, 1));
	expect_refusal(&f->options, -EUCLEAN, "MANIFEST");
}

static void does_not_create_over_a_store_that_lost_its_manifests(void **state)
{
	struct fixture *f = *state;

	make_closed_store(f);
	assert_ok(storage_remove(f->options.storage, "MANIFEST"));
	assert_ok(storage_remove(f->options.storage, "MANIFEST.copy"));
	expect_refusal(&f->options, -EUCLEAN, PATH);
}

static int damage_key_in_segment(void *storage, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	const uint8_t *key;

	assert_ok(memory_storage_get(storage, name, &bytes));
	key = strstr(name, ".log") && bytes.size > 0 ? memmem(bytes.data, bytes.size, "victim", 6)
						     : NULL;
	return key ? memory_storage_flip(storage, name, (uint64_t)(key - bytes.data), 1) : 0;
}

static void refuses_a_log_damaged_before_a_sync_unless_salvaging(void **state)
{
	struct fixture *f = *state;
	struct lsm_storage *image;

	open_store(f);
	assert_ok(lsm_put(f->db, PLAIN, "victim", 6, "", 0, NULL));
	assert_ok(lsm_sync(f->db));
	assert_ok(lsm_put(f->db, PLAIN, "later", 5, "", 0, NULL));
	assert_ok(lsm_sync(f->db));
	assert_ok(memory_storage_crash(f->options.storage, CRASH_KEEP_ALL, 0, &image));
	close_store(f);
	storage_free(f->options.storage);
	f->options.storage = image;

	assert_ok(storage_list(image, damage_key_in_segment, image));
	expect_refusal(&f->options, -EUCLEAN, ".log");

	f->options.create = false;
	f->options.read_only = f->options.salvage = true;
	open_store(f);
	assert_int_equal(has_key(f->db, "later", 5), 1);
}

static void expect_wrong(const struct lsm_options *options, const char *word)
{
	struct lsm_error error = { "" };

	assert_int_equal(lsm_options_check(options, &error), -EINVAL);
	if (!strstr(error.message, word))
		fail_msg("\"%s\" does not say \"%s\"", error.message, word);
	expect_refusal(options, -EINVAL, word);
}

#define EXPECT_WRONG(base, field, value, word)                                                     \
	do {                                                                                       \
		struct lsm_options changed = (base);                                               \
		changed.field = (value);                                                           \
		expect_wrong(&changed, (word));                                                    \
	} while (0)

static void names_the_option_that_is_wrong(void **state)
{
	struct fixture *f = *state;

	assert_ok(lsm_options_check(&f->options, NULL));
	EXPECT_WRONG(f->options, unlocked, true, "unlocked");
	EXPECT_WRONG(f->options, salvage, true, "salvage");
	EXPECT_WRONG(f->options, durability, (enum lsm_durability)9, "durability");
	EXPECT_WRONG(f->options, codec, (enum lsm_codec)9, "codec");
	EXPECT_WRONG(f->options, compaction, (enum lsm_compaction)9, "compaction");
	EXPECT_WRONG(f->options, capacity, 1, "capacity");
	EXPECT_WRONG(f->options, memtable_size, 0, "memtable");
	EXPECT_WRONG(f->options, segment_size, 0, "segment");
	EXPECT_WRONG(f->options, table_size, 0, "table");
	EXPECT_WRONG(f->options, block_size, 0, "block");
	EXPECT_WRONG(f->options, block_size, GIB, "block");
	EXPECT_WRONG(f->options, inline_threshold, LSM_INLINE_MAX + 1, "inline");
	EXPECT_WRONG(f->options, bloom_bits, 1000, "bloom");
	EXPECT_WRONG(f->options, compaction_threads, 100000, "threads");
	EXPECT_WRONG(f->options, open_files_max, 0, "open_files");
	EXPECT_WRONG(f->options, trees, NULL, "tree");
}

static void refuses_malformed_trees(void **state)
{
	static const struct lsm_merge_operator no_function = { .name = "idle" };
	struct fixture *f = *state;
	char long_name[LSM_NAME_MAX + 2] = "";
	const struct lsm_tree_options wrong[] = {
		{ .name = NULL },
		{ .name = "" },
		{ .name = long_name },
		{ .name = "plain" },
		{ .name = "b", .merge = &no_function },
		{ .name = "b", .inline_threshold = LSM_INLINE_MAX + 1 },
		{ .name = "b", .prefix_size = LSM_KEY_MAX + 1 },
	};

	memset(long_name, 'n', LSM_NAME_MAX + 1);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		const struct lsm_tree_options pair[] = { trees[PLAIN], wrong[i] };

		EXPECT_WRONG(f->options, trees, pair, "tree");
	}
}

static void takes_the_most_trees_and_no_more(void **state)
{
	struct fixture *f = *state;
	struct lsm_tree_options many[LSM_TREES_MAX + 1];
	char names[LSM_TREES_MAX + 1][4];

	for (unsigned i = 0; i <= LSM_TREES_MAX; i++) {
		snprintf(names[i], sizeof(names[i]), "%u", i);
		many[i] = (struct lsm_tree_options){ .name = names[i] };
	}
	f->options.trees = many;
	EXPECT_WRONG(f->options, tree_count, LSM_TREES_MAX + 1, "tree");

	f->options.tree_count = LSM_TREES_MAX;
	open_store(f);
	memset(names, 0, sizeof(names));
	assert_ok(lsm_put(f->db, LSM_TREES_MAX - 1, "key", 3, "", 0, NULL));
	assert_ok(lsm_compact(f->db));
	assert_string_equal(lsm_tree_name(f->db, LSM_TREES_MAX - 1), "31");
}

static void trees_may_be_added_but_not_changed(void **state)
{
	struct fixture *f = *state;
	const struct lsm_merge_operator other = { .name = "other", .merge = lsm_merge_add64.merge };
	const struct lsm_tree_options changes[][2] = {
		{ trees[COUNTERS], trees[PLAIN] },
		{ trees[PLAIN], { .name = "renamed", .merge = &lsm_merge_add64 } },
		{ trees[PLAIN], { .name = "counters", .merge = &other } },
	};

	make_closed_store(f);
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		f->options.trees = changes[i];
		expect_refusal(&f->options, -EINVAL, "tree");
	}

	f->options.trees = trees;
	f->options.tree_count = 3;
	open_store(f);
	assert_int_equal(lsm_tree_count(f->db), 3);
	assert_string_equal(lsm_tree_name(f->db, 2), "added later");
	assert_int_equal(has_key(f->db, "key", 3), 1);
}

static void a_store_without_trees_gets_a_default_one(void **state)
{
	struct fixture *f = *state;

	f->options.trees = NULL;
	f->options.tree_count = 0;
	open_store(f);
	assert_int_equal(lsm_tree_count(f->db), 1);
	assert_string_equal(lsm_tree_name(f->db, 0), "default");
}

/* The batch holds a fault. Nothing of it may be written, and it must be usable once cleared. */
static void expect_rejected_batch(struct fixture *f, int expected)
{
	uint64_t changes = memory_storage_calls(f->options.storage, CALLS_CHANGING);
	uint64_t sequence = lsm_sequence(f->db);

	lsm_batch_put(f->batch, PLAIN, "innocent", 8, "", 0);
	assert_int_equal(lsm_write(f->db, f->batch, NULL), expected);
	assert_int_equal(lsm_write(f->db, f->batch, NULL), expected);
	assert_int_equal(has_key(f->db, "innocent", 8), 0);
	assert_int_equal(lsm_sequence(f->db), sequence);
	assert_int_equal(memory_storage_calls(f->options.storage, CALLS_CHANGING), changes);

	lsm_batch_clear(f->batch);
	lsm_batch_put(f->batch, PLAIN, "next", 4, "", 0);
	assert_ok(lsm_write(f->db, f->batch, NULL));
}

static void rejects_batches_past_the_limits(void **state)
{
	struct fixture *f = *state;

	open_store(f);
	lsm_batch_put(f->batch, PLAIN, f->zeros, LSM_KEY_MAX + 1, "", 0);
	lsm_batch_put_borrowed(f->batch, PLAIN, "k", 1, f->zeros, LSM_VALUE_MAX + 1);
	expect_rejected_batch(f, -ENAMETOOLONG);
	lsm_batch_delete(f->batch, PLAIN, f->zeros, LSM_KEY_MAX + 1);
	expect_rejected_batch(f, -ENAMETOOLONG);
	lsm_batch_delete_range(f->batch, PLAIN, "", 0, f->zeros, 2 * LSM_KEY_MAX);
	expect_rejected_batch(f, -ENAMETOOLONG);

	lsm_batch_put(f->batch, PLAIN, "k", 1, f->zeros, LSM_VALUE_MAX + 1);
	expect_rejected_batch(f, -EFBIG);
	lsm_batch_merge(f->batch, COUNTERS, "k", 1, f->zeros, LSM_INLINE_MAX + 8);
	expect_rejected_batch(f, -EFBIG);

	for (size_t size = 0; size <= LSM_BATCH_MAX; size += LSM_VALUE_MAX)
		lsm_batch_put_borrowed(f->batch, PLAIN, "k", 1, f->zeros, LSM_VALUE_MAX);
	expect_rejected_batch(f, -E2BIG);
}

static void rejects_operations_that_make_no_sense(void **state)
{
	struct fixture *f = *state;
	struct lsm_value value;
	struct lsm_iter *iter;

	open_store(f);
	lsm_batch_put(f->batch, 2, "k", 1, "", 0);
	expect_rejected_batch(f, -EINVAL);
	lsm_batch_merge(f->batch, PLAIN, "k", 1, f->zeros, 8);
	expect_rejected_batch(f, -EINVAL);

	assert_int_equal(lsm_get(f->db, NULL, 2, "k", 1, &value), -EINVAL);
	assert_int_equal(lsm_iter_new(f->db, 2, &(struct lsm_iter_options){ 0 }, &iter), -EINVAL);
	assert_int_equal(has_key(f->db, f->zeros, LSM_KEY_MAX + 1), -ENAMETOOLONG);
}

static void rejects_parts_that_lie_outside_their_value(void **state)
{
	static const size_t sizes[] = { 10, 100000 };
	struct fixture *f = *state;
	struct lsm_gather *gather;
	uint8_t bytes[2];

	open_store(f);
	assert_ok(lsm_gather_new(f->db, &gather));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
		const size_t offsets[] = { sizes[i] - 1, sizes[i] + 1, SIZE_MAX };

		assert_ok(lsm_put(f->db, PLAIN, "k", 1, f->zeros, sizes[i], NULL));
		assert_int_equal(lsm_find(f->db, NULL, PLAIN, "k", 1, &value), 1);
		for (size_t j = 0; j < ARRAY_SIZE(offsets); j++) {
			assert_int_equal(lsm_value_read(&value, offsets[j], 2, bytes), -EINVAL);
			assert_int_equal(lsm_gather_add(gather, &value, offsets[j], 2, bytes),
					 -EINVAL);
			lsm_batch_put_part(f->batch, PLAIN, "part", 4, &value, offsets[j], 2);
			expect_rejected_batch(f, -EINVAL);
		}
	}
	lsm_gather_free(gather);
}

static void keeps_what_is_just_within_the_limits(void **state)
{
	struct fixture *f = *state;
	struct lsm_value value;
	uint8_t last = 1;

	open_store(f);
	lsm_batch_put_borrowed(f->batch, PLAIN, f->zeros, LSM_KEY_MAX, f->zeros, LSM_VALUE_MAX);
	lsm_batch_merge(f->batch, COUNTERS, "k", 1, f->zeros, LSM_INLINE_MAX);
	lsm_batch_merge(f->batch, COUNTERS, "k", 1, f->zeros, LSM_INLINE_MAX);
	assert_ok(lsm_write(f->db, f->batch, NULL));
	close_store(f);
	open_store(f);
	assert_ok(lsm_compact(f->db));

	assert_int_equal(lsm_find(f->db, NULL, PLAIN, f->zeros, LSM_KEY_MAX, &value), 1);
	assert_int_equal(value.size, LSM_VALUE_MAX);
	assert_ok(lsm_value_read(&value, LSM_VALUE_MAX - 1, 1, &last));
	assert_int_equal(last, 0);
	lsm_value_release(&value);

	assert_int_equal(lsm_get(f->db, NULL, COUNTERS, "k", 1, &value), 1);
	assert_int_equal(value.size, LSM_INLINE_MAX);
	lsm_value_release(&value);
}

static void limits_the_names_of_snapshots(void **state)
{
	struct fixture *f = *state;
	char name[LSM_NAME_MAX + 2] = "";
	struct lsm_snapshot_info info;

	open_store(f);
	assert_int_equal(lsm_snapshot_create(f->db, name, NULL), -EINVAL);
	memset(name, 'n', LSM_NAME_MAX + 1);
	assert_int_equal(lsm_snapshot_create(f->db, name, NULL), -ENAMETOOLONG);

	name[LSM_NAME_MAX] = '\0';
	assert_ok(lsm_snapshot_create(f->db, name, &info));
	assert_string_equal(info.name, name);
	assert_int_equal(info.id, 1);
}

static void a_read_only_store_writes_nothing(void **state)
{
	struct fixture *f = *state;
	uint64_t changes;

	make_closed_store(f);
	changes = memory_storage_calls(f->options.storage, CALLS_CHANGING);
	f->options.create = false;
	f->options.read_only = true;
	open_store(f);

	assert_int_equal(lsm_put(f->db, PLAIN, "k", 1, "", 0, NULL), -EROFS);
	assert_int_equal(lsm_snapshot_create(f->db, "name", NULL), -EROFS);
	assert_int_equal(lsm_flush(f->db), -EROFS);
	assert_int_equal(lsm_compact(f->db), -EROFS);
	assert_int_equal(lsm_step(f->db), 0);
	assert_int_equal(has_key(f->db, "key", 3), 1);
	close_store(f);
	assert_int_equal(memory_storage_calls(f->options.storage, CALLS_CHANGING), changes);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(refuses_a_missing_store_without_create),
		TEST(refuses_a_directory_that_holds_something_else),
		TEST(a_writer_excludes_everyone_and_readers_only_writers),
		TEST(refuses_an_unknown_format_version_by_name),
		TEST(refuses_a_store_with_both_manifests_damaged),
		TEST(does_not_create_over_a_store_that_lost_its_manifests),
		TEST(refuses_a_log_damaged_before_a_sync_unless_salvaging),
		TEST(names_the_option_that_is_wrong),
		TEST(refuses_malformed_trees),
		TEST(takes_the_most_trees_and_no_more),
		TEST(trees_may_be_added_but_not_changed),
		TEST(a_store_without_trees_gets_a_default_one),
		TEST(rejects_batches_past_the_limits),
		TEST(rejects_operations_that_make_no_sense),
		TEST(rejects_parts_that_lie_outside_their_value),
		TEST(keeps_what_is_just_within_the_limits),
		TEST(limits_the_names_of_snapshots),
		TEST(a_read_only_store_writes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
