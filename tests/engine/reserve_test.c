/* Whatever filled the disk, and whoever shares it, the user can delete their way out. */
#include "support/memory_fixture.h"
#include "support/random.h"

#include <stdio.h>

#define HOST_BYTES (8 * MIB)
#define KEYS_MAX (1 << 17)
#define LARGE (8 * KIB)
#define SMALL 200

struct fixture {
	struct lsm_options options;
	struct lsm_storage *st;
	struct lsm *db;
	struct random random;

	size_t value_size;
	unsigned count;         /* keys below it were written */
	bool deleted[KEYS_MAX]; /* or about to be */
	unsigned snapshots, snapshots_gone;
	uint8_t bulk[256 * KIB]; /* more than a full store has room for */

	/* The host. */
	bool neighbour;       /* takes every free block, before one call in three */
	bool quick_neighbour; /* takes them before every write of a pack */
	bool thin;
	uint64_t limit;
	const char *crash_on; /* a part of the names whose changes are followed by a crash */
	unsigned crashes_due, crashes;
	uint64_t written; /* by upkeep: the log, with the writes that it refuses, is left out */
	uint64_t recycled;
};

static uint64_t key_of(unsigned index)
{
	return random_next(&(struct random){ index });
}

static int put(struct fixture *f)
{
	uint64_t key = key_of(f->count);
	uint8_t value[LARGE];
	int r;

	assert_true(f->count < KEYS_MAX);
	random_fill(&(struct random){ key }, value, f->value_size);
	r = lsm_put(f->db, 0, &key, sizeof(key), value, f->value_size, NULL);
	f->count += r == 0;
	return r;
}

static int put_bulk(struct fixture *f)
{
	return lsm_put(f->db, 0, "new", 3, f->bulk, sizeof(f->bulk), NULL);
}

static void fill(struct fixture *f)
{
	int r;

	while ((r = put(f)) == 0)
		;
	assert_int_equal(r, -ENOSPC);
}

static int delete_key(struct fixture *f, unsigned index)
{
	uint64_t key = key_of(index);

	f->deleted[index] = true;
	return lsm_delete(f->db, 0, &key, sizeof(key), NULL);
}

static void delete_all(struct fixture *f)
{
	for (unsigned index = 0; index < f->count; index++)
		assert_ok(delete_key(f, index));
}

/* The first `count` keys have their values, though deleted ones may be absent if `may_lack`. */
static void expect_values(const struct fixture *f, struct lsm *db, unsigned count, bool may_lack)
{
	for (unsigned index = 0; index < count; index++) {
		CLEANUP(lsm_value_release) struct lsm_value found = { 0 };
		uint64_t key = key_of(index);
		uint8_t value[LARGE];
		int r = lsm_get(db, NULL, 0, &key, sizeof(key), &found);

		if (r == 0 && may_lack && f->deleted[index])
			continue;
		assert_int_equal(r, 1);
		random_fill(&(struct random){ key }, value, f->value_size);
		assert_true(slice_equal(slice_of(found.data, found.size),
					slice_of(value, f->value_size)));
	}
}

static const char *snapshot_name(unsigned number)
{
	static char name[201];

	snprintf(name, sizeof(name), "%0200u", number);
	return name;
}

static int add_snapshot(struct fixture *f)
{
	int r = lsm_snapshot_create(f->db, snapshot_name(f->snapshots), NULL);

	f->snapshots += r == 0;
	return r;
}

static void delete_snapshots(struct fixture *f)
{
	for (; f->snapshots_gone < f->snapshots; f->snapshots_gone++)
		assert_ok(lsm_snapshot_delete(f->db, snapshot_name(f->snapshots_gone)));
}

static void check_crash(struct fixture *f)
{
	CLEANUP(storage_freep)
	struct lsm_storage *image = memory_image(f->st, CRASH_RANDOM, ++f->crashes);
	CLEANUP(freep) struct lsm_snapshot_info *infos = NULL;
	struct lsm_options options = f->options;
	size_t left = f->snapshots - f->snapshots_gone, count = 0;
	struct lsm *db = NULL;

	options.storage = image;
	assert_ok(lsm_open(NULL, &options, &db, NULL));
	expect_values(f, db, MIN(f->count, 128), true);
	assert_ok(lsm_snapshot_list(db, &infos, &count));
	assert_in_range(count, left - (left > 0), left);
	assert_ok(lsm_close(db));
}

