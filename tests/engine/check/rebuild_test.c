/* Stores whose manifest is gone, and stores that merely crashed. */
#include "fixture.h"
#include "table/block_io.h"

static uint64_t sequence_of(struct lsm_storage *storage)
{
	struct lsm *db = open_read_only(storage, false);
	uint64_t seq = lsm_sequence(db);

	assert_ok(lsm_close(db));
	return seq;
}

static void assert_salvaged(const struct world *world, struct lsm_storage *storage)
{
	uint64_t digest = memory_storage_digest(storage);
	struct lsm *db = open_read_only(storage, true);

	assert_true(lost_nothing(world_compare(world, db, false)));
	assert_ok(lsm_close(db));
	assert_int_equal(memory_storage_digest(storage), digest);
}

static void a_lost_manifest_is_rebuilt_and_the_store_goes_on(void **state)
{
	WORLD world = world_crashed(test_setting("LSM_SEED", 1));
	struct lsm_options options = options_on(world->storage);
	uint64_t seq = sequence_of(world->storage);
	struct findings found;

	remove_manifests(world->storage);
	world->has_snapshot = false;
	assert_int_equal(lsm_open(NULL, &options, &world->db, NULL), -EUCLEAN);
	assert_salvaged(world, world->storage);

	found = verify(world->storage, false);
	assert_int_equal(found.verified.errors, 2);
	finding_of(&found, LSM_PROBLEM_MANIFEST, "MANIFEST.copy");
	found = repair(world->storage);
	finding_of(&found, LSM_ACTION_LOST, "MANIFEST");
	assert_int_equal(found.repaired.reverted, 0);
	assert_int_equal(sequence_of(world->storage), seq);

	assert_ok(lsm_open(NULL, &options, &world->db, NULL));
	world_write(world, 100);
	assert_ok(lsm_compact(world->db));
	world_close(world);
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
	assert_int_equal(verify(world->storage, false).count, 0);
}

static void snapshots_and_names_are_taken_from_what_is_left(void **state)
{
	WORLD world = world_crashed(1);
	struct lsm_options options = options_on(world->storage);
	STORAGE before = NULL;

	assert_ok(memory_storage_flip(world->storage, "MANIFEST", 30, 1));
	assert_ok(memory_storage_flip(world->storage, "MANIFEST.copy", FILE_HEADER_SIZE + 40, 1));
	before = copy_of(world->storage);
	assert_salvaged(world, world->storage);

	options.trees = NULL;
	options.tree_count = 0;
	assert_ok(lsm_repair(NULL, &options, NULL, NULL, NULL));
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
	assert_true(is_set_aside(world->storage, before, "MANIFEST"));
	assert_true(is_set_aside(world->storage, before, "MANIFEST.copy"));
}

static void names_of_trees_are_not_made_up(void **state)
{
	WORLD world = world_crashed(1);
	struct lsm_options options = options_on(world->storage);

	remove_manifests(world->storage);
	options.trees = NULL;
	options.tree_count = 0;
	assert_int_equal(lsm_repair(NULL, &options, NULL, NULL, NULL), -EINVAL);
	assert_int_equal(memory_size_of(world->storage, "MANIFEST"), -1);
}

static void damaged_tables_are_ordered_too(void **state)
{
	static const int parts[] = { BLOCK_DATA, BLOCK_INDEX, 0 };
	WORLD world = world_crashed(2);

	remove_manifests(world->storage);
	world->has_snapshot = false;
	for (int table = 0; table < (int)file_count(world->storage, FILE_TABLE); table++) {
		for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
			STORAGE storage = copy_of(world->storage);
			struct file_name name = file_at(storage, FILE_TABLE, table);
			int64_t offset =
				parts[i] ? block_offset(storage, name.text, parts[i], 0) + 11
					 : memory_size_of(storage, name.text) - 1;

			assert_ok(memory_storage_flip(storage, name.text, (uint64_t)offset, 1));
			assert_int_equal(repair(storage).repaired.reverted, 0);
			assert_true(lost_nothing(world_compare_stored(world, storage, false)) ||
				    parts[i] == BLOCK_DATA);
		}
	}
}

static void a_table_that_cannot_be_placed_is_owned_up_to(void **state)
{
	WORLD world = world_crashed(1);
	struct file_name name = file_at(world->storage, FILE_TABLE, 0);
	int64_t root = block_offset(world->storage, name.text, BLOCK_ROOT, 0);
	struct findings done;

	remove_manifests(world->storage);
	assert_ok(memory_storage_flip(world->storage, name.text, (uint64_t)root + 11, 1));
	done = repair(world->storage);
	finding_of(&done, LSM_ACTION_REVERTED, name.text);
	finding_of(&done, LSM_ACTION_SET_ASIDE, name.text);
}

struct images {
	struct lsm_storage *storage;
	struct lsm_storage *items[2048];
	size_t count;
};

static void take_image(void *context, const struct memory_call *call,
		       struct memory_outcome *outcome)
{
	struct images *images = context;

	if (call->kind & (CALLS_CHANGING | CALLS_SYNCING)) {
		assert_true(images->count < ARRAY_SIZE(images->items));
		images->items[images->count++] =
			memory_image(images->storage, CRASH_RANDOM, call->index);
	}
}

/* Operands show a batch that is applied twice, and pairs one that is applied to one tree. */
static void crash_in_upkeep(uint64_t seed)
{
	WORLD world = world_new(seed);
	struct images images = { .storage = world->storage };

	for (int round = 0; round < 3; round++) {
		world_write(world, 100);
		assert_ok(lsm_sync(world->db));
		memory_storage_set_hook(world->storage, round > 0 ? take_image : NULL, &images);
		world_flush(world);
		if (round == 2)
			assert_ok(lsm_compact(world->db));
		memory_storage_set_hook(world->storage, NULL, NULL);

		while (images.count > 0) {
			STORAGE image = images.items[--images.count];

			assert_int_equal(verify(image, false).count, 0);
			remove_manifests(image);
			repair(image);
			assert_true(lost_nothing(world_compare_stored(world, image, false)));
		}
	}
}

static void a_crash_in_upkeep_is_clean_and_needs_no_manifest(void **state)
{
	uint64_t first = test_setting("LSM_SEED", 1);

	for (uint64_t seed = first; seed < first + test_setting("LSM_SEEDS", 1); seed++) {
		print_message("seed %ju\n", (uintmax_t)seed);
		crash_in_upkeep(seed);
	}
}

static void a_torn_log_is_clean(void **state)
{
	WORLD world = world_new(1);

	world_write(world, 50);
	assert_ok(lsm_sync(world->db));
	world_write(world, 100);
	for (uint64_t seed = 0; seed < 100; seed++) {
		STORAGE image = memory_image(world->storage, CRASH_RANDOM, seed);

		assert_int_equal(verify(image, false).count, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lost_manifest_is_rebuilt_and_the_store_goes_on),
		cmocka_unit_test(snapshots_and_names_are_taken_from_what_is_left),
		cmocka_unit_test(names_of_trees_are_not_made_up),
		cmocka_unit_test(damaged_tables_are_ordered_too),
		cmocka_unit_test(a_table_that_cannot_be_placed_is_owned_up_to),
		cmocka_unit_test(a_crash_in_upkeep_is_clean_and_needs_no_manifest),
		cmocka_unit_test(a_torn_log_is_clean),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
