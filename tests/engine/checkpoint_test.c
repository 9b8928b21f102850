/* Checkpoints and rollback: what the model and crash tests do not reach. */
#include "lsm_check.h"
#include "support/alloc_faults.h"
#include "support/memory_fixture.h"
#include "support/random.h"
#include "support/tmpdir.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEYS 20
#define VALUE_SIZE 3000

static struct lsm_options options_for(struct lsm_storage *storage)
{
	struct lsm_options options;

	lsm_options_init(&options);
	options.storage = storage;
	options.manual = true;
	options.memtable_size = options.segment_size = options.table_size = 256 * KIB;
	return options;
}

static struct lsm *open_store(const char *path, struct lsm_storage *storage, bool create)
{
	struct lsm_options options = options_for(storage);
	struct lsm *db = NULL;

	options.create = create;
	assert_ok(lsm_open(path, &options, &db, NULL));
	return db;
}

/* Every other one is large. */
static struct slice make_value(uint8_t key, uint64_t round, uint8_t bytes[VALUE_SIZE])
{
	random_fill(&(struct random){ round * KEYS + key }, bytes, VALUE_SIZE);
	return slice_of(bytes, key % 2 ? VALUE_SIZE : 10);
}

static void write_round(struct lsm *db, uint64_t round)
{
	uint8_t bytes[VALUE_SIZE];

	for (uint8_t key = 0; key < KEYS; key++) {
		struct slice value = make_value(key, round, bytes);

		assert_ok(lsm_put(db, 0, &key, 1, value.data, value.size, NULL));
	}
}

static bool holds_round(struct lsm *db, uint64_t round)
{
	uint8_t bytes[VALUE_SIZE];

	for (uint8_t key = 0; key < KEYS; key++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

		assert_int_equal(lsm_get(db, NULL, 0, &key, 1, &value), 1);
		if (!slice_equal(slice_of(value.data, value.size), make_value(key, round, bytes)))
			return false;
	}
	return true;
}

static void expect_round(const char *path, struct lsm_storage *storage, uint64_t round)
{
	struct lsm *db = open_store(path, storage, false);

	assert_true(holds_round(db, round));
	assert_ok(lsm_close(db));
}

/* Round 1 is the snapshot "one", and shares a table with round 2. Round 3 is only in the log. */
static struct lsm *make_source(const char *path, struct lsm_storage *storage)
{
	struct lsm *db = open_store(path, storage, true);

	write_round(db, 1);
	assert_ok(lsm_snapshot_create(db, "one", NULL));
	write_round(db, 2);
	assert_ok(lsm_flush(db));
	write_round(db, 3);
	return db;
}

static int refuse_any(void *context, const char *name)
{
	return -ENOTEMPTY;
}

static nlink_t links_of(const struct tmpdir *dir, const char *name)
{
	struct stat status;

	assert_ok(stat(tmpdir_join(dir, name).path, &status));
	return status.st_nlink;
}

static void shares_files_and_outlives_its_source(void **state)
{
	CLEANUP(tmpdir_remove) struct tmpdir dir = tmpdir_make();
	struct tmpdir source = tmpdir_join(&dir, "source"), fork = tmpdir_join(&dir, "fork");
	struct lsm *db = make_source(source.path, NULL);

	assert_ok(lsm_checkpoint(db, fork.path, NULL, NULL));
	assert_int_equal(links_of(&fork, "000001.sst"), 2);
	assert_int_equal(links_of(&fork, "000001.log"), 2);
	assert_int_equal(links_of(&fork, "000002.log"), 2);
	assert_int_equal(links_of(&fork, "MANIFEST"), 1);

	write_round(db, 4);
	assert_ok(lsm_close(db));
	expect_round(source.path, NULL, 4);
	tmpdir_remove(&source);
	expect_round(fork.path, NULL, 3);
}

static int cancel(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	return done_bytes == total_bytes ? -ECANCELED : 0;
}

static void a_refusal_leaves_nothing_behind(void **state)
{
	CLEANUP(tmpdir_remove) struct tmpdir dir = tmpdir_make();
	struct tmpdir source = tmpdir_join(&dir, "source"), fork = tmpdir_join(&dir, "fork");
	struct lsm_checkpoint_options options = { .snapshot = "none" };
	struct lsm *db = make_source(source.path, NULL);
	struct lsm_error error;

	assert_int_equal(lsm_checkpoint(db, fork.path, &options, &error), -ENOENT);
	assert_non_null(strstr(error.message, "no snapshot"));
	options = (struct lsm_checkpoint_options){ .progress = cancel };
	assert_int_equal(lsm_checkpoint(db, fork.path, &options, NULL), -ECANCELED);
	options = (struct lsm_checkpoint_options){ .reserved[3] = 1 };
	assert_int_equal(lsm_checkpoint(db, fork.path, &options, NULL), -EINVAL);
	assert_int_equal(access(fork.path, F_OK), -1);

	assert_int_equal(lsm_checkpoint(db, dir.path, NULL, NULL), -ENOTEMPTY);
	assert_int_equal(lsm_checkpoint(db, source.path, NULL, NULL), -ENOTEMPTY);
	assert_int_equal(lsm_checkpoint(db, NULL, NULL, NULL), -EINVAL);
	assert_ok(lsm_close(db));
	expect_round(source.path, NULL, 3);
}

