/* Manifests that are damaged or contradict themselves. */
#include "fixture.h"
#include "support/edits.h"
#include "version/load.h"

static void what_is_no_store_or_in_use_is_refused(void **state)
{
	WORLD world = world_new(1);
	STORAGE other = memory_new();
	struct lsm_options options = options_on(world->storage);

	assert_int_equal(lsm_verify(NULL, &options, NULL, NULL, NULL), -EBUSY);
	assert_int_equal(lsm_repair(NULL, &options, NULL, NULL, NULL), -EBUSY);

	options = options_on(other);
	options.create = true;
	assert_int_equal(lsm_repair(NULL, &options, NULL, NULL, NULL), -ENOENT);
	assert_ok(memory_storage_put(other, "000001.log", slice_of_string("a diary")));
	assert_int_equal(lsm_repair(NULL, &options, NULL, NULL, NULL), -ENOTEMPTY);
	assert_int_equal(memory_storage_calls(other, CALLS_CHANGING), 0);
}

static void a_bad_copy_of_the_manifest_is_mended_from_the_other(void **state)
{
	for (int damage = 0; damage < 6; damage++) {
		WORLD world = two_tables();
		struct file_name name = file_name_of(FILE_MANIFEST, (uint64_t)damage % 2);

		if (damage < 2)
			flip(world->storage, name.text, FILE_HEADER_SIZE + 40);
		else if (damage < 4)
			remove_file(world->storage, name.text);
		else
			resize(world->storage, name.text, FILE_HEADER_SIZE + 10);

		assert_found(world, LSM_PROBLEM_MANIFEST, name.text,
			     damage / 2 == 1 ? 0 : FILE_HEADER_SIZE);
		assert_true(lost_nothing(mend(world, name.text)));
	}
}

static void a_second_damaged_manifest_does_not_replace_the_first(void **state)
{
	WORLD world = two_tables();

	for (int round = 0; round < 2; round++) {
		flip(world->storage, "MANIFEST", FILE_HEADER_SIZE + 40);
		mend(world, "MANIFEST");
	}
	assert_true(memory_size_of(world->storage, "MANIFEST.1.damaged") > 0);
}

static void tables_that_overlap_in_a_run_are_placed_anew(void **state)
{
	WORLD world = two_tables();
	CLEANUP(catalog_release) struct catalog catalog = { 0 };
	CLEANUP(buffer_release) struct buffer edit = { 0 };
	struct manifest_state manifest;
	struct findings found;
	struct edit_field items[2];

	assert_ok(manifest_load(world->storage, NULL, &manifest, &catalog, NULL));
	items[1] = catalog.files[1].field;
	items[1].table.placement = catalog.files[0].field.table.placement;
	items[0] = (struct edit_field){ .tag = FIELD_REMOVE, .removed = items[1].table.identity };
	edit_field_encode(&items[0], &edit);
	edit_field_encode(&items[1], &edit);
	append_edit(world->storage, buffer_slice(&edit));

	found = verify(world->storage, true);
	finding_of(&found, LSM_PROBLEM_OVERLAP, NULL);
	assert_false(found.verified.opens);
	repair(world->storage);
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_no_store_or_in_use_is_refused),
		cmocka_unit_test(a_bad_copy_of_the_manifest_is_mended_from_the_other),
		cmocka_unit_test(a_second_damaged_manifest_does_not_replace_the_first),
		cmocka_unit_test(tables_that_overlap_in_a_run_are_placed_anew),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
