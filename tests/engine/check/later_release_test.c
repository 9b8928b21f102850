/* Stores that a later release wrote: COMPATIBILITY in lsmfs-format(5). */
#include "fixture.h"
#include "format/checksum_private.h"
#include "support/edits.h"

#define BYTES(literal) slice_of(literal, sizeof(literal) - 1)
#define FIRST_EDIT (FILE_HEADER_SIZE + 40)

static void assert_names(int r, const struct lsm_error *error, const char *words)
{
	assert_int_equal(r, -EPROTONOSUPPORT);
	assert_non_null(strstr(error->message, words));
}

static void assert_check_refused(struct lsm_storage *storage, const char *words)
{
	struct lsm_options options = options_on(storage);
	uint64_t digest = memory_storage_digest(storage);
	struct lsm_error error;

	assert_names(lsm_verify(NULL, &options, NULL, NULL, &error), &error, words);
	assert_names(lsm_repair(NULL, &options, NULL, NULL, &error), &error, words);
	assert_int_equal(memory_storage_digest(storage), digest);
}

static void assert_open_refused(struct lsm_storage *storage, bool read_only, const char *words)
{
	struct lsm_options options = options_on(storage);
	uint64_t digest = memory_storage_digest(storage);
	struct lsm_error error;
	struct lsm *db;

	options.read_only = read_only;
	assert_names(lsm_open(NULL, &options, &db, &error), &error, words);
	assert_int_equal(memory_storage_digest(storage), digest);
}

static void assert_repair_refused(struct lsm_storage *storage)
{
	struct lsm_options options = options_on(storage);
	uint64_t digest = memory_storage_digest(storage);
	struct lsm_error error;

	assert_names(lsm_repair(NULL, &options, NULL, NULL, &error), &error, "\"teleport\"");
	assert_int_equal(memory_storage_digest(storage), digest);
}

/* After this, only a rebuild meets the later edits. */
static void spoil_first_edits(struct lsm_storage *storage)
{
	flip(storage, "MANIFEST", FIRST_EDIT);
	flip(storage, "MANIFEST.copy", FIRST_EDIT);
}

/* It verifies, a repair leaves it as it is, and it holds all that it should. */
static void assert_sound(struct world *world)
{
	uint64_t digest = memory_storage_digest(world->storage);

	assert_int_equal(verify(world->storage, false).verified.errors, 0);
	repair(world->storage);
	assert_int_equal(memory_storage_digest(world->storage), digest);
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
}

static int fork_to(struct lsm_storage *source, struct lsm_storage *fork, struct lsm_error *error)
{
	struct lsm *db = open_read_only(source, false);
	int r = lsm_checkpoint(db, NULL, &(struct lsm_checkpoint_options){ .storage = fork },
			       error);

	assert_ok(lsm_close(db));
	return r;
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

		assert_check_refused(world->storage, "format version 77");
		assert_check_refused(world->storage, name.text);
		/* An open reads no table and no pack. */
		if (kind == FILE_SEGMENT || kind == FILE_MANIFEST)
			assert_open_refused(world->storage, false, "format version 77");
		if (kind != FILE_MANIFEST) {
			remove_manifests(world->storage);
			assert_check_refused(world->storage, "format version 77");
		}
	}
}

static void a_required_feature_is_refused_by_name(void **state)
{
	const struct slice items[] = { TELEPORT("\2"), TELEPORT("\310") };

	for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
		WORLD world = two_tables();

		append_edit(world->storage, items[i]);
		assert_open_refused(world->storage, true, "\"teleport\"");
		assert_open_refused(world->storage, false, "\"teleport\"");
		assert_check_refused(world->storage, "\"teleport\"");
		spoil_first_edits(world->storage);
		assert_check_refused(world->storage, "\"teleport\"");
	}
}

static void a_read_only_feature_allows_only_reading(void **state)
{
	WORLD world = two_tables();
	STORAGE fork = memory_new();
	struct lsm_options options = options_on(world->storage);
	struct lsm_rollback_options rollback = { .snapshot = "any" };
	struct lsm_error error;

	append_edit(world->storage, TELEPORT("\1"));
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
	assert_int_equal(verify(world->storage, false).verified.errors, 0);

	assert_open_refused(world->storage, false, "\"teleport\"");
	assert_names(lsm_rollback(NULL, &options, &rollback, &error), &error, "\"teleport\"");
	assert_names(fork_to(world->storage, fork, &error), &error, "\"teleport\"");
	assert_int_equal(memory_storage_calls(fork, CALLS_CHANGING), 0);
	assert_repair_refused(world->storage);

	spoil_first_edits(world->storage);
	assert_true(verify(world->storage, false).verified.errors > 0);
	assert_repair_refused(world->storage);
}

static void an_optional_feature_outlasts_a_rewrite_and_a_fork(void **state)
{
	WORLD world = two_tables();
	STORAGE fork = memory_new();
	struct lsm_options options = options_on(world->storage);

	append_edit(world->storage, TELEPORT("\0"));
	assert_sound(world);

	remove_file(world->storage, "MANIFEST");
	assert_ok(lsm_open(NULL, &options, &world->db, NULL));
	world_close(world);
	remove_file(world->storage, "MANIFEST.copy");
	assert_feature(world->storage, TELEPORT("\0"));

	assert_ok(fork_to(world->storage, fork, NULL));
	assert_feature(fork, TELEPORT("\0"));
}

