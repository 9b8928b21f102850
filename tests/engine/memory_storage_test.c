#include "support/alloc_faults.h"
#include "support/memory_fixture.h"
#include "support/random.h"

#define SEEDS 400
#define BLOCK MEMORY_BLOCK_SIZE

struct fixture {
	struct lsm_storage *st;
	struct file *file; /* "a": empty, with a durable name */
};

static int set_up(void **state)
{
	static struct fixture f;

	f.st = memory_new();
	assert_ok(storage_open(f.st, "a", OPEN_CREATE, &f.file));
	assert_ok(storage_sync(f.st));
	*state = &f;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	file_close(f->file);
	storage_free(f->st);
	return 0;
}

static bool holds(struct lsm_storage *st, const char *name, struct slice expected)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	return memory_storage_get(st, name, &bytes) == 0 &&
	       slice_equal(buffer_slice(&bytes), expected);
}

static bool survives(struct lsm_storage *st, enum memory_crash crash, struct slice expected)
{
	CLEANUP(storage_freep) struct lsm_storage *image = memory_image(st, crash, 0);

	return holds(image, "a", expected);
}

#define TEXT(literal) slice_of(literal, sizeof(literal) - 1)

static int fill(struct file *file, uint64_t offset, int byte, size_t size)
{
	uint8_t bytes[4 * BLOCK];

	memset(bytes, byte, size);
	return file_write(file, offset, slice_of(bytes, size));
}