static int keep_image(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	struct lsm_storage **storages = context;

	if (done_bytes == total_bytes && !storages[1])
		storages[1] = memory_image(storages[0], CRASH_PROCESS, 0);
	return 0;
}

static void a_half_made_checkpoint_is_not_repaired_into_a_store(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = memory_new();
	struct lsm_storage *forks[2] = { memory_new(), NULL };
	struct lsm_checkpoint_options how = { .progress = keep_image,
					      .progress_context = forks,
					      .storage = forks[0] };
	struct lsm *db = make_source(NULL, storage);
	struct lsm_options options;

	assert_ok(lsm_checkpoint(db, NULL, &how, NULL));
	assert_ok(lsm_close(db));

	assert_non_null(forks[1]);
	options = options_for(forks[1]);
	assert_int_equal(lsm_verify(NULL, &options, &(struct lsm_verify_options){ 0 }, NULL, NULL),
			 -ENOTEMPTY);
	assert_int_equal(lsm_repair(NULL, &options, &(struct lsm_repair_options){ 0 }, NULL, NULL),
			 -ENOTEMPTY);
	options.create = true;
	assert_int_equal(lsm_open(NULL, &options, &db, NULL), -ENOTEMPTY);
	storage_free(forks[0]);
	storage_free(forks[1]);
}

static void a_crashed_store_is_forked_without_a_write_to_it(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *live = memory_new();
	struct lsm *source = make_source(NULL, live);

	for (int unlocked = 0; unlocked < 2; unlocked++) {
		CLEANUP(storage_freep)
		struct lsm_storage *dead = memory_image(live, CRASH_PROCESS, 0);
		CLEANUP(storage_freep) struct lsm_storage *fork = memory_new();
		CLEANUP(storage_freep) struct lsm_storage *image = NULL;
		struct lsm_options options = options_for(dead);
		uint64_t digest = memory_storage_digest(dead);
		struct lsm *db;

		options.read_only = true;
		options.unlocked = unlocked;
		assert_ok(lsm_open(NULL, &options, &db, NULL));
		assert_ok(lsm_checkpoint(
			db, NULL, &(struct lsm_checkpoint_options){ .storage = fork }, NULL));
		assert_ok(lsm_close(db));
		assert_int_equal(memory_storage_digest(dead), digest);

		image = memory_image(fork, CRASH_DROP_ALL, 0);
		expect_round(NULL, image, 3);
	}
	assert_ok(lsm_close(source));
}

static void a_store_whose_sync_failed_can_be_forked(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = memory_new();
	CLEANUP(storage_freep) struct lsm_storage *fork = memory_new();
	CLEANUP(storage_freep) struct lsm_storage *image = NULL;
	struct lsm *db = make_source(NULL, storage);

	memory_fail_next(storage, CALL_SYNC, -EIO, LANDS_NOTHING);
	assert_int_equal(lsm_sync(db), -EIO);
	assert_ok(lsm_checkpoint(db, NULL, &(struct lsm_checkpoint_options){ .storage = fork },
				 NULL));
	assert_int_equal(lsm_close(db), -EIO);

	image = memory_image(fork, CRASH_DROP_ALL, 0);
	expect_round(NULL, image, 3);
}

enum fault_place {
	IN_ALLOCATION,
	IN_STORAGE
};

static void arm(enum fault_place place, struct lsm_storage *storage, uint64_t after)
{
	if (place == IN_ALLOCATION)
		alloc_faults_arm(after, false);
	else
		memory_storage_set_fault(
			storage, &(struct memory_fault){ .after = after, .outcome.error = -EIO });
}

/* True if the fault struck. */
static bool disarm(enum fault_place place, struct lsm_storage *storage)
{
	uint64_t strikes =
		place == IN_ALLOCATION ? alloc_faults_disarm() : memory_storage_strikes(storage);

	memory_storage_set_fault(storage, NULL);
	return strikes > 0;
}

static struct lsm_storage *guarded_memory_new(void)
{
	struct lsm_storage *storage = memory_new();

	memory_storage_set_guard(storage, alloc_faults_pause, alloc_faults_resume);
	return storage;
}

