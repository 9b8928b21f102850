/* A copy is judged by whole reads and diffs of both stores, which lsm_convert() does not use. */
#include "db/listing.h"
#include "engine/store_fixture.h"
#include "format/hash.h"
#include "lsm_check.h"
#include "lsm_config.h"
#include "lsm_convert.h"
#include "lsm_keys.h"
#include "support/random.h"
#include "support/repeat.h"

#define KEYS 24

/* The tests run in each of the four directions. */
static const struct lsm_master_key *old_key, *new_key;

static int source_setup(void **state)
{
	int r = store_fixture_setup(state);
	struct store_fixture *f = *state;

	if (r < 0 || !old_key)
		return r;

	assert_ok(lsm_close(f->db));
	storage_free(f->storage);
	f->options.storage = f->storage = memory_new();
	memory_storage_set_guard(f->storage, alloc_faults_pause, alloc_faults_resume);
	f->options.key = old_key;
	return lsm_open(NULL, &f->options, &f->db, NULL);
}

#define source_test(test)                                                                          \
	cmocka_unit_test_setup_teardown(test, source_setup, store_fixture_teardown)

struct copy {
	struct lsm_options options;
	struct lsm *db;
	struct lsm_error error;
};

static void copy_release(struct copy *copy)
{
	assert_ok(lsm_close(copy->db));
	storage_free(copy->options.storage);
}

static struct copy copy_of(const struct store_fixture *f)
{
	struct copy copy = { .options = f->options };

	copy.options.storage = memory_new();
	memory_storage_set_guard(copy.options.storage, alloc_faults_pause, alloc_faults_resume);
	copy.options.key = new_key;
	copy.options.create = copy.options.read_only = false;
	return copy;
}

static int convert(struct lsm *source, struct copy *copy)
{
	struct lsm_convert_options how = { copy->options.key, .storage = copy->options.storage };

	return lsm_convert(source, NULL, &how, &copy->error);
}

static void make_read_only(struct store_fixture *f)
{
	f->options.create = false;
	f->options.read_only = true;
	store_reopen(f);
}

static void put_bytes(struct lsm *db, unsigned key, size_t size, struct random *random)
{
	CLEANUP(freep) uint8_t *bytes = malloc(size + 1);
	size_t plain = random_one_in(random, 2) ? random_below(random, size + 1) : 0;

	random_fill(random, bytes, size);
	for (size_t i = 0; i < plain; i++)
		bytes[i] = (uint8_t)(i / 100);
	assert_ok(lsm_put(db, 0, numbered_key(key).text, NUMBERED_KEY_SIZE, bytes, size, NULL));
}

/* With `random`, a part of the value; else all of it. */
static void share(struct lsm *db, unsigned from, unsigned to, struct random *random)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct lsm_batch *batch = NULL;
	size_t offset;

	assert_ok(
		MIN(lsm_find(db, NULL, 0, numbered_key(from).text, NUMBERED_KEY_SIZE, &value), 0));
	offset = random ? random_below(random, value.size + 1) : 0;
	assert_ok(lsm_batch_new(db, &batch));
	lsm_batch_put_part(batch, 0, numbered_key(to).text, NUMBERED_KEY_SIZE, &value, offset,
			   random ? random_below(random, value.size - offset + 1) : value.size);
	assert_ok(lsm_write(db, batch, NULL));
	lsm_batch_free(batch);
}

static void count_up(struct lsm *db)
{
	const uint8_t one[8] = { 1 };
	struct lsm_batch *batch = NULL;

	assert_ok(lsm_batch_new(db, &batch));
	lsm_batch_merge(batch, 0, "counter", 7, one, sizeof(one));
	assert_ok(lsm_write(db, batch, NULL));
	lsm_batch_free(batch);
}

static void change(struct lsm *db, size_t size_max, struct random *random)
{
	unsigned key = (unsigned)random_below(random, KEYS);
	uint64_t choice = random_below(random, 20);

	if (choice < 6)
		put_bytes(db, key, random_below(random, size_max >> random_below(random, 8)),
			  random);
	else if (choice < 14)
		share(db, (unsigned)random_below(random, KEYS), key, choice < 12 ? random : NULL);
	else if (choice < 16)
		count_up(db);
	else if (choice < 19)
		store_delete_range(db, key, key + 1 + (unsigned)random_below(random, 3));
	else
		assert_ok(lsm_compact(db));
}

