/* The newest segment of the log cannot vanish unnoticed. */
#include "fixture.h"

#include <stdio.h>

#define SEGMENTS 3

/* Each key has a synced segment of its own, and the process has died. */
static struct world *killed(uint64_t seed)
{
	struct world *world = world_new(seed);
	struct lsm_storage *image;

	for (unsigned key = 0; key < SEGMENTS; key++) {
		world_put(world, BLOBS, key, 30000, false);
		assert_ok(lsm_sync(world->db));
	}
	image = copy_of(world->storage);
	world_close(world);
	storage_free(world->storage);
	world->storage = image;
	return world;
}

struct witnesses {
	size_t count;
	char last[64];
};

static int note_witness(void *context, const char *name)
{
	struct witnesses *found = context;

	if (strncmp(name, "SYNCED.", 7) == 0) {
		found->count++;
		snprintf(found->last, sizeof(found->last), "%s", name);
	}
	return 0;
}

static struct witnesses witnesses_of(struct lsm_storage *storage)
{
	struct witnesses found = { 0 };

	assert_ok(storage_list(storage, note_witness, &found));
	return found;
}

static void assert_last_segment_is_missed(struct world *world, struct lsm_storage *storage)
{
	struct lsm_options options = options_on(storage);
	struct lsm_error error;
	struct findings done;
	struct lsm *db;

	assert_int_equal(lsm_open(NULL, &options, &db, &error), -EUCLEAN);
	assert_non_null(strstr(error.message, "000003.log"));
	assert_true(verify(storage, true).verified.errors > 0);
	assert_int_equal(lsm_closed_cleanly(NULL, &options, NULL), 0);

	done = repair(storage);
	finding_of(&done, LSM_ACTION_REVERTED, "000003.log");
	buffer_clear(&world->present.values[BLOBS][SEGMENTS - 1]);
	assert_true(lost_nothing(world_compare_stored(world, storage, false)));
}

static void a_newest_segment_that_is_gone_or_cut_is_damage(void **state)
{
	static const int64_t sizes[] = { -1, 0, FILE_HEADER_SIZE, 1000 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		WORLD world = killed(1);

		assert_int_equal(witnesses_of(world->storage).count, 1);
		if (sizes[i] < 0)
			remove_file(world->storage, "000003.log");
		else
			resize(world->storage, "000003.log", sizes[i]);
		assert_last_segment_is_missed(world, world->storage);
	}
}

static void a_store_whose_whole_log_is_gone_is_not_clean(void **state)
{
	WORLD world = killed(1);
	struct lsm_options options = options_on(world->storage);

	for (uint64_t number = 1; number <= SEGMENTS; number++)
		remove_file(world->storage, file_name_of(FILE_SEGMENT, number).text);
	assert_int_equal(lsm_closed_cleanly(NULL, &options, NULL), 0);
	assert_int_equal(lsm_open(NULL, &options, &world->db, NULL), -EUCLEAN);
	assert_true(repair(world->storage).repaired.reverted > 0);
}

static void an_open_makes_up_for_a_witness_that_was_lost(void **state)
{
	WORLD world = killed(1);
	struct lsm_options options = options_on(world->storage);
	STORAGE image = NULL;

	remove_file(world->storage, witnesses_of(world->storage).last);
	assert_ok(lsm_open(NULL, &options, &world->db, NULL));
	image = copy_of(world->storage);
	remove_file(image, "000003.log");
	assert_last_segment_is_missed(world, image);
}

/* As release 0.1 leaves it, and as a careless copy does. */
static void a_witness_that_is_stale_or_foreign_is_cleared_away(void **state)
{
	WORLD world = killed(1);
	WORLD other = world_new(2);
	struct witnesses before = witnesses_of(world->storage);
	struct world *both[] = { world, other };
	struct lsm_options options = options_on(world->storage);

	world_close(other);
	assert_ok(lsm_open(NULL, &options, &world->db, NULL));
	world_close(world);
	assert_int_equal(witnesses_of(world->storage).count, 0);

	for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
		options = options_on(both[i]->storage);
		assert_ok(memory_storage_put(options.storage, before.last, slice_of("", 0)));
		assert_int_equal(verify(options.storage, true).verified.errors, 0);
		assert_ok(lsm_open(NULL, &options, &both[i]->db, NULL));
		assert_int_equal(witnesses_of(options.storage).count, 0);
	}
}

static void the_witness_costs_no_sync_and_its_failure_no_write(void **state)
{
	WORLD world = world_new(1);
	uint64_t syncs;

	world_put(world, BLOBS, 0, 30000, false);
	assert_ok(lsm_sync(world->db));
	for (unsigned key = 1; key <= 2; key++) {
		struct witnesses before = witnesses_of(world->storage);
		struct memory_fault full = { CALL_RENAME, .outcome.error = -ENOSPC };

		memory_storage_set_fault(world->storage, key == 1 ? &full : NULL);
		world_put(world, BLOBS, key, 30000, false);
		syncs = memory_storage_calls(world->storage, CALLS_SYNCING);
		assert_ok(lsm_sync(world->db));

		/* The sealed segment, the new one and the directory. */
		assert_int_equal(memory_storage_calls(world->storage, CALLS_SYNCING) - syncs, 3);
		assert_int_equal(strcmp(before.last, witnesses_of(world->storage).last) == 0,
				 key == 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_newest_segment_that_is_gone_or_cut_is_damage),
		cmocka_unit_test(a_store_whose_whole_log_is_gone_is_not_clean),
		cmocka_unit_test(an_open_makes_up_for_a_witness_that_was_lost),
		cmocka_unit_test(a_witness_that_is_stale_or_foreign_is_cleared_away),
		cmocka_unit_test(the_witness_costs_no_sync_and_its_failure_no_write),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