static bool all_are(const uint8_t *bytes, int byte, size_t size)
{
	return bytes[0] == byte && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static void a_full_host_takes_what_fits(void **state)
{
	struct fixture *f = *state;
	struct host_space host;

	memory_storage_set_limit(f->st, 8);
	assert_ok(file_allocate(f->file, 3));
	assert_int_equal(file_write(f->file, 3, TEXT("1234567")), -ENOSPC);
	assert_true(holds(f->st, "a", TEXT("\0\0\00012345")));
	assert_ok(file_write(f->file, 0, TEXT("abc")));

	memory_storage_set_limit(f->st, 10);
	assert_int_equal(file_allocate(f->file, 100), -ENOSPC);
	assert_int_equal(memory_size_of(f->st, "a"), 10);

	assert_ok(storage_remove(f->st, "a"));
	assert_ok(storage_space(f->st, &host));
	assert_int_equal(host.available, 0);
	file_close(f->file);
	assert_ok(storage_open(f->st, "b", OPEN_CREATE, &f->file));
	assert_int_equal(memory_storage_used(f->st), 0);
}

static void a_fault_strikes_the_chosen_call(void **state)
{
	struct fixture *f = *state;
	struct memory_fault fault = { .kinds = CALL_WRITE, .after = 1, .outcome.error = -EIO };

	memory_storage_set_fault(f->st, &fault);
	assert_ok(file_write(f->file, 0, TEXT("1")));
	assert_ok(file_sync(f->file));
	assert_int_equal(file_write(f->file, 0, TEXT("2")), -EIO);
	assert_true(holds(f->st, "a", TEXT("1")));
	assert_ok(file_write(f->file, 0, TEXT("3")));
	assert_int_equal(memory_storage_calls(f->st, CALL_WRITE), 3);
	assert_int_equal(memory_storage_calls(f->st, CALLS_ALL), 6);

	fault = (struct memory_fault){ .suffix = "a", .persistent = true, .outcome.error = -EROFS };
	memory_storage_set_fault(f->st, &fault);
	assert_int_equal(file_truncate(f->file, 0), -EROFS);
	assert_ok(storage_sync(f->st));
	assert_int_equal(storage_remove(f->st, "a"), -EROFS);
	memory_storage_set_fault(f->st, NULL);
	assert_int_equal(memory_storage_strikes(f->st), 2);
	assert_ok(storage_remove(f->st, "a"));
}

static void a_failed_write_may_land(void **state)
{
	struct fixture *f = *state;

	memory_fail_next(f->st, CALL_WRITE, -EIO, LANDS_HALF);
	assert_int_equal(file_write(f->file, 0, TEXT("1234")), -EIO);
	assert_true(holds(f->st, "a", TEXT("12")));
	memory_fail_next(f->st, CALL_WRITE, -EIO, LANDS_ALL);
	assert_int_equal(file_write(f->file, 0, TEXT("5678")), -EIO);
	assert_true(holds(f->st, "a", TEXT("5678")));
}

static void no_later_sync_saves_what_a_failed_one_dropped(void **state)
{
	struct fixture *f = *state;

	assert_ok(file_write(f->file, 0, TEXT("ab")));
	memory_fail_next(f->st, CALL_SYNC, -EIO, LANDS_ALL);
	assert_int_equal(file_sync(f->file), -EIO);
	assert_true(survives(f->st, CRASH_DROP_ALL, TEXT("ab")));

	assert_ok(file_write(f->file, 2, TEXT("cd")));
	memory_fail_next(f->st, CALL_SYNC, -EIO, LANDS_NOTHING);
	assert_int_equal(file_sync(f->file), -EIO);
	assert_ok(file_write(f->file, 4, TEXT("xy")));
	assert_ok(file_sync(f->file));

	assert_true(holds(f->st, "a", TEXT("abcdxy")));
	assert_true(survives(f->st, CRASH_KEEP_ALL, TEXT("ab\0\0xy")));

	file_drop_cache(f->file, 3);
	assert_true(holds(f->st, "a", TEXT("abc\0xy")));
}

static void a_skipped_sync_saves_nothing(void **state)
{
	struct fixture *f = *state;
	struct memory_fault fault = { .persistent = true, .outcome.skip_sync = true };

	memory_storage_set_fault(f->st, &fault);
	assert_ok(file_write(f->file, 0, TEXT("ab")));
	assert_ok(file_sync(f->file));
	assert_true(survives(f->st, CRASH_KEEP_ALL, TEXT("ab")));
	assert_ok(storage_remove(f->st, "a"));
	assert_ok(storage_sync(f->st));
	assert_true(survives(f->st, CRASH_DROP_ALL, TEXT("")));
}

static void check_and_fail(void *context, const struct memory_call *call,
			   struct memory_outcome *outcome)
{
	assert_string_equal(memory_call_name(call->kind), "write");
	assert_string_equal(call->name, "a");
	assert_int_equal(call->index, 2);
	assert_int_equal(call->offset, 5);
	assert_int_equal(call->size, 2);
	assert_true(survives(context, CRASH_KEEP_ALL, TEXT("")));
	outcome->error = -ENOSPC;
}

static void the_hook_runs_first_and_may_fail_the_call(void **state)
{
	struct fixture *f = *state;

	memory_storage_set_hook(f->st, check_and_fail, f->st);
	assert_int_equal(file_write(f->file, 5, TEXT("ab")), -ENOSPC);
}

static unsigned fate_of(const uint8_t *bytes, size_t size)
{
	if (all_are(bytes, 'n', size))
		return 0;
	if (all_are(bytes, 'o', size))
		return 1;
	return all_are(bytes, 0, size) ? 2 : 3;
}

static void power_loss_harms_unsynced_bytes_block_by_block(void **state)
{
	struct fixture *f = *state;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	unsigned fates = 0, sizes = 0;

	assert_ok(fill(f->file, 0, 'o', 2 * BLOCK + 100));
	assert_ok(file_sync(f->file));
	assert_ok(fill(f->file, BLOCK - 50, 'n', 100));
	assert_ok(fill(f->file, 2 * BLOCK + 100, 'n', BLOCK));

	for (uint64_t seed = 0; seed < 10 * SEEDS; seed++) {
		CLEANUP(storage_freep)
		struct lsm_storage *image = memory_image(f->st, CRASH_RANDOM, seed);

		assert_ok(memory_storage_get(image, "a", &bytes));
		assert_in_range(bytes.size, 2 * BLOCK + 100, 3 * BLOCK + 100);
		assert_true(all_are(bytes.data, 'o', BLOCK - 50));
		assert_true(all_are(bytes.data + BLOCK + 50, 'o', BLOCK + 50));

		fates |= 1U << (4 * fate_of(bytes.data + BLOCK - 50, 50) +
				fate_of(bytes.data + BLOCK, 50));
		sizes |= bytes.size == 2 * BLOCK + 100 ? 1 : bytes.size == 3 * BLOCK + 100 ? 2 : 4;
	}
	assert_int_equal(fates, 0xffff);
	assert_int_equal(sizes, 7);
}

static void power_loss_keeps_or_drops_each_change_of_name(void **state)
{
	struct fixture *f = *state;
	struct file *file = NULL;
	unsigned seen = 0;

	assert_ok(memory_storage_put(f->st, "from", TEXT("new")));
	assert_ok(memory_storage_put(f->st, "to", TEXT("old")));
	assert_ok(storage_remove(f->st, "a"));
	assert_ok(storage_rename(f->st, "from", "to"));
	assert_ok(storage_open(f->st, "b", OPEN_CREATE, &file));
	assert_ok(file_sync(file));
	file_close(file);

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		CLEANUP(storage_freep)
		struct lsm_storage *image = memory_image(f->st, CRASH_RANDOM, seed);
		bool renamed = memory_size_of(image, "from") < 0;

		assert_true(holds(image, "to", renamed ? TEXT("new") : TEXT("old")));
		seen |= 1U << (4 * renamed + 2 * (memory_size_of(image, "a") < 0) +
			       (memory_size_of(image, "b") < 0));
	}
	assert_int_equal(seen, 0xff);
}