static void fill_host(struct fixture *f, uint64_t room)
{
	f->limit = memory_storage_used(f->st) + room;
	memory_storage_set_limit(f->st, f->limit);
}

/* The rest of a block that a file has begun stays that file's. */
static void take_free_blocks(struct fixture *f)
{
	fill_host(f, (f->limit - memory_storage_used(f->st)) % MEMORY_BLOCK_SIZE);
}

static void on_call(void *context, const struct memory_call *call, struct memory_outcome *outcome)
{
	struct fixture *f = context;

	if (f->neighbour && random_one_in(&f->random, 3))
		take_free_blocks(f);
	if (f->quick_neighbour && call->kind == CALL_WRITE && strstr(call->name, ".pack"))
		take_free_blocks(f);
	if (f->thin && call->kind == CALL_ALLOCATE && call->size > 0)
		outcome->error = -EOPNOTSUPP;
	if (call->kind == CALL_WRITE && !strstr(call->name, ".log"))
		f->written += call->size;
	if (call->kind == CALL_RENAME && strstr(call->name, "RESERVE."))
		f->recycled++;

	if (f->crashes_due > 0 && (call->kind & (CALLS_CHANGING | CALLS_SYNCING))) {
		f->crashes_due--;
		check_crash(f);
	}
	if (f->crash_on && f->crashes < 100 && (call->kind & (CALL_RENAME | CALL_REMOVE)) &&
	    strstr(call->name, f->crash_on))
		f->crashes_due = 8;
}

static void reopen(struct fixture *f)
{
	assert_ok(lsm_close(TAKE(f->db)));
	assert_ok(lsm_open(NULL, &f->options, &f->db, NULL));
}

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));

	assert_non_null(f);
	f->value_size = LARGE;
	random_fill(&f->random, f->bulk, sizeof(f->bulk));
	lsm_options_init(&f->options);
	f->options.storage = f->st = memory_new();
	f->options.create = f->options.manual = true;
	memory_storage_set_limit(f->st, HOST_BYTES);
	memory_storage_set_hook(f->st, on_call, f);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	f->crash_on = NULL;
	f->crashes_due = 0;
	assert_ok(lsm_close(f->db));
	storage_free(f->st);
	free(f);
	return 0;
}

/* RESERVE and the spares. */
static uint64_t reserved(struct fixture *f)
{
	int64_t bytes = MAX(memory_size_of(f->st, "RESERVE"), 0);

	for (int number = 1; number <= 32; number++) {
		char name[32];

		snprintf(name, sizeof(name), "RESERVE.%d", number);
		bytes += MAX(memory_size_of(f->st, name), 0);
	}
	return (uint64_t)bytes;
}

/* Leaves the store closed, with no reserve and with `room` on its host. */
static void lose_reserve(struct fixture *f, uint64_t room)
{
	assert_ok(lsm_close(TAKE(f->db)));
	assert_int_equal(reserved(f), memory_size_of(f->st, "RESERVE"));
	assert_ok(storage_remove(f->st, "RESERVE"));
	fill_host(f, room);
}

/* Returns the size of the reserve. */
static uint64_t half_fill(struct fixture *f)
{
	reopen(f);
	while (f->count * f->value_size < HOST_BYTES / 2)
		assert_ok(put(f));
	assert_ok(lsm_settle(f->db));
	return reserved(f);
}

/* Thins every segment out bit by bit, so that each gain takes a rewrite. */
static void delete_beside_a_neighbour(struct fixture *f)
{
	fill_host(f, 0);
	f->neighbour = true;
	for (unsigned round = 0; round < 8; round++) {
		for (unsigned index = round; index < f->count; index += 8)
			assert_ok(delete_key(f, index));
		for (int i = 0; i < 5; i++) {
			int r = put_bulk(f);

			assert_true(r == 0 || r == -ENOSPC);
		}
		expect_values(f, f->db, f->count, true);
	}
}