static void fill(struct store_fixture *f, unsigned rounds, size_t size_max, uint64_t seed)
{
	struct random random = { seed };

	for (unsigned round = 0; round < rounds; round++) {
		assert_ok(lsm_snapshot_create(f->db, numbered_key(round).text, NULL));
		if (random_one_in(&random, 4))
			assert_ok(lsm_snapshot_delete(f->db, numbered_key(round).text));
		f->options.codec = (enum lsm_codec)random_below(&random, 3);
		store_reopen(f);
		for (uint64_t left = random_below(&random, 4) * 8; left > 0; left--)
			change(f->db, size_max, &random);
	}
	make_read_only(f);
}

/* Leaves `handle` NULL for the present, which comes after the snapshots. */
static void open_moment(struct lsm *db, const struct lsm_snapshot_info *infos, size_t count,
			size_t moment, struct lsm_snapshot **handle)
{
	*handle = NULL;
	if (moment < count)
		assert_int_equal(lsm_snapshot_open(db, infos[moment].name, handle, NULL), 1);
}

static void describe_moment(struct lsm *db, const struct lsm_snapshot *moment, struct buffer *out)
{
	struct lsm_iter *iter = NULL;
	struct slice key;
	int r;

	assert_ok(lsm_iter_new(db, 0, &(struct lsm_iter_options){ .snapshot = moment }, &iter));
	for (r = lsm_iter_first(iter); r > 0; r = lsm_iter_next(iter)) {
		bool readable = lsm_iter_load(iter) >= 0;
		const struct lsm_value *value = lsm_iter_value(iter);

		key.data = lsm_iter_key(iter, &key.size);
		encode_bytes(out, key);
		encode_varint(out, value->size);
		encode_le64(out, readable ? hash_bytes(slice_of(value->data, value->size)) : 0);
	}
	assert_ok(r);
	lsm_iter_free(iter);
}

static void describe_diff(struct lsm *db, const struct lsm_snapshot *from,
			  const struct lsm_snapshot *to, struct buffer *out)
{
	struct lsm_diff *diff = NULL;
	struct lsm_change found;
	int r;

	assert_ok(lsm_diff_new(db, 0, from, to, &diff));
	while ((r = lsm_diff_next(diff, &found)) > 0)
		encode_bytes(out, slice_of(found.key, found.key_size));
	assert_ok(r);
	lsm_diff_free(diff);
}

/* A hash of the snapshots, of all that each holds, and of its diffs to the next and to now. */
static uint64_t digest(struct lsm *db)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };
	CLEANUP(freep) struct lsm_snapshot_info *infos = NULL;
	size_t count;

	assert_ok(lsm_snapshot_list(db, &infos, &count));
	for (size_t i = 0; i <= count; i++) {
		struct lsm_snapshot *moment, *next;

		if (i < count) {
			encode_bytes(&text, slice_of_string(infos[i].name));
			encode_le64(&text, infos[i].id);
			encode_le64(&text, infos[i].created_ns);
		}
		open_moment(db, infos, count, i, &moment);
		open_moment(db, infos, count, i + 1, &next);
		describe_moment(db, moment, &text);
		describe_diff(db, moment, next, &text);
		describe_diff(db, NULL, moment, &text);
		lsm_snapshot_release(moment);
		lsm_snapshot_release(next);
	}
	return hash_bytes(buffer_slice(&text));
}

static void expect_sound(struct copy *copy, uint64_t expected)
{
	struct lsm_verify_result result;

	assert_ok(lsm_close(TAKE(copy->db)));
	assert_ok(
		lsm_verify(NULL, &copy->options, &(struct lsm_verify_options){ 0 }, &result, NULL));
	assert_int_equal(result.errors, 0);
	assert_ok(lsm_open(NULL, &copy->options, &copy->db, NULL));
	assert_int_equal(digest(copy->db), expected);
}

static void expect_nothing(const struct copy *copy)
{
	CLEANUP(storage_freep) struct lsm_storage *empty = memory_new();

	assert_int_equal(memory_storage_digest(copy->options.storage),
			 memory_storage_digest(empty));
}

static uint64_t stored_bytes(struct lsm *db)
{
	struct lsm_stats stats;

	lsm_stats(db, &stats);
	return stats.value_bytes + stats.table_bytes;
}