static void a_dead_process_leaves_the_unsynced_unsynced(void **state)
{
	struct fixture *f = *state;
	CLEANUP(storage_freep) struct lsm_storage *image = NULL;
	CLEANUP(file_closep) struct file *file = NULL;

	assert_ok(storage_lock(f->st, true));
	assert_ok(file_write(f->file, 0, TEXT("ab")));
	assert_ok(storage_rename(f->st, "a", "b"));

	image = memory_image(f->st, CRASH_PROCESS, 0);
	assert_ok(storage_lock(image, true));
	assert_true(holds(image, "b", TEXT("ab")));
	assert_true(survives(image, CRASH_DROP_ALL, TEXT("")));

	assert_ok(storage_open(image, "b", OPEN_WRITE, &file));
	assert_ok(file_sync(file));
	assert_true(survives(image, CRASH_DROP_ALL, TEXT("ab")));
	assert_true(survives(f->st, CRASH_DROP_ALL, TEXT("")));
}

static void images_repeat_and_stand_alone(void **state)
{
	struct fixture *f = *state;
	uint64_t digest;

	assert_ok(fill(f->file, 0, 'o', BLOCK));
	assert_ok(file_sync(f->file));
	assert_ok(fill(f->file, BLOCK, 'n', 3 * BLOCK));
	digest = memory_storage_digest(f->st);

	for (uint64_t seed = 0; seed < 20; seed++) {
		CLEANUP(storage_freep)
		struct lsm_storage *a = memory_image(f->st, CRASH_RANDOM, seed);
		CLEANUP(storage_freep)
		struct lsm_storage *b = memory_image(f->st, CRASH_RANDOM, seed);

		assert_int_equal(memory_storage_digest(a), memory_storage_digest(b));
		assert_ok(memory_storage_flip(a, "a", seed, 1));
		assert_int_not_equal(memory_storage_digest(a), memory_storage_digest(b));
	}
	assert_int_equal(memory_storage_digest(f->st), digest);
	assert_ok(storage_rename(f->st, "a", "b"));
	assert_int_not_equal(memory_storage_digest(f->st), digest);
}

static void rot_outlasts_a_crash(void **state)
{
	struct fixture *f = *state;

	assert_ok(memory_storage_put(f->st, "a", TEXT("abc")));
	assert_ok(memory_storage_flip(f->st, "a", 1, 0x20));
	assert_int_equal(memory_storage_flip(f->st, "a", 3, 1), -ERANGE);
	assert_true(survives(f->st, CRASH_DROP_ALL, TEXT("aBc")));
}

static void follows_a_model_through_writes_cuts_and_syncs(void **state)
{
	static uint8_t now[6 * BLOCK], synced[sizeof(now)];
	struct random random = { test_setting("SEED", 1) };
	struct fixture *f = *state;
	size_t size = 0, synced_size = 0;

	for (int step = 0; step < 3000; step++) {
		size_t at = random_below(&random, 3 * BLOCK);
		size_t length =
			1 + random_below(&random, random_one_in(&random, 2) ? 9 : 3 * BLOCK);

		if (random_one_in(&random, 5)) {
			assert_ok(file_sync(f->file));
			memcpy(synced, now, size);
			synced_size = size;
		} else if (random_one_in(&random, 4)) {
			size = random_one_in(&random, 2) ? at : at / BLOCK * BLOCK;
			memset(now + size, 0, sizeof(now) - size);
			assert_ok(file_truncate(f->file, size));
		} else {
			random_fill(&random, now + at, length);
			size = MAX(size, at + length);
			assert_ok(file_write(f->file, at, slice_of(now + at, length)));
		}
		assert_true(holds(f->st, "a", slice_of(now, size)));
		assert_true(survives(f->st, CRASH_KEEP_ALL, slice_of(now, size)));
		assert_true(survives(f->st, CRASH_DROP_ALL, slice_of(synced, synced_size)));
	}
}

static void the_guard_exempts_it_from_failing_allocations(void **state)
{
	struct fixture *f = *state;
	struct buffer bytes = { 0 };

	memory_storage_set_guard(f->st, alloc_faults_pause, alloc_faults_resume);
	alloc_faults_arm(0, true);
	assert_ok(fill(f->file, 0, 'o', BLOCK));
	assert_ok(file_sync(f->file));
	storage_free(memory_image(f->st, CRASH_RANDOM, 0));
	assert_false(buffer_reserve(&bytes, 1));
	assert_int_equal(alloc_faults_disarm(), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_full_host_takes_what_fits),
		TEST(a_fault_strikes_the_chosen_call),
		TEST(a_failed_write_may_land),
		TEST(no_later_sync_saves_what_a_failed_one_dropped),
		TEST(a_skipped_sync_saves_nothing),
		TEST(the_hook_runs_first_and_may_fail_the_call),
		TEST(power_loss_harms_unsynced_bytes_block_by_block),
		TEST(power_loss_keeps_or_drops_each_change_of_name),
		TEST(a_dead_process_leaves_the_unsynced_unsynced),
		TEST(images_repeat_and_stand_alone),
		TEST(rot_outlasts_a_crash),
		TEST(follows_a_model_through_writes_cuts_and_syncs),
		TEST(the_guard_exempts_it_from_failing_allocations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
