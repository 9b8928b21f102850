/* Two copies of an encrypted store that were both written to cannot be mixed. */
#include "fixture.h"

#define OURS 1000
#define THEIRS 2000
#define VALUE_SIZE 200

static struct lsm *open_on(struct lsm_storage *storage)
{
	struct lsm_options options = options_on(storage);
	struct lsm *db = NULL;

	options.create = true;
	assert_ok(lsm_open(NULL, &options, &db, NULL));
	return db;
}

enum ending {
	CLOSED,
	KILLED,
	KILLED_UNSYNCED
};

/* One session, which fills one segment: it puts `owner` under `key`, in a value of that size. */
static void write_sized(struct lsm_storage **storage, unsigned key, uint64_t owner, size_t size,
			enum ending ending)
{
	struct lsm *db = open_on(*storage);
	struct lsm_storage *image = NULL;
	uint8_t value[1000];

	random_fill(&(struct random){ owner }, value, size);
	store_le64(value, owner);
	assert_ok(lsm_put(db, BLOBS, key_of(key).text, KEY_SIZE, value, size, NULL));
	if (ending == KILLED)
		assert_ok(lsm_sync(db));
	if (ending == CLOSED)
		assert_ok(lsm_flush(db));
	else
		image = copy_of(*storage);
	assert_ok(lsm_close(db));
	if (image) {
		storage_free(*storage);
		*storage = image;
	}
}

static void write_key(struct lsm_storage **storage, unsigned key, uint64_t owner,
		      enum ending ending)
{
	write_sized(storage, key, owner, VALUE_SIZE, ending);
}

/* Who wrote the key, or 0. */
static uint64_t owner_of(struct lsm_storage *storage, unsigned key)
{
	struct lsm *db = open_read_only(storage, false);
	struct lsm_value value = { 0 };
	int r = lsm_get(db, NULL, BLOBS, key_of(key).text, KEY_SIZE, &value);
	uint64_t owner = r > 0 ? load_le64(value.data) : 0;

	assert_true(r >= 0);
	lsm_value_release(&value);
	assert_ok(lsm_close(db));
	return owner;
}

/* A store with nothing in its log. If `used`, it has had a flush. */
static struct lsm_storage *origin(bool used)
{
	struct lsm_storage *storage = memory_new();

	assert_ok(lsm_close(open_on(storage)));
	if (used)
		write_key(&storage, 0, OURS, CLOSED);
	return storage;
}

static struct file_name plant(struct lsm_storage *ours, struct lsm_storage *theirs, int index)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct file_name name = file_at(theirs, FILE_SEGMENT, index);

	assert_ok(memory_storage_get(theirs, name.text, &bytes));
	assert_ok(memory_storage_put(ours, name.text, buffer_slice(&bytes)));
	return name;
}

static void assert_refused_and_repaired(struct lsm_storage *storage, struct file_name name)
{
	STORAGE before = copy_of(storage);
	struct lsm_options options = options_on(storage);
	struct lsm_error error;
	struct findings found;
	struct lsm *db;

	assert_int_equal(lsm_open(NULL, &options, &db, &error), -EUCLEAN);
	assert_non_null(strstr(error.message, name.text));
	assert_non_null(strstr(error.message, "another copy"));
	assert_int_equal(memory_storage_digest(storage), memory_storage_digest(before));

	found = verify(storage, true);
	assert_false(found.verified.opens);
	finding_of(&found, LSM_PROBLEM_LOG, name.text);

	assert_true(repair(storage).repaired.reverted > 0);
	assert_true(is_set_aside(storage, before, name.text));
}

/* Each bit chooses one thing: whether a flush came before the copy, and how each session ended. */
static void the_newest_segment_of_another_copy_is_damage(void **state)
{
	for (unsigned way = 0; way < 16; way++) {
		STORAGE ours = origin(way & 1);
		STORAGE theirs = copy_of(ours);

		write_key(&ours, 1, OURS, way & 2 ? CLOSED : KILLED);
		write_key(&theirs, 1, THEIRS, way & 4 ? CLOSED : KILLED);
		write_key(&theirs, 2, THEIRS, way & 8 ? KILLED_UNSYNCED : KILLED);

		assert_refused_and_repaired(ours, plant(ours, theirs, -1));
		assert_int_equal(owner_of(ours, 1), OURS);
		assert_int_equal(owner_of(ours, 2), 0);

		write_key(&ours, 3, OURS, KILLED);
		assert_int_equal(owner_of(ours, 3), OURS);
	}
}

static void it_does_not_cut_the_segment_before_it_short(void **state)
{
	STORAGE ours = origin(true);
	STORAGE theirs = copy_of(ours);

	write_sized(&ours, 1, OURS, 1000, KILLED);
	write_key(&theirs, 1, THEIRS, KILLED);
	write_key(&theirs, 2, THEIRS, KILLED_UNSYNCED);

	assert_refused_and_repaired(ours, plant(ours, theirs, -1));
	assert_int_equal(owner_of(ours, 1), OURS);
	assert_int_equal(owner_of(ours, 2), 0);
}

