/* Manifests that are damaged or contradict themselves, and stores that must be refused. */
#include "fixture.h"
#include "log/record.h"
#include "manifest/load.h"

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

/* Appends an edit with a right checksum. */
static void append_edit(struct lsm_storage *storage, const struct item *items, size_t count)
{
	CLEANUP(buffer_release) struct buffer body = { 0 }, bytes = { 0 };

	for (size_t i = 0; i < count; i++)
		item_encode(&items[i], &body);

	for (uint64_t copy = 0; copy < 2; copy++) {
		struct file_name name = file_name_of(FILE_MANIFEST, copy);
		struct record record = { .type = RECORD_EDIT, .body = buffer_slice(&body) };
		struct file_header header;

		assert_ok(memory_storage_get(storage, name.text, &bytes));
		assert_ok(file_header_decode(buffer_slice(&bytes), &header));
		record.offset = bytes.size;
		record.seq = (load_le64(bytes.data + bytes.size - MARK_SIZE + 12) & SEQ_MAX) + 1;
		record_head_encode(&record, hash_bytes(record.body), file_id_salt(&header.id),
				   buffer_extend(&bytes, RECORD_HEAD_SIZE));
		buffer_append(&bytes, record.body);
		assert_ok(memory_storage_put(storage, name.text, buffer_slice(&bytes)));
	}
}

static void tables_that_overlap_in_a_run_are_placed_anew(void **state)
{
	WORLD world = two_tables();
	CLEANUP(catalog_release) struct catalog catalog = { 0 };
	struct manifest_state manifest;
	struct findings found;
	struct item items[2];

	assert_ok(manifest_load(world->storage, &manifest, &catalog, NULL));
	items[1] = catalog.files[1].item;
	items[1].table.placement = catalog.files[0].item.table.placement;
	items[0] = (struct item){ .tag = ITEM_REMOVE, .removed = items[1].table.identity };
	append_edit(world->storage, items, 2);

	found = verify(world->storage, true);
	finding_of(&found, LSM_PROBLEM_OVERLAP, NULL);
	assert_false(found.verified.opens);
	repair(world->storage);
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
}

static void assert_refused(struct lsm_storage *storage, const char *words, bool by_open)
{
	struct lsm_options options = options_on(storage);
	uint64_t digest = memory_storage_digest(storage);
	struct lsm_error errors[3];
	struct lsm *db;

	assert_int_equal(lsm_verify(NULL, &options, NULL, NULL, &errors[0]), -EPROTONOSUPPORT);
	assert_int_equal(lsm_repair(NULL, &options, NULL, NULL, &errors[1]), -EPROTONOSUPPORT);
	if (by_open)
		assert_int_equal(lsm_open(NULL, &options, &db, &errors[2]), -EPROTONOSUPPORT);
	for (int i = 0; i < 2 + by_open; i++)
		assert_non_null(strstr(errors[i].message, words));
	assert_int_equal(memory_storage_digest(storage), digest);
}

static void an_unknown_version_is_refused_by_name(void **state)
{
	for (enum file_kind kind = FILE_SEGMENT; kind <= FILE_MANIFEST; kind++) {
		CLEANUP(buffer_release) struct buffer bytes = { 0 };
		WORLD world = world_crashed(1);
		struct file_name name = kind == FILE_MANIFEST ? file_name_of(kind, 1)
							      : file_at(world->storage, kind, -1);
		size_t checked = FILE_HEADER_SIZE - CHECKSUM_SIZE;

		assert_ok(memory_storage_get(world->storage, name.text, &bytes));
		store_le32(bytes.data + 8, 77);
		store_le64(bytes.data + checked, hash_bytes(slice_of(bytes.data, checked)));
		assert_ok(memory_storage_put(world->storage, name.text, buffer_slice(&bytes)));

		/* An open reads no table and no pack. */
		assert_refused(world->storage, "format version 77",
			       kind == FILE_SEGMENT || kind == FILE_MANIFEST);
		assert_refused(world->storage, name.text, false);
	}
}

static void a_required_feature_is_refused_by_name(void **state)
{
	WORLD world = two_tables();
	struct item item = { .tag = ITEM_FEATURE,
			     .feature = { true, slice_of_string("teleport") } };

	append_edit(world->storage, &item, 1);
	assert_refused(world->storage, "\"teleport\"", true);

	/* Also where it lies past damage, so that only a rebuild meets it. */
	flip(world->storage, "MANIFEST", FILE_HEADER_SIZE + 40);
	flip(world->storage, "MANIFEST.copy", FILE_HEADER_SIZE + 40);
	assert_refused(world->storage, "\"teleport\"", false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_no_store_or_in_use_is_refused),
		cmocka_unit_test(a_bad_copy_of_the_manifest_is_mended_from_the_other),
		cmocka_unit_test(a_second_damaged_manifest_does_not_replace_the_first),
		cmocka_unit_test(tables_that_overlap_in_a_run_are_placed_anew),
		cmocka_unit_test(an_unknown_version_is_refused_by_name),
		cmocka_unit_test(a_required_feature_is_refused_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
