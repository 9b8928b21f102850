/* What happens to an encrypted store without its key, or with a wrong one. */
#include "format/master_key.h"
#include "pieces.h"

#define FLIPS 300

static void expect_refusal(struct lsm_storage *storage, const struct lsm_master_key *key,
			   int expected, const char *phrase)
{
	struct lsm_rollback_options rollback = { "then", .discard_later = true };
	uint64_t changes = memory_storage_calls(storage, CALLS_CHANGING);
	struct lsm_options options = options_on(storage);
	struct lsm_error error;
	struct lsm *db = NULL;

	options.key = key;
	options.create = true;
	assert_int_equal(lsm_open(NULL, &options, &db, &error), expected);
	assert_non_null(strstr(error.message, phrase));
	assert_int_equal(lsm_repair(NULL, &options, NULL, NULL, NULL), expected);
	assert_int_equal(lsm_rollback(NULL, &options, &rollback, NULL), expected);
	assert_int_equal(lsm_closed_cleanly(NULL, &options, NULL), expected);
	if (key)
		assert_int_equal(lsm_verify(NULL, &options, NULL, NULL, NULL), expected);

	options.create = false;
	options.read_only = options.salvage = true;
	assert_int_equal(lsm_open(NULL, &options, &db, NULL), expected);
	assert_int_equal(memory_storage_calls(storage, CALLS_CHANGING), changes);
}

static void a_wrong_or_missing_key_changes_nothing(void **state)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *wrong = NULL;
	WORLD world = world_crashed(1);

	assert_ok(lsm_master_key_generate(&wrong));
	for (int stage = 0; stage < 3; stage++) {
		if (stage == 1) {
			flip(world->storage, "MANIFEST", 30);
			flip(world->storage, "MANIFEST.copy", 17);
		}
		if (stage == 2)
			remove_manifests(world->storage);
		expect_refusal(world->storage, NULL, -ENOKEY, "no key was given");
		expect_refusal(world->storage, wrong, -EKEYREJECTED, "different key");
	}
}

static void a_key_for_a_plain_store_is_refused(void **state)
{
	STORAGE storage = memory_new();
	struct lsm_options options = options_on(storage);
	struct lsm *db = NULL;

	options.key = NULL;
	options.create = true;
	assert_ok(lsm_open(NULL, &options, &db, NULL));
	assert_ok(lsm_put(db, 0, "k", 1, "v", 1, NULL));
	assert_ok(lsm_close(db));
	expect_refusal(storage, test_key(), -EKEYREJECTED, "is not encrypted");
	remove_manifests(storage);
	expect_refusal(storage, test_key(), -EKEYREJECTED, "is not encrypted");
}

static void a_store_keeps_its_own_hold_on_the_key(void **state)
{
	STORAGE storage = memory_new();
	struct lsm_options options = options_on(storage);
	struct lsm_master_key *key = NULL;
	struct lsm *db = NULL;

	assert_ok(lsm_master_key_generate(&key));
	options.key = key;
	options.create = true;
	assert_ok(lsm_open(NULL, &options, &db, NULL));
	lsm_master_key_free(key);
	assert_ok(lsm_put(db, 0, "k", 1, "v", 1, NULL));
	assert_ok(lsm_close(db));
}

static void every_flipped_byte_is_found_without_the_key(void **state)
{
	WORLD world = world_crashed(1);
	CLEANUP(pieces_release) struct pieces pieces = { 0 };
	struct lsm_options options = options_on(world->storage);
	struct lsm_verify_result sound;

	/* After a clean close nothing can pass for a torn tail, but the manifest's last marker. */
	assert_ok(lsm_open(NULL, &options, &world->db, NULL));
	world_write(world, 20);
	world_close(world);
	sound = verify_without_key(world->storage).verified;
	assert_true(sound.locked && sound.errors == 0 &&
		    !verify(world->storage, true).verified.locked);
	assert_int_equal(sound.tables, file_count(world->storage, FILE_TABLE));
	assert_true(file_count(world->storage, FILE_PACK) > 0);

	pieces = pieces_of(world->storage);
	for (unsigned i = 0; i < FLIPS; i++) {
		const struct piece *piece =
			&pieces.items[random_below(&world->random, pieces.count)];
		int64_t size = memory_size_of(world->storage, piece->file.text);
		STORAGE storage = copy_of(world->storage);
		struct findings found;

		if (strstr(piece->file.text, "MANIFEST") &&
		    piece->position + piece->size == (uint64_t)size)
			continue;

		flip(storage, piece->file.text,
		     i % 20 == 0 && piece->kind == PIECE_BLOCK
			     ? size - 1
			     : (int64_t)(piece->position +
					 random_below(&world->random, piece->size)));
		found = verify_without_key(storage);
		assert_int_equal(found.verified.errors, 1);
		assert_string_equal(found.items[0].file.text, piece->file.text);
	}
}