static void a_repair_drops_all_of_the_other_history_and_no_more(void **state)
{
	STORAGE ours = origin(true);
	STORAGE theirs = copy_of(ours);

	for (unsigned key = 1; key <= 4; key++) {
		write_key(&ours, key, OURS, KILLED);
		write_key(&theirs, key, THEIRS, KILLED);
	}
	plant(ours, theirs, -2);
	assert_refused_and_repaired(ours, plant(ours, theirs, -3));
	for (unsigned key = 1; key <= 4; key++)
		assert_int_equal(owner_of(ours, key), key == 2 || key == 3 ? 0 : OURS);
}

static void a_rollback_begins_another_history(void **state)
{
	STORAGE ours = origin(true);
	STORAGE theirs = NULL;
	struct lsm_options options;
	struct lsm *db = open_on(ours);

	assert_ok(lsm_snapshot_create(db, "then", NULL));
	assert_ok(lsm_close(db));
	write_key(&ours, 1, OURS, CLOSED);
	theirs = copy_of(ours);
	write_key(&theirs, 2, THEIRS, KILLED);

	options = options_on(ours);
	assert_ok(lsm_rollback(NULL, &options, &(struct lsm_rollback_options){ .snapshot = "then" },
			       NULL));
	plant(ours, theirs, -1);
	assert_int_equal(lsm_open(NULL, &options, &db, NULL), -EUCLEAN);
	repair(ours);
	assert_int_equal(owner_of(ours, 1), 0);
	assert_int_equal(owner_of(ours, 2), 0);
}

static void a_rebuilt_manifest_takes_up_the_chain(void **state)
{
	for (enum ending ending = CLOSED; ending <= KILLED; ending++) {
		STORAGE ours = origin(true);
		STORAGE theirs = NULL;

		write_key(&ours, 1, OURS, ending);
		remove_manifests(ours);
		repair(ours);
		assert_int_equal(owner_of(ours, 1), OURS);

		theirs = copy_of(ours);
		write_key(&ours, 2, OURS, KILLED);
		write_key(&theirs, 2, THEIRS, KILLED);
		write_key(&theirs, 3, THEIRS, KILLED);
		assert_refused_and_repaired(ours, plant(ours, theirs, -1));
		assert_int_equal(owner_of(ours, 2), OURS);
	}
}

/* The damaged record is the one that the next segment is linked to. */
static void rot_at_the_end_of_a_segment_spares_the_next(void **state)
{
	STORAGE storage = origin(true);
	struct file_name name;

	write_key(&storage, 1, OURS, KILLED);
	write_key(&storage, 2, OURS, KILLED);
	name = file_at(storage, FILE_SEGMENT, -2);
	flip(storage, name.text, memory_size_of(storage, name.text) - 1);
	assert_int_equal(repair(storage).repaired.reverted, 0);
	assert_int_equal(owner_of(storage, 1), OURS);
	assert_int_equal(owner_of(storage, 2), OURS);
}

static void the_chain_passes_through_a_segment_that_a_crash_emptied(void **state)
{
	for (int64_t size = FILE_HEADER_SIZE; size < 400; size += 100) {
		STORAGE ours = origin(true);
		STORAGE theirs = copy_of(ours);

		for (unsigned i = 0; i < 2; i++) {
			struct lsm_storage **storage = i ? &theirs : &ours;

			write_key(storage, 1, i ? THEIRS : OURS, KILLED);
			write_key(storage, 2, OURS, KILLED_UNSYNCED);
			resize(*storage, file_at(*storage, FILE_SEGMENT, -1).text, size);
			write_key(storage, 3, OURS, KILLED);
			assert_int_equal(owner_of(*storage, 2), 0);
			assert_int_equal(owner_of(*storage, 3), OURS);
		}
		assert_refused_and_repaired(ours, plant(ours, theirs, -1));
	}
}

static void a_scrub_finds_it_while_memory_still_has_the_writes(void **state)
{
	STORAGE ours = origin(true);
	STORAGE theirs = copy_of(ours);
	struct lsm_verify_result result;
	struct lsm *db;

	for (unsigned key = 1; key <= 2; key++) {
		write_sized(&ours, key, OURS, 8, KILLED);
		write_sized(&theirs, key, THEIRS, 8, KILLED);
	}
	db = open_on(ours);
	plant(ours, theirs, -1);
	assert_ok(lsm_scrub(db, NULL, &result));
	assert_int_equal(result.errors, 1);
	assert_ok(lsm_close(db));
	assert_int_equal(owner_of(ours, 2), OURS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_newest_segment_of_another_copy_is_damage),
		cmocka_unit_test(it_does_not_cut_the_segment_before_it_short),
		cmocka_unit_test(a_repair_drops_all_of_the_other_history_and_no_more),
		cmocka_unit_test(a_rollback_begins_another_history),
		cmocka_unit_test(a_rebuilt_manifest_takes_up_the_chain),
		cmocka_unit_test(rot_at_the_end_of_a_segment_spares_the_next),
		cmocka_unit_test(the_chain_passes_through_a_segment_that_a_crash_emptied),
		cmocka_unit_test(a_scrub_finds_it_while_memory_still_has_the_writes),
	};

	test_key_always();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