static void copies_every_moment_and_goes_on_as_a_store(void **state)
{
	for (uint64_t seed = 1; seed <= test_setting("LSM_SEEDS", 3); seed++) {
		struct store_fixture *f;

		assert_ok(source_setup((void **)&f));
		fill(f, 16, seed % 3 ? 200 * KIB : 3 * MIB, seed);

		CLEANUP(copy_release) struct copy copy = copy_of(f);
		uint64_t before = memory_storage_digest(f->storage), expected = digest(f->db);
		struct lsm_snapshot_info info;

		assert_ok(convert(f->db, &copy));
		assert_int_equal(memory_storage_digest(f->storage), before);
		expect_sound(&copy, expected);

		assert_ok(lsm_snapshot_create(copy.db, "new", &info)
				  ?: lsm_snapshot_delete(copy.db, "new"));
		assert_int_equal(info.id, 17);
		store_put(copy.db, KEYS, 1, 10 * KIB);
		store_delete_range(copy.db, KEYS, KEYS + 1);
		assert_ok(lsm_compact(copy.db));
		expect_sound(&copy, expected);
		assert_ok(store_fixture_teardown((void **)&f));
	}
}

static void an_empty_store_is_copied_and_a_used_place_refused(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(copy_release) struct copy copy = copy_of(f);
	uint64_t before;

	assert_int_equal(convert(f->db, &copy), -EINVAL);
	make_read_only(f);
	assert_ok(convert(f->db, &copy));
	before = memory_storage_digest(copy.options.storage);
	assert_int_equal(convert(f->db, &copy), -ENOTEMPTY);
	assert_int_equal(memory_storage_digest(copy.options.storage), before);
	expect_sound(&copy, digest(f->db));
}

static void the_copy_has_the_settings_and_an_id_of_its_own(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(copy_release) struct copy copy = copy_of(f);
	struct lsm_config original, copied;

	assert_ok(lsm_config_set(f->db, "compress=zstd"));
	make_read_only(f);
	assert_ok(convert(f->db, &copy));
	lsm_config_get(f->db, &original);
	assert_ok(lsm_config_read(NULL, &copy.options, &copied, NULL));
	assert_string_equal(copied.text, "compress=zstd");
	assert_memory_not_equal(copied.store_id, original.store_id, sizeof(copied.store_id));
}

static void shared_bytes_are_stored_once_with_their_codec(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(copy_release) struct copy copy = copy_of(f);
	struct random random = { 1 };

	for (unsigned key = 0; key < 4; key++)
		put_bytes(f->db, key, 3 * MIB / 2, &random);
	for (unsigned key = 4; key < 200; key++)
		share(f->db, key % 4, key, key % 8 ? &random : NULL);
	store_delete_range(f->db, 0, 4);
	assert_ok(lsm_compact(f->db));
	f->options.codec = LSM_CODEC_NONE;
	make_read_only(f);

	assert_ok(convert(f->db, &copy));
	expect_sound(&copy, digest(f->db));
	assert_true(stored_bytes(copy.db) < stored_bytes(f->db) + stored_bytes(f->db) / 50);
}

static uint64_t calls_with_snapshots(unsigned count)
{
	struct store_fixture *f;
	uint64_t calls;

	assert_ok(source_setup((void **)&f));
	for (unsigned i = 0; i < count; i++) {
		store_put(f->db, i % 100, (int)i, 3 * KIB);
		share(f->db, i % 100, 100 + i, NULL);
		count_up(f->db);
		assert_ok(lsm_snapshot_create(f->db, numbered_key(i).text, NULL));
	}
	make_read_only(f);

	CLEANUP(copy_release) struct copy copy = copy_of(f);

	calls = memory_storage_calls(f->storage, CALLS_ALL);
	assert_ok(convert(f->db, &copy));
	calls = memory_storage_calls(f->storage, CALLS_ALL) - calls;
	assert_ok(store_fixture_teardown((void **)&f));
	return calls + memory_storage_calls(copy.options.storage, CALLS_ALL);
}

static void the_work_is_linear_in_the_snapshots(void **state)
{
	assert_true(calls_with_snapshots(2000) < 11 * calls_with_snapshots(200));
}

struct crashes {
	struct copy *copy;
	uint64_t expected, whole, refused;
};

static void judge_image(struct crashes *crashes, enum memory_crash kind, uint64_t seed)
{
	CLEANUP(copy_release) struct copy image = { .options = crashes->copy->options };
	int r;

	image.options.storage = memory_image(crashes->copy->options.storage, kind, seed);
	r = lsm_open(NULL, &image.options, &image.db, NULL);
	if (r == 0)
		expect_sound(&image, crashes->expected);
	else if (r == -ENOENT)
		expect_nothing(&image);
	else
		assert_int_equal(r, -ENOTEMPTY);
	crashes->whole += r == 0;
	crashes->refused += r == -ENOTEMPTY;
}