static void a_checkpoint_that_fails_anywhere_is_removed(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = guarded_memory_new();
	struct lsm *db = make_source(NULL, storage);

	memory_storage_set_fault(storage, &(struct memory_fault){ CALL_LINK, .persistent = true,
								  .outcome.error = -EXDEV });
	for (enum fault_place place = IN_ALLOCATION; place <= IN_STORAGE; place++) {
		for (uint64_t after = 0, struck = true; struck; after++) {
			CLEANUP(storage_freep) struct lsm_storage *fork = guarded_memory_new();
			struct lsm_checkpoint_options options = { "one", .storage = fork };
			int r;

			arm(place, fork, after);
			r = lsm_checkpoint(db, NULL, &options, NULL);
			struck = disarm(place, fork);
			assert_true(r == 0 || struck);
			if (r < 0)
				assert_ok(storage_list(fork, refuse_any, NULL));
			else
				expect_round(NULL, fork, 1);
		}
	}
	assert_true(holds_round(db, 3));
	assert_ok(lsm_close(db));
}

static void a_rollback_that_fails_anywhere_is_whole_or_absent(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = guarded_memory_new();
	struct lsm *source = make_source(NULL, storage);

	/* Otherwise a fault in recovery's own sync may rightly lose round 3. */
	assert_ok(lsm_sync(source));
	for (enum fault_place place = IN_ALLOCATION; place <= IN_STORAGE; place++) {
		for (uint64_t after = 0, struck = true; struck; after++) {
			CLEANUP(storage_freep)
			struct lsm_storage *image = memory_image(storage, CRASH_PROCESS, 0);
			struct lsm_options options = options_for(image);
			struct lsm *db;
			int r;

			arm(place, image, after);
			r = lsm_rollback(NULL, &options,
					 &(struct lsm_rollback_options){ .snapshot = "one" }, NULL);
			struck = disarm(place, image);
			assert_true(r == 0 || struck);

			db = open_store(NULL, image, false);
			assert_true(holds_round(db, 1) || (r < 0 && holds_round(db, 3)));
			assert_ok(lsm_close(db));
		}
	}
	assert_ok(lsm_close(source));
}

static void a_rollback_refuses_what_it_cannot_do(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = memory_new();
	struct lsm_rollback_options rollback = { .snapshot = "one" };
	struct lsm_options options = options_for(storage);
	struct lsm *db = make_source(NULL, storage);

	assert_ok(lsm_snapshot_create(db, "three", NULL));
	assert_int_equal(lsm_rollback(NULL, &options, &rollback, NULL), -EBUSY);
	assert_ok(lsm_close(db));

	assert_int_equal(lsm_rollback(NULL, &options, &rollback, NULL), -EEXIST);
	rollback.discard_later = true;
	rollback.progress = cancel;
	assert_int_equal(lsm_rollback(NULL, &options, &rollback, NULL), -ECANCELED);
	rollback.snapshot = "none";
	assert_int_equal(lsm_rollback(NULL, &options, &rollback, NULL), -ENOENT);
	rollback.snapshot = NULL;
	assert_int_equal(lsm_rollback(NULL, &options, &rollback, NULL), -EINVAL);
	expect_round(NULL, storage, 3);
}

static void the_space_of_later_writes_comes_back(void **state)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = memory_new();
	struct lsm_options options = options_for(storage);
	struct lsm *db = make_source(NULL, storage);
	struct lsm_stats before, after;

	assert_ok(lsm_settle(db));
	lsm_stats(db, &before);
	assert_ok(lsm_close(db));
	assert_ok(lsm_rollback(NULL, &options, &(struct lsm_rollback_options){ .snapshot = "one" },
			       NULL));

	db = open_store(NULL, storage, false);
	assert_ok(lsm_settle(db));
	lsm_stats(db, &after);
	assert_true(after.value_bytes + (uint64_t)KEYS / 2 * VALUE_SIZE <= before.value_bytes);
	assert_true(holds_round(db, 1));
	assert_ok(lsm_close(db));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shares_files_and_outlives_its_source),
		cmocka_unit_test(a_refusal_leaves_nothing_behind),
		cmocka_unit_test(a_half_made_checkpoint_is_not_repaired_into_a_store),
		cmocka_unit_test(a_crashed_store_is_forked_without_a_write_to_it),
		cmocka_unit_test(a_store_whose_sync_failed_can_be_forked),
		cmocka_unit_test(a_checkpoint_that_fails_anywhere_is_removed),
		cmocka_unit_test(a_rollback_that_fails_anywhere_is_whole_or_absent),
		cmocka_unit_test(a_rollback_refuses_what_it_cannot_do),
		cmocka_unit_test(the_space_of_later_writes_comes_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
