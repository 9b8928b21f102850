#include "env/space.h"
#include "support/memory_fixture.h"

#include <pthread.h>

#define LIMIT (1024 * KIB)
#define RESERVE (256 * KIB)
#define PIECE KIB

struct fixture {
	bool capped; /* LIMIT is the capacity, and not the host's size */
	struct lsm_storage *st;
	struct space *space;
	struct file *file;
	uint64_t end;
};

static int set_up(void **state)
{
	struct fixture *f = *state;

	f->st = memory_new();
	f->end = 0;
	if (!f->capped)
		memory_storage_set_limit(f->st, LIMIT);
	assert_ok(space_new(f->st, f->capped ? LIMIT : 0, &f->space));
	assert_ok(space_create(f->space, "data", SPACE_ORDINARY, &f->file));
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	file_close(f->file);
	space_free(f->space);
	storage_free(f->st);
	return 0;
}

static int append(struct fixture *f, enum space_class class, bool *dirtied)
{
	static const uint8_t piece[PIECE];
	struct iovec vector = iovec_of(slice_of(piece, sizeof(piece)));
	int r = space_append(f->space, f->file, f->end, &vector, 1, class, dirtied);

	if (r == 0)
		f->end += PIECE;
	return r;
}

/* Returns how much was written, which must be what space_room() foretold. */
static uint64_t fill(struct fixture *f, enum space_class class)
{
	uint64_t start = f->end, room;
	int r;

	assert_ok(space_room(f->space, class, &room));
	while ((r = append(f, class, NULL)) == 0)
		assert_true(memory_storage_used(f->st) <= LIMIT);
	assert_int_equal(r, -ENOSPC);
	assert_int_equal(f->end - start, room);
	return room;
}

static void give_back(struct fixture *f, uint64_t bytes)
{
	f->end -= bytes;
	assert_ok(file_truncate(f->file, f->end));
	space_subtract(f->space, bytes);
}

static int64_t held(struct fixture *f)
{
	return memory_size_of(f->st, RESERVE_FILE_NAME);
}

static void assert_report(struct fixture *f, uint64_t available)
{
	struct lsm_space report;

	assert_ok(space_report(f->space, &report));
	assert_int_equal(report.total, LIMIT);
	assert_int_equal(report.used, f->end);
	assert_int_equal(report.available, available);
}

static void each_class_gets_its_share_again_and_again(void **state)
{
	struct fixture *f = *state;

	assert_ok(space_set_reserve(f->space, RESERVE));
	for (int round = 0; round < 3; round++) {
		assert_int_equal(held(f), RESERVE);
		assert_report(f, LIMIT - RESERVE);
		assert_int_equal(fill(f, SPACE_ORDINARY), LIMIT - RESERVE);
		assert_int_equal(fill(f, SPACE_FREEING), RESERVE / 8);
		assert_int_equal(fill(f, SPACE_CORNERED), RESERVE / 8 * 3);
		assert_int_equal(fill(f, SPACE_ORDINARY), 0);
		assert_int_equal(fill(f, SPACE_MAINTENANCE), RESERVE / 2);
		assert_int_equal(held(f), 0);
		assert_report(f, 0);
		give_back(f, LIMIT);
	}
}

static void freed_space_goes_to_the_reserve_first(void **state)
{
	struct fixture *f = *state;
	bool dirtied = true;

	assert_ok(space_set_reserve(f->space, RESERVE));
	fill(f, SPACE_MAINTENANCE);
	give_back(f, RESERVE / 2);
	assert_int_equal(held(f), RESERVE / 2);
	assert_int_equal(append(f, SPACE_FREEING, &dirtied), -ENOSPC);
	assert_false(dirtied);

	give_back(f, RESERVE / 2 - 4 * PIECE);
	assert_int_equal(append(f, SPACE_ORDINARY, &dirtied), -ENOSPC);
	assert_false(dirtied);
	assert_int_equal(memory_size_of(f->st, "data"), f->end);

	give_back(f, 8 * PIECE);
	assert_int_equal(fill(f, SPACE_ORDINARY), 4 * PIECE);
}

static void the_common_write_is_one_call(void **state)
{
	struct fixture *f = *state;
	uint64_t before;

	assert_ok(space_set_reserve(f->space, RESERVE));
	before = memory_storage_calls(f->st, CALLS_ALL);
	assert_ok(append(f, SPACE_ORDINARY, NULL));
	assert_int_equal(memory_storage_calls(f->st, CALLS_ALL), before + 1);

	fill(f, SPACE_MAINTENANCE);
	/* A full host gets a block at a time, since a neighbour would take any more. */
	assert_true(memory_storage_calls(f->st, CALL_TRUNCATE) <=
		    (f->capped ? 16 : RESERVE / HOST_BLOCK_BYTES));
	assert_int_equal(memory_storage_calls(f->st, CALLS_SYNCING), 0);
}

