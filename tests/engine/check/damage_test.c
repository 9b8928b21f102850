/* Plants each kind of damage, sees it named, repairs it and compares the data. */
#include "fixture.h"
#include "format/value_ref.h"
#include "table/block_io.h"

static struct world *one_value(bool compressible)
{
	struct world *world = world_new(1);

	world_put(world, BLOBS, 5, 200 * KIB, compressible);
	world_close(world);
	return world;
}

static int closed_cleanly(struct lsm_storage *storage)
{
	struct lsm_options options = options_on(storage);

	return lsm_closed_cleanly(NULL, &options, NULL);
}

static void a_sound_store_is_left_alone(void **state)
{
	WORLD crashed = world_crashed(1);
	WORLD closed = two_tables();
	uint64_t digest = memory_storage_digest(crashed->storage);
	struct findings found = verify(crashed->storage, false);

	assert_int_equal(found.count, 0);
	assert_int_equal(found.verified.tables, file_count(crashed->storage, FILE_TABLE));
	assert_true(found.verified.value_bytes > 0);
	assert_int_equal(verify(crashed->storage, true).verified.value_bytes, 0);
	assert_int_equal(repair(crashed->storage).count, 0);
	assert_int_equal(memory_storage_digest(crashed->storage), digest);

	assert_int_equal(closed_cleanly(crashed->storage), 0);
	assert_int_equal(closed_cleanly(closed->storage), 1);
	remove_file(closed->storage, file_at(closed->storage, FILE_TABLE, 0).text);
	assert_int_equal(closed_cleanly(closed->storage), 0);
}

static void a_damaged_data_block_costs_only_its_keys(void **state)
{
	WORLD world = two_tables();
	struct file_name name = file_at(world->storage, FILE_TABLE, -1);
	int64_t offset = block_offset(world->storage, name.text, BLOCK_DATA, 2);
	struct findings found;
	struct losses losses;

	flip(world->storage, name.text, offset + 30);
	assert_found(world, LSM_PROBLEM_TABLE, name.text, offset);
	found = verify(world->storage, true);
	losses = mend(world, name.text);
	assert_in_range(losses.keys, 1, 10);
	assert_memory_equal(losses.lost, found.named, sizeof(losses.lost));

	found = verify(world->storage, false);
	assert_false(finding_of(&found, LSM_PROBLEM_LOST, NULL)->is_error);
}

static void damage_to_the_rest_of_a_table_costs_nothing(void **state)
{
	for (int part = BLOCK_FILTER; part <= BLOCK_ROOT + 2; part++) {
		WORLD world = two_tables();
		struct file_name name = file_at(world->storage, FILE_TABLE, -1);
		int64_t offset = block_offset(world->storage, name.text, part, 0);

		if (part == BLOCK_ADDRESS_PAGE)
			continue;
		if (part > BLOCK_ROOT)
			offset = part == BLOCK_ROOT + 1
					 ? 0
					 : memory_size_of(world->storage, name.text) - FOOTER_SIZE;

		flip(world->storage, name.text, offset + 11);
		assert_found(world, LSM_PROBLEM_TABLE, name.text, offset);
		assert_true(lost_nothing(mend(world, name.text)));
	}
}

static void lost_range_deletes_bring_nothing_back(void **state)
{
	WORLD world = world_new(1);
	struct file_name name;
	struct losses losses;

	for (unsigned key = 0; key < 40; key++)
		world_put(world, COUNTS, key, 24, false);
	world_flush(world);
	world_delete_range(world, COUNTS, 10, 20);
	world_put(world, COUNTS, 15, 24, false);
	world_close(world);

	name = file_at(world->storage, FILE_TABLE, -1);
	flip(world->storage, name.text,
	     block_offset(world->storage, name.text, BLOCK_FRAGMENTS, 0) + 11);
	losses = mend(world, name.text);
	assert_int_equal(losses.keys, 9);
	assert_false(losses.lost[COUNTS][15]);
}