static void crash_now(void *context, const struct memory_call *call, struct memory_outcome *outcome)
{
	for (uint64_t i = 0; i < 4 && (call->kind & (CALLS_CHANGING | CALLS_SYNCING)); i++)
		judge_image(context, i == 0 ? CRASH_PROCESS : CRASH_RANDOM, 4 * call->index + i);
}

static void a_crash_leaves_all_or_no_store(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(copy_release) struct copy copy = copy_of(f);
	struct crashes crashes = { .copy = &copy };
	uint64_t whole;

	fill(f, 6, 64 * KIB, 1);
	crashes.expected = digest(f->db);
	memory_storage_set_hook(copy.options.storage, crash_now, &crashes);
	assert_ok(convert(f->db, &copy));

	whole = crashes.whole;
	judge_image(&crashes, CRASH_DROP_ALL, 0);
	assert_true(crashes.refused > 0 && crashes.whole == whole + 1);
}

/* Returns whether the fault struck. */
static bool convert_with_fault(struct store_fixture *f, uint64_t expected, bool in_source,
			       struct memory_fault fault)
{
	CLEANUP(copy_release) struct copy copy = copy_of(f);
	struct lsm_storage *victim = in_source ? f->storage : copy.options.storage;
	bool struck;
	int r;

	memory_storage_set_fault(victim, &fault);
	r = convert(f->db, &copy);
	struck = memory_storage_strikes(victim) > 0;
	memory_storage_set_fault(victim, NULL);
	if (r == 0)
		expect_sound(&copy, expected);
	else
		expect_nothing(&copy);
	return struck;
}

static void a_lack_of_memory_leaves_all_or_nothing(void **state)
{
	struct store_fixture *f = *state;
	uint64_t expected, failures = 1;

	fill(f, 3, 16 * KIB, 1);
	expected = digest(f->db);
	for (uint64_t after = 0; failures > 0; after++) {
		CLEANUP(copy_release) struct copy copy = copy_of(f);
		int r;

		alloc_faults_arm(after, false);
		r = convert(f->db, &copy);
		failures = alloc_faults_disarm();
		if (r == 0) {
			expect_sound(&copy, expected);
		} else {
			assert_int_equal(r, -ENOMEM);
			expect_nothing(&copy);
		}
	}
}

static void any_failure_leaves_all_or_nothing(void **state)
{
	struct memory_fault fault = { .outcome = { -EIO, .landing = LANDS_HALF } };
	struct store_fixture *f = *state;
	uint64_t expected;

	fill(f, 4, 32 * KIB, 1);
	expected = digest(f->db);
	for (int in_source = 0; in_source < 2; in_source++) {
		for (fault.after = 0; convert_with_fault(f, expected, in_source, fault);)
			fault.after++;
		assert_true(fault.after > 10);
	}
}

static void a_full_disk_is_named_and_left_empty(void **state)
{
	struct store_fixture *f = *state;
	struct random random = { 1 };
	int r = -ENOSPC;

	put_bytes(f->db, 0, 2 * MIB, &random);
	fill(f, 4, 64 * KIB, 1);
	for (uint64_t limit = 0; r < 0; limit += 96 * KIB) {
		CLEANUP(copy_release) struct copy copy = copy_of(f);

		memory_storage_set_limit(copy.options.storage, limit);
		r = convert(f->db, &copy);
		if (r == 0) {
			assert_in_range(limit, MIB, 8 * MIB);
			expect_sound(&copy, digest(f->db));
		} else {
			assert_int_equal(r, -ENOSPC);
			assert_non_null(strstr(copy.error.message, "no room for the copy"));
			expect_nothing(&copy);
		}
	}
}