static void a_neighbour_does_not_drain_the_reserve(void **state)
{
	struct fixture *f = *state;
	uint64_t whole = half_fill(f);

	delete_beside_a_neighbour(f);
	assert_in_range(reserved(f), whole * 7 / 8, whole);
	assert_true(f->recycled > 0);
}

static void a_small_gain_does_not_stake_the_whole_reserve(void **state)
{
	struct fixture *f = *state;
	uint64_t whole = half_fill(f);

	fill_host(f, 0);
	f->quick_neighbour = true;
	for (unsigned index = 0; index < f->count; index += 8)
		assert_ok(delete_key(f, index));
	assert_ok(lsm_compact(f->db));
	for (int i = 0; i < 20; i++)
		assert_int_equal(put_bulk(f), -ENOSPC);
	assert_in_range(reserved(f), whole * 3 / 4, whole);

	for (unsigned index = 0; index < f->count; index++)
		assert_ok(delete_key(f, index));
	assert_ok(lsm_compact(f->db));
	assert_ok(put_bulk(f));
}

static void spares_outlive_a_close_and_go_when_there_is_room(void **state)
{
	struct fixture *f = *state;
	uint64_t whole = half_fill(f), before;

	delete_beside_a_neighbour(f);
	f->neighbour = false;
	assert_ok(lsm_close(TAKE(f->db)));
	before = reserved(f);
	assert_true(before > (uint64_t)memory_size_of(f->st, "RESERVE"));

	memory_storage_set_limit(f->st, HOST_BYTES);
	reopen(f);
	assert_int_equal(memory_size_of(f->st, "RESERVE"), whole);
	assert_int_equal(reserved(f), whole);
}

static void a_crash_while_a_spare_is_reused_loses_nothing(void **state)
{
	struct fixture *f = *state;

	half_fill(f);
	f->crash_on = "RESERVE.";
	delete_beside_a_neighbour(f);
	assert_true(f->crashes >= 100);
}

static void a_file_that_a_checkpoint_shares_is_never_reused(void **state)
{
	struct fixture *f = *state;
	CLEANUP(storage_freep) struct lsm_storage *other = memory_new();
	uint64_t digest;

	half_fill(f);
	assert_ok(lsm_checkpoint(f->db, NULL, &(struct lsm_checkpoint_options){ .storage = other },
				 NULL));
	assert_true(memory_storage_calls(f->st, CALL_LINK) > 0);
	digest = memory_storage_digest(other);

	fill_host(f, 0);
	for (unsigned round = 0; round < 4; round++) {
		for (unsigned index = round; index < f->count; index += 4)
			assert_ok(delete_key(f, index));
		assert_ok(lsm_compact(f->db));
		fill_host(f, 0);
	}
	assert_int_equal(memory_storage_digest(other), digest);
}

static void a_thin_host_gets_a_reserve_that_it_cannot_compress(void **state)
{
	struct fixture *f = *state;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	size_t counts[256] = { 0 };
	unsigned first;

	f->thin = true;
	reopen(f);
	assert_ok(memory_storage_get(f->st, "RESERVE", &bytes));
	assert_true(bytes.size > HOST_BYTES / 32);
	for (size_t i = 0; i < bytes.size; i++)
		assert_true(++counts[bytes.data[i]] < bytes.size / 128);

	fill(f);
	first = f->count;
	delete_all(f);
	fill(f);
	assert_true(f->count - first >= first * 9 / 10);
	expect_values(f, f->db, f->count, true);
}

static void expect_way_out(struct fixture *f)
{
	unsigned first = f->count;

	delete_snapshots(f);
	delete_all(f);
	fill(f);
	assert_true(f->count - first >= first * 3 / 4);
}

static void new_snapshots_leave_the_reserve_alone(void **state)
{
	struct fixture *f = *state;
	uint64_t before;
	int r;

	reopen(f);
	fill(f);
	before = reserved(f);
	while ((r = add_snapshot(f)) == 0)
		;
	assert_int_equal(r, -ENOSPC);
	assert_true(reserved(f) >= before - before / 32);
	reopen(f);
	expect_way_out(f);
}

static void thousands_of_snapshots_can_be_deleted(void **state)
{
	struct fixture *f = *state;

	reopen(f);
	while (f->snapshots < 4000)
		assert_ok(add_snapshot(f));
	fill(f);
	reopen(f);
	f->written = 0;
	delete_snapshots(f);
	assert_in_range(f->written, 0, 8 * HOST_BYTES);
	expect_way_out(f);
}