static void a_missing_short_or_foreign_table_reads_as_errors(void **state)
{
	for (int damage = 0; damage < 3; damage++) {
		CLEANUP(buffer_release) struct buffer older = { 0 };
		WORLD world = two_tables();
		struct file_name name = file_at(world->storage, FILE_TABLE, -1);
		int64_t cut = block_offset(world->storage, name.text, BLOCK_DATA, 3);

		assert_ok(memory_storage_get(world->storage,
					     file_at(world->storage, FILE_TABLE, 0).text, &older));
		if (damage == 0)
			remove_file(world->storage, name.text);
		else if (damage == 1)
			assert_ok(memory_storage_put(world->storage, name.text,
						     buffer_slice(&older)));
		else
			resize(world->storage, name.text, cut);

		assert_found(world, damage == 0 ? LSM_PROBLEM_MISSING : LSM_PROBLEM_MISMATCH,
			     name.text, damage == 2 ? cut : 0);
		assert_in_range(mend(world, name.text).keys, damage == 2 ? 10 : 40,
				damage == 2 ? 30 : 40);
	}
}

struct bad_sector {
	struct file_name file;
	uint64_t offset;
};

static void fail_sector(void *context, const struct memory_call *call,
			struct memory_outcome *outcome)
{
	const struct bad_sector *bad = context;

	if (call->kind == CALL_READ && strcmp(call->name, bad->file.text) == 0 &&
	    call->offset <= bad->offset && bad->offset < call->offset + call->size)
		outcome->error = -EIO;
}

static void an_unreadable_sector_is_damage_in_any_file(void **state)
{
	for (enum file_kind kind = FILE_SEGMENT; kind <= FILE_MANIFEST; kind++) {
		WORLD world = world_crashed(1);
		struct bad_sector bad = { kind == FILE_MANIFEST ? file_name_of(kind, 0)
								: file_at(world->storage, kind, -1),
					  100 };
		struct findings found;

		memory_storage_set_hook(world->storage, fail_sector, &bad);
		found = verify(world->storage, false);
		assert_true(found.verified.errors > 0);
		assert_string_equal(found.items[0].file.text, bad.file.text);
		if (kind == FILE_MANIFEST) {
			struct lsm_options options = options_on(world->storage);

			/* The new copy, under the same name, lies on other sectors. */
			assert_ok(lsm_repair(NULL, &options, NULL, NULL, NULL));
			memory_storage_set_hook(world->storage, NULL, NULL);
			assert_int_equal(verify(world->storage, false).count, 0);
		} else {
			mend(world, bad.file.text);
		}
	}
}

static void a_damaged_unit_costs_only_its_bytes_of_a_value(void **state)
{
	for (int compressed = 0; compressed < 2; compressed++) {
		WORLD world = one_value(compressed);
		uint64_t unit = compressed ? FRAME_SIZE : CHUNK_SIZE;
		struct findings found;
		const struct finding *problem;

		flip(world->storage, "000001.log", 10000);
		assert_int_equal(verify(world->storage, true).count, 0);
		found = verify(world->storage, false);
		problem = finding_of(&found, LSM_PROBLEM_VALUE, "000001.log");
		assert_in_range(10000 - problem->offset, 0, unit);
		assert_string_equal(problem->start, "k005");
		assert_int_equal(problem->affected.offset, compressed ? 0 : 2 * CHUNK_SIZE);
		assert_int_equal(problem->affected.size, unit);

		assert_int_equal(mend(world, "000001.log").value_bytes, unit);
		found = verify(world->storage, true);
		assert_int_equal(finding_of(&found, LSM_PROBLEM_LOST, NULL)->affected.size, unit);
	}
}

static void a_missing_or_short_segment_is_seen_without_reading(void **state)
{
	for (int missing = 0; missing < 2; missing++) {
		WORLD world = one_value(false);
		struct findings found;

		if (missing)
			remove_file(world->storage, "000001.log");
		else
			resize(world->storage, "000001.log",
			       25 * (CHUNK_SIZE + CHECKSUM_SIZE) + 1000);

		found = verify(world->storage, true);
		finding_of(&found, missing ? LSM_PROBLEM_MISSING : LSM_PROBLEM_MISMATCH,
			   "000001.log");
		assert_int_equal(finding_of(&found, LSM_PROBLEM_VALUE, NULL)->affected.offset,
				 missing ? 0 : 100 * KIB);
		assert_int_equal(mend(world, "000001.log").value_bytes,
				 (missing ? 200 : 100) * KIB);
	}
}