static void an_optional_feature_outlasts_a_rebuild(void **state)
{
	WORLD world = two_tables();

	append_edit(world->storage, TELEPORT("\0"));
	spoil_first_edits(world->storage);
	repair(world->storage);
	assert_feature(world->storage, TELEPORT("\0"));
}

static void later_items_and_fields_are_passed_over(void **state)
{
	/* An item of tag 200; a snapshot of id 9 at seq 1, named "s", with two more bytes. */
	const struct slice edit = BYTES("\310\1\3new\10\7\11\1\0\1s++");
	WORLD world = two_tables();
	struct lsm_snapshot *snapshot;
	struct lsm *db;

	append_edit(world->storage, edit);
	assert_sound(world);

	db = open_read_only(world->storage, false);
	assert_int_equal(lsm_snapshot_open(db, "s", &snapshot, NULL), 1);
	lsm_snapshot_release(snapshot);
	assert_ok(lsm_close(db));
}

static void a_short_item_or_a_tag_of_0_is_damage(void **state)
{
	const struct slice edits[] = { BYTES("\10\3\11\1\0"), BYTES("\310\1\4new"), BYTES("\0\0") };

	for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
		WORLD world = two_tables();

		append_edit(world->storage, edits[i]);
		assert_false(verify(world->storage, true).verified.opens);
	}
}

/* Appends the checksum of the bytes from `offset` on. */
static void seal(struct buffer *file, size_t offset)
{
	struct slice data = slice_of(file->data + offset, file->size - offset);
	struct file_header header;

	assert_ok(file_header_decode(buffer_slice(file), &header));
	encode_le64(file, checksum_bind(hash_bytes(data), file_id_salt(&header.id), offset));
}

static void add_field_to_root(struct lsm_storage *storage, const char *name)
{
	CLEANUP(buffer_release) struct buffer file = { 0 };
	size_t root = (size_t)block_offset(storage, name, BLOCK_ROOT, 0), footer;
	uint32_t payload_size;

	assert_ok(memory_storage_get(storage, name, &file));
	file.size -= FOOTER_SIZE + CHECKSUM_SIZE;
	buffer_append(&file, BYTES("later"));
	payload_size = (uint32_t)(file.size - root - BLOCK_HEADER_SIZE);
	store_le32(file.data + root + 2, payload_size);
	store_le32(file.data + root + 6, payload_size);
	seal(&file, root);

	footer = file.size;
	encode_le32(&file, payload_size + BLOCK_OVERHEAD);
	seal(&file, footer);
	assert_ok(memory_storage_put(storage, name, buffer_slice(&file)));
}

static void later_fields_of_a_root_are_passed_over(void **state)
{
	CLEANUP(catalog_release) struct catalog catalog = { 0 };
	CLEANUP(buffer_release) struct buffer edit = { 0 };
	WORLD world = world_crashed(1);
	struct manifest_state manifest;

	assert_true(file_count(world->storage, FILE_PACK) > 0);
	assert_ok(manifest_load(world->storage, NULL, &manifest, &catalog, NULL));
	for (size_t i = 0; i < catalog.file_count; i++) {
		struct file_identity file = *catalog_file_identity(&catalog.files[i]);
		struct file_name name = file_name_of(file.kind, file.number);
		struct edit_field item = catalog.files[i].field;

		if (file.kind == FILE_SEGMENT)
			continue;

		add_field_to_root(world->storage, name.text);
		*(file.kind == FILE_TABLE ? &item.table.size : &item.values.size) =
			(uint64_t)memory_size_of(world->storage, name.text);
		edit_field_encode(&(struct edit_field){ .tag = FIELD_REMOVE, .removed = file },
				  &edit);
		edit_field_encode(&item, &edit);
	}
	append_edit(world->storage, buffer_slice(&edit));
	assert_sound(world);
}

static void other_files_are_left_alone(void **state)
{
	WORLD world = two_tables();
	struct lsm_options options = options_on(world->storage);

	assert_ok(memory_storage_put(world->storage, "000001.later", BYTES("later")));
	assert_sound(world);
	remove_manifests(world->storage);
	repair(world->storage);
	assert_ok(lsm_open(NULL, &options, &world->db, NULL));
	assert_int_equal(memory_size_of(world->storage, "000001.later"), 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unknown_version_is_refused_by_name),
		cmocka_unit_test(a_required_feature_is_refused_by_name),
		cmocka_unit_test(a_read_only_feature_allows_only_reading),
		cmocka_unit_test(an_optional_feature_outlasts_a_rewrite_and_a_fork),
		cmocka_unit_test(an_optional_feature_outlasts_a_rebuild),
		cmocka_unit_test(later_items_and_fields_are_passed_over),
		cmocka_unit_test(a_short_item_or_a_tag_of_0_is_damage),
		cmocka_unit_test(later_fields_of_a_root_are_passed_over),
		cmocka_unit_test(other_files_are_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