static void damage_is_refused_and_once_repaired_stays_an_error(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(copy_release) struct copy copy = copy_of(f);
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	uint8_t byte;

	f->options.codec = LSM_CODEC_NONE;
	store_reopen(f);
	store_put(f->db, 0, 7, 64 * KIB);
	make_read_only(f);
	assert_ok(memory_storage_flip(f->storage, "000001.log", 30 * KIB, 1));
	assert_int_equal(convert(f->db, &copy), -EUCLEAN);
	assert_non_null(strstr(copy.error.message, "the source is damaged"));
	expect_nothing(&copy);

	assert_ok(lsm_close(TAKE(f->db)));
	f->options.read_only = false;
	assert_ok(lsm_repair(NULL, &f->options, &(struct lsm_repair_options){ 0 }, NULL, NULL));
	make_read_only(f);
	assert_ok(convert(f->db, &copy));
	expect_sound(&copy, digest(f->db));
	assert_int_equal(
		lsm_find(copy.db, NULL, 0, numbered_key(0).text, NUMBERED_KEY_SIZE, &value), 1);
	assert_int_equal(lsm_value_read(&value, 30 * KIB, 1, &byte), -EUCLEAN);
	assert_ok(lsm_value_read(&value, 60 * KIB, 1, &byte));
	assert_int_equal(byte, 7);
}

struct rot {
	struct lsm_storage *storage;
	const char *name;
};

/* Flips a byte of the file as it is synced. */
static void rot_now(void *context, const struct memory_call *call, struct memory_outcome *outcome)
{
	const struct rot *rot = context;

	if (call->kind == CALL_SYNC && strcmp(call->name, rot->name) == 0)
		assert_ok(memory_storage_flip(
			rot->storage, call->name,
			(uint64_t)memory_size_of(rot->storage, call->name) / 2, 1));
}

static void a_disk_that_garbles_the_copy_is_found_out(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(copy_release) struct copy good = copy_of(f);
	CLEANUP(listing_release) struct listing listing = { 0 };
	struct random random = { 1 };

	put_bytes(f->db, 0, 256 * KIB, &random);
	make_read_only(f);
	assert_ok(convert(f->db, &good));
	assert_ok(listing_read(good.options.storage, &listing));
	assert_int_equal(listing.count, 2);

	for (size_t i = 0; i < listing.count; i++) {
		CLEANUP(copy_release) struct copy copy = copy_of(f);
		struct file_name name =
			file_name_of(listing.files[i].kind, listing.files[i].number);

		memory_storage_set_hook(copy.options.storage, rot_now,
					&(struct rot){ copy.options.storage, name.text });
		assert_int_equal(convert(f->db, &copy), -EIO);
		assert_non_null(strstr(copy.error.message, "did not read back"));
		expect_nothing(&copy);
	}
}

static void a_copy_survives_the_loss_of_its_manifest(void **state)
{
	struct store_fixture *f = *state;
	CLEANUP(copy_release) struct copy copy = copy_of(f);
	struct random random = { 1 };

	for (int i = 0; i < 100; i++)
		change(f->db, 64 * KIB, &random);
	make_read_only(f);
	assert_ok(convert(f->db, &copy));
	assert_ok(storage_remove(copy.options.storage, "MANIFEST"));
	assert_ok(storage_remove(copy.options.storage, "MANIFEST.copy"));
	assert_ok(lsm_repair(NULL, &copy.options, &(struct lsm_repair_options){ 0 }, NULL, NULL));
	expect_sound(&copy, digest(f->db));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(copies_every_moment_and_goes_on_as_a_store),
		source_test(an_empty_store_is_copied_and_a_used_place_refused),
		source_test(the_copy_has_the_settings_and_an_id_of_its_own),
		source_test(shared_bytes_are_stored_once_with_their_codec),
		cmocka_unit_test(the_work_is_linear_in_the_snapshots),
		source_test(a_crash_leaves_all_or_no_store),
		source_test(any_failure_leaves_all_or_nothing),
		source_test(a_lack_of_memory_leaves_all_or_nothing),
		source_test(a_full_disk_is_named_and_left_empty),
		source_test(damage_is_refused_and_once_repaired_stays_an_error),
		source_test(a_disk_that_garbles_the_copy_is_found_out),
		source_test(a_copy_survives_the_loss_of_its_manifest),
	};
	struct lsm_master_key *keys[2];
	int failures = 0;

	assert_ok(lsm_master_key_generate(&keys[0]) ?: lsm_master_key_generate(&keys[1]));
	for (unsigned direction = 0; direction < 4; direction++) {
		old_key = direction & 1 ? keys[0] : NULL;
		new_key = direction & 2 ? keys[1] : NULL;
		print_message("from %s to %s\n", old_key ? "encrypted" : "plain",
			      new_key ? "encrypted" : "plain");
		failures += cmocka_run_group_tests(tests, NULL, NULL);
	}
	lsm_master_key_free(keys[0]);
	lsm_master_key_free(keys[1]);
	return failures;
}