static void damage_counts_only_while_something_sees_it(void **state)
{
	for (int snapshot = 0; snapshot < 2; snapshot++) {
		WORLD world = world_new(1);
		struct findings found;

		world_put(world, BLOBS, 5, 20000, false);
		world_flush(world);
		if (snapshot)
			assert_ok(lsm_snapshot_create(world->db, "before", NULL));
		world_put(world, BLOBS, 5, 20000, false);
		world_close(world);

		flip(world->storage, "000001.log", 10000);
		found = verify(world->storage, false);
		assert_int_equal(found.verified.errors, snapshot);
		assert_true(!snapshot || found.items[0].affected.snapshot_only);
	}
}

static void clones_are_read_once(void **state)
{
	WORLD world = world_new(1);
	struct lsm_value value;

	world_put(world, BLOBS, 0, 100 * KIB, false);
	assert_int_equal(lsm_find(world->db, NULL, BLOBS, "k000", KEY_SIZE, &value), 1);
	for (unsigned key = 1; key < 10; key++) {
		struct lsm_batch *batch = NULL;

		assert_ok(lsm_batch_new(world->db, &batch));
		lsm_batch_put_part(batch, BLOBS, key_of(key).text, KEY_SIZE, &value, 0, value.size);
		assert_ok(lsm_write(world->db, batch, NULL));
		lsm_batch_free(batch);
		if (key % 3 == 0)
			world_flush(world);
	}
	lsm_value_release(&value);
	world_close(world);
	assert_int_equal(verify(world->storage, false).verified.value_bytes,
			 25 * (CHUNK_SIZE + unit_trailer_size(test_key_if(false))));
}

static void a_damaged_pack_is_replaced(void **state)
{
	static const int parts[] = { BLOCK_ROOT, BLOCK_ADDRESS_TOP, BLOCK_ADDRESS_PAGE };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		WORLD world = world_crashed(1);
		struct file_name name = file_at(world->storage, FILE_PACK, 0);
		int64_t offset = block_offset(world->storage, name.text, parts[i], 0);

		flip(world->storage, name.text, offset + 11);
		assert_found(world, LSM_PROBLEM_PACK, name.text, offset);
		assert_true(lost_nothing(mend(world, name.text)));
	}
}

/* Three synced batches in one segment. Returns where the second starts. */
static int64_t write_three(struct world *world)
{
	int64_t offset = 0;

	for (unsigned key = 0; key < 3; key++) {
		if (key == 1)
			offset = memory_size_of(world->storage, "000001.log");
		world_put(world, COUNTS, key, 24, false);
	}
	world_crash(world);
	return offset;
}

static void rot_in_the_log_costs_only_its_batch(void **state)
{
	for (unsigned lost = 1; lost < 3; lost++) {
		WORLD world = world_new(1);
		int64_t second = write_three(world);
		int64_t offset = second + (lost - 1) * (second - FILE_HEADER_SIZE);
		struct lsm *db;

		flip(world->storage, "000001.log", offset + 35);
		assert_found(world, LSM_PROBLEM_LOG, "000001.log", offset);
		assert_false(verify(world->storage, true).verified.opens);
		assert_int_equal(repair(world->storage).repaired.reverted, 1);

		buffer_clear(&world->present.values[COUNTS][lost]);
		db = open_read_only(world->storage, false);
		assert_true(lost_nothing(world_compare(world, db, false)));
		assert_int_equal(lsm_sequence(db), 3);
		assert_ok(lsm_close(db));
	}
}

static void a_flip_in_the_header_of_the_log_costs_nothing(void **state)
{
	WORLD world = world_new(1);

	write_three(world);
	flip(world->storage, "000001.log", 30);
	assert_found(world, LSM_PROBLEM_LOG, "000001.log", 0);
	assert_int_equal(repair(world->storage).repaired.reverted, 0);
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
}

static void a_missing_segment_of_the_log_is_passed(void **state)
{
	WORLD world = world_crashed(1);
	struct file_name name = file_at(world->storage, FILE_SEGMENT, -2);

	remove_file(world->storage, name.text);
	assert_found(world, LSM_PROBLEM_MISSING, name.text, 0);
	assert_int_equal(repair(world->storage).repaired.reverted, 1);
	world_compare_stored(world, world->storage, true);
}

static void reopen(struct world *world)
{
	struct lsm_options options = options_on(world->storage);

	assert_ok(lsm_open(NULL, &options, &world->db, NULL));
}