static void a_missing_or_short_file_is_found_without_the_key(void **state)
{
	WORLD world = world_crashed(1);

	for (enum file_kind kind = FILE_SEGMENT; kind <= FILE_PACK; kind++) {
		for (size_t i = 0; i < file_count(world->storage, kind); i++) {
			struct file_name name = file_at(world->storage, kind, (int)i);
			STORAGE storage = copy_of(world->storage);
			struct findings found;

			resize(storage, name.text, FILE_HEADER_SIZE + 1);
			found = verify_without_key(storage);
			assert_int_equal(found.verified.errors, 1);
			assert_string_equal(found.items[0].file.text, name.text);

			remove_file(storage, name.text);
			found = verify_without_key(storage);
			finding_of(&found, LSM_PROBLEM_MISSING, name.text);
		}
	}
}

static void files_are_checked_without_the_key_and_the_manifest(void **state)
{
	WORLD world = world_crashed(1);
	struct file_name name = file_at(world->storage, FILE_PACK, 0);
	struct findings found;

	remove_manifests(world->storage);
	assert_int_equal(verify_without_key(world->storage).verified.errors, 2);
	flip(world->storage, name.text, FILE_HEADER_SIZE);
	found = verify_without_key(world->storage);
	finding_of(&found, LSM_PROBLEM_PACK, name.text);
}

static void a_damaged_copy_of_the_slots_is_found_without_the_key(void **state)
{
	struct lsm_slot_recipe recipe = { LSM_SLOT_PASSPHRASE, 1, .memory_kib = 8 };
	WORLD world = world_new(1);
	struct findings found;

	assert_ok(lsm_slot_derive(&recipe, "secret", 6));
	assert_ok(lsm_slot_add(world->db, &recipe, NULL, NULL));
	world_close(world);
	assert_int_equal(verify_without_key(world->storage).count, 0);
	flip(world->storage, "KEYS.copy", 50);
	found = verify_without_key(world->storage);
	assert_true(finding_of(&found, LSM_PROBLEM_KEYS, "KEYS.copy")->is_error);
}

/* Also once the torn segment has been flushed, and its successor is gone. */
static void what_a_crash_leaves_is_intact_without_the_key(void **state)
{
	WORLD world = world_new(1);

	world_write(world, 40);
	assert_ok(lsm_sync(world->db));
	world_write(world, 40);
	for (uint64_t seed = 0; seed < 20; seed++) {
		STORAGE storage = memory_image(world->storage, CRASH_RANDOM, seed);
		struct lsm_options options = options_on(storage);
		struct lsm *db = NULL;

		assert_int_equal(verify_without_key(storage).verified.errors, 0);
		assert_ok(lsm_open(NULL, &options, &db, NULL));
		assert_ok(lsm_close(db));
		assert_int_equal(verify_without_key(storage).verified.errors, 0);

		remove_manifests(storage);
		repair(storage);
		assert_int_equal(verify_without_key(storage).verified.errors, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wrong_or_missing_key_changes_nothing),
		cmocka_unit_test(a_key_for_a_plain_store_is_refused),
		cmocka_unit_test(a_store_keeps_its_own_hold_on_the_key),
		cmocka_unit_test(every_flipped_byte_is_found_without_the_key),
		cmocka_unit_test(a_missing_or_short_file_is_found_without_the_key),
		cmocka_unit_test(files_are_checked_without_the_key_and_the_manifest),
		cmocka_unit_test(a_damaged_copy_of_the_slots_is_found_without_the_key),
		cmocka_unit_test(what_a_crash_leaves_is_intact_without_the_key),
	};

	test_key_always();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