static void wedge_with_snapshots(struct fixture *f)
{
	half_fill(f);
	while (f->snapshots < 500)
		assert_ok(add_snapshot(f));
	lose_reserve(f, 0);
}

static void snapshots_go_with_no_room_at_all(void **state)
{
	struct fixture *f = *state;

	wedge_with_snapshots(f);
	reopen(f);
	f->crash_on = "MANIFEST";
	expect_way_out(f);
	assert_true(f->crashes > 0);
}

static void the_only_sound_manifest_is_not_given_up_for_room(void **state)
{
	struct fixture *f = *state;
	int64_t size;

	wedge_with_snapshots(f);
	reopen(f);
	size = memory_size_of(f->st, "MANIFEST.copy");
	assert_ok(memory_storage_flip(f->st, "MANIFEST", (uint64_t)size / 2, 1));
	assert_int_equal(lsm_snapshot_delete(f->db, snapshot_name(0)), -ENOSPC);
	assert_int_equal(memory_size_of(f->st, "MANIFEST.copy"), size);
}

static void a_lost_reserve_needs_only_a_little_room(void **state)
{
	struct fixture *f = *state;

	half_fill(f);
	lose_reserve(f, 64 * KIB);
	reopen(f);
	expect_way_out(f);
}

static void deletes_that_free_nothing_cause_no_storm(void **state)
{
	struct fixture *f = *state;
	uint64_t before;
	int r = 0;

	f->value_size = SMALL;
	reopen(f);
	fill(f);
	assert_ok(add_snapshot(f));

	f->written = 0;
	for (unsigned index = 0; index < f->count && r == 0; index++)
		r = delete_key(f, index);
	assert_true(r == 0 || r == -ENOSPC);
	assert_in_range(f->written, 0, 10 * HOST_BYTES);

	assert_int_equal(put_bulk(f), -ENOSPC);
	before = f->written;
	for (int i = 0; i < 100; i++)
		assert_int_equal(put_bulk(f), -ENOSPC);
	assert_int_equal(f->written, before);

	expect_way_out(f);
}

static void a_flush_that_did_not_fit_waits_for_more_room(void **state)
{
	struct fixture *f = *state;
	struct lsm_storage *image;
	uint64_t before;

	f->value_size = SMALL;
	reopen(f);
	while (f->count < 500)
		assert_ok(put(f));
	image = memory_image(f->st, CRASH_PROCESS, 0);
	assert_ok(lsm_close(TAKE(f->db)));
	storage_free(f->st);

	f->options.storage = f->st = image;
	assert_ok(storage_remove(f->st, "RESERVE"));
	fill_host(f, 16 * KIB);
	memory_storage_set_hook(f->st, on_call, f);
	reopen(f);
	assert_int_equal(lsm_flush(f->db), -ENOSPC);

	before = f->written;
	for (int i = 0; i < 10; i++) {
		assert_int_equal(put(f), -ENOSPC);
		assert_int_equal(lsm_flush(f->db), -ENOSPC);
	}
	assert_int_equal(f->written, before);

	fill_host(f, MIB);
	assert_ok(lsm_flush(f->db));
	expect_values(f, f->db, f->count, false);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_neighbour_does_not_drain_the_reserve),
		TEST(a_small_gain_does_not_stake_the_whole_reserve),
		TEST(spares_outlive_a_close_and_go_when_there_is_room),
		TEST(a_crash_while_a_spare_is_reused_loses_nothing),
		TEST(a_file_that_a_checkpoint_shares_is_never_reused),
		TEST(a_thin_host_gets_a_reserve_that_it_cannot_compress),
		TEST(new_snapshots_leave_the_reserve_alone),
		TEST(thousands_of_snapshots_can_be_deleted),
		TEST(snapshots_go_with_no_room_at_all),
		TEST(the_only_sound_manifest_is_not_given_up_for_room),
		TEST(a_lost_reserve_needs_only_a_little_room),
		TEST(deletes_that_free_nothing_cause_no_storm),
		TEST(a_flush_that_did_not_fit_waits_for_more_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