/* How many times a walk reports damage, which must be on record. */
static unsigned count_reports(struct lsm *db, bool reverse)
{
	struct lsm_iter *iter = NULL;
	unsigned reports = 0;

	assert_ok(lsm_iter_new(db, COUNTS, NULL, &iter));
	for (int r = reverse ? lsm_iter_last(iter) : lsm_iter_first(iter); r != 0;
	     r = reverse ? lsm_iter_prev(iter) : lsm_iter_next(iter)) {
		assert_true(r == 1 || (r == -EUCLEAN && lsm_iter_damage(iter).recorded));
		reports += r < 0;
	}
	lsm_iter_free(iter);
	return reports;
}

static void assert_lost(struct world *world, uint64_t keys, unsigned reports)
{
	for (int compacted = 0; compacted < 2; compacted++) {
		assert_int_equal(world_compare(world, world->db, false).keys, keys);
		assert_int_equal(count_reports(world->db, false), reports);
		assert_int_equal(count_reports(world->db, true), reports);
		assert_ok(lsm_compact(world->db));
	}
}

static void compaction_leaves_lost_ranges_until_they_are_overwritten(void **state)
{
	WORLD world = two_tables();
	struct file_name name = file_at(world->storage, FILE_TABLE, -1);
	STORAGE before = NULL;
	struct losses losses;
	unsigned first = 0;

	flip(world->storage, name.text,
	     block_offset(world->storage, name.text, BLOCK_DATA, 2) + 30);
	before = copy_of(world->storage);
	reopen(world);
	losses = world_compare(world, world->db, false);
	assert_in_range(losses.keys, 4, 10);
	while (!losses.lost[COUNTS][first])
		first++;

	assert_ok(lsm_compact(world->db));
	assert_true(is_set_aside(world->storage, before, name.text));
	assert_lost(world, losses.keys, 1);

	world_put(world, COUNTS, first + 2, 24, false);
	assert_lost(world, losses.keys - 1, 2);
	world_delete_range(world, COUNTS, first - 1, first + 2);
	assert_lost(world, losses.keys - 3, 1);
	world_delete_range(world, COUNTS, first, 40);
	assert_lost(world, 0, 0);

	world_close(world);
	assert_int_equal(verify(world->storage, false).count, 0);
}

static int stop_early(void *calls, uint64_t done, uint64_t total)
{
	assert_true(done <= total);
	return ++*(unsigned *)calls == 2 ? -ECANCELED : 0;
}

static void an_open_store_can_be_scrubbed(void **state)
{
	WORLD world = one_value(false);
	unsigned calls = 0;
	struct lsm_verify_options how = { .on_progress = stop_early, .context = &calls };
	struct lsm_verify_result result;

	reopen(world);
	assert_ok(lsm_scrub(world->db, NULL, &result));
	assert_int_equal(result.errors, 0);
	flip(world->storage, "000001.log", 10000);
	flip(world->storage, file_at(world->storage, FILE_TABLE, 0).text, 30);
	assert_ok(lsm_scrub(world->db, NULL, &result));
	assert_int_equal(result.errors, 2);
	assert_int_equal(lsm_scrub(world->db, &how, &result), -ECANCELED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sound_store_is_left_alone),
		cmocka_unit_test(a_damaged_data_block_costs_only_its_keys),
		cmocka_unit_test(damage_to_the_rest_of_a_table_costs_nothing),
		cmocka_unit_test(lost_range_deletes_bring_nothing_back),
		cmocka_unit_test(a_missing_short_or_foreign_table_reads_as_errors),
		cmocka_unit_test(an_unreadable_sector_is_damage_in_any_file),
		cmocka_unit_test(a_damaged_unit_costs_only_its_bytes_of_a_value),
		cmocka_unit_test(a_missing_or_short_segment_is_seen_without_reading),
		cmocka_unit_test(damage_counts_only_while_something_sees_it),
		cmocka_unit_test(clones_are_read_once),
		cmocka_unit_test(a_damaged_pack_is_replaced),
		cmocka_unit_test(rot_in_the_log_costs_only_its_batch),
		cmocka_unit_test(a_flip_in_the_header_of_the_log_costs_nothing),
		cmocka_unit_test(a_missing_segment_of_the_log_is_passed),
		cmocka_unit_test(compaction_leaves_lost_ranges_until_they_are_overwritten),
		cmocka_unit_test(an_open_store_can_be_scrubbed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