static void adopts_a_reserve_of_any_size(void **state)
{
	static const uint8_t junk[2 * RESERVE] = "junk";
	struct fixture *f = *state;

	for (size_t size = 0; size <= sizeof(junk); size += RESERVE / 2 - 1) {
		struct space *space = NULL;

		assert_ok(memory_storage_put(f->st, RESERVE_FILE_NAME, slice_of(junk, size)));
		assert_ok(space_new(f->st, f->capped ? LIMIT : 0, &space));
		assert_ok(space_set_reserve(space, RESERVE));
		assert_int_equal(held(f), RESERVE);
		assert_ok(space_set_reserve(space, RESERVE / 2));
		assert_int_equal(held(f), RESERVE / 2);
		space_free(space);
	}
}

static void a_reserve_without_room_is_no_error(void **state)
{
	struct fixture *f = *state;

	fill(f, SPACE_ORDINARY);
	give_back(f, 10 * PIECE);
	assert_ok(space_set_reserve(f->space, RESERVE));
	assert_int_equal(held(f), 10 * PIECE);
	assert_int_equal(fill(f, SPACE_MAINTENANCE), 10 * PIECE);
}

static void writes_resume_when_others_leave_the_host(void **state)
{
	struct fixture *f = *state;
	struct file *file = NULL;

	assert_ok(space_set_reserve(f->space, RESERVE));
	memory_storage_set_limit(f->st, RESERVE);
	assert_int_equal(fill(f, SPACE_ORDINARY), 0);
	assert_int_equal(fill(f, SPACE_MAINTENANCE), RESERVE);
	assert_int_equal(space_create(f->space, "new", SPACE_ORDINARY, &file), -ENOSPC);

	memory_storage_set_limit(f->st, LIMIT);
	assert_int_equal(fill(f, SPACE_ORDINARY), LIMIT - 2 * RESERVE);
	assert_int_equal(held(f), RESERVE);
}

static void a_create_draws_on_the_reserve(void **state)
{
	struct fixture *f = *state;
	CLEANUP(file_closep) struct file *file = NULL;

	assert_ok(space_set_reserve(f->space, RESERVE));
	memory_fail_next(f->st, CALL_CREATE, -ENOSPC, LANDS_NOTHING);
	assert_ok(space_create(f->space, "new", SPACE_MAINTENANCE, &file));
	assert_in_range(held(f), RESERVE / 2, RESERVE - 1);
}

static void a_failed_write_is_not_counted(void **state)
{
	struct fixture *f = *state;
	bool dirtied = false;

	memory_fail_next(f->st, CALL_WRITE, -EDQUOT, LANDS_NOTHING);
	assert_int_equal(append(f, SPACE_ORDINARY, &dirtied), -ENOSPC);
	assert_true(dirtied);
	assert_report(f, LIMIT);
}

static void no_failed_call_loses_track_of_the_reserve(void **state)
{
	struct fixture *f = *state;

	for (uint64_t n = 0; n < 60; n++) {
		struct memory_fault fault = {
			.kinds = CALLS_ALL & ~(unsigned)CALL_WRITE,
			.after = n / 2,
			.outcome = { .error = n % 2 ? -EIO : -ENOSPC, .landing = LANDS_HALF },
		};
		int r;

		assert_ok(space_set_reserve(f->space, 0));
		memory_storage_set_fault(f->st, &fault);
		r = space_set_reserve(f->space, RESERVE);
		assert_true(r == 0 || r == -EIO);
		while (append(f, SPACE_MAINTENANCE, NULL) == 0)
			assert_true(memory_storage_used(f->st) <= LIMIT);

		memory_storage_set_fault(f->st, NULL);
		fill(f, SPACE_MAINTENANCE);
		assert_int_equal(f->end, LIMIT);
		give_back(f, 2 * RESERVE);
	}
}

static void *keep_regrowing(void *context)
{
	struct fixture *f = context;

	for (int i = 0; i < 2000; i++)
		space_subtract(f->space, 0);
	return NULL;
}

static void upkeep_wins_against_a_regrowing_reserve(void **state)
{
	struct fixture *f = *state;

	assert_ok(space_set_reserve(f->space, RESERVE));
	fill(f, SPACE_ORDINARY);
	for (int round = 0; round < 20; round++) {
		pthread_t rival;

		assert_ok(pthread_create(&rival, NULL, keep_regrowing, f));
		while (append(f, SPACE_MAINTENANCE, NULL) == 0)
			;
		assert_ok(pthread_join(rival, NULL));
		assert_int_equal(f->end, LIMIT);
		give_back(f, RESERVE);
	}
}

#define TEST(name) cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, &f)

int main(void)
{
	static struct fixture f;
	const struct CMUnitTest tests[] = {
		TEST(each_class_gets_its_share_again_and_again),
		TEST(freed_space_goes_to_the_reserve_first),
		TEST(the_common_write_is_one_call),
		TEST(adopts_a_reserve_of_any_size),
		TEST(a_reserve_without_room_is_no_error),
		TEST(writes_resume_when_others_leave_the_host),
		TEST(a_create_draws_on_the_reserve),
		TEST(a_failed_write_is_not_counted),
		TEST(no_failed_call_loses_track_of_the_reserve),
		TEST(upkeep_wins_against_a_regrowing_reserve),
	};
	int failures = cmocka_run_group_tests_name("small host", tests, NULL, NULL);

	f.capped = true;
	return failures + cmocka_run_group_tests_name("capacity", tests, NULL, NULL);
}
