/* Manifests that read well but do not belong with the files, and copies of a store in use. */
#include "fixture.h"

#include <stdio.h>

#define BOTH 3 /* as a mask of the manifest's copies */

static void copy_file(struct lsm_storage *from, struct lsm_storage *to, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	assert_ok(memory_storage_get(from, name, &bytes));
	assert_ok(memory_storage_put(to, name, buffer_slice(&bytes)));
}

static void put_manifests(struct lsm_storage *from, struct lsm_storage *to, unsigned copies)
{
	for (uint64_t i = 0; i < 2; i++)
		if (copies >> i & 1)
			copy_file(from, to, file_name_of(FILE_MANIFEST, i).text);
}

static void reopen(struct world *world)
{
	struct lsm_options options = options_on(world->storage);

	assert_ok(lsm_open(NULL, &options, &world->db, NULL));
}

static void take_snapshot(struct world *world)
{
	assert_ok(lsm_snapshot_create(world->db, "then", NULL));
	world->has_snapshot = true;
	for (unsigned tree = 0; tree < TREES; tree++)
		for (unsigned key = 0; key < KEYS; key++)
			buffer_append(&world->snapshot.values[tree][key],
				      buffer_slice(&world->present.values[tree][key]));
}

/* Small values only, so that the segment goes with the flush. */
static void flush_small_values(struct world *world, unsigned first)
{
	for (unsigned key = first; key < first + 20; key++)
		world_put(world, COUNTS, key, 24, false);
	world_flush(world);
}

static void assert_refused(struct lsm_storage *storage)
{
	struct lsm_options options = options_on(storage);
	uint64_t changes = memory_storage_calls(storage, CALLS_CHANGING);
	struct findings found;
	struct lsm *db = NULL;

	for (int read_only = 0; read_only < 2; read_only++) {
		options.read_only = read_only;
		assert_int_equal(lsm_open(NULL, &options, &db, NULL), -EUCLEAN);
	}
	assert_int_equal(memory_storage_calls(storage, CALLS_CHANGING), changes);
	assert_int_equal(lsm_closed_cleanly(NULL, &options, NULL), 0);

	found = verify(storage, true);
	assert_true(found.verified.errors > 0);
	assert_false(found.verified.opens);
}

static void assert_refused_and_restored(struct world *world, struct lsm_storage *storage)
{
	assert_refused(storage);
	repair(storage);
	assert_true(lost_nothing(world_compare_stored(world, storage, false)));
}

#define MOMENTS 8

/* Each round is one edit or many: flushes with and without frames, compactions, packs. */
static void play_round(struct world *world, unsigned round)
{
	world_write(world, round % 2 ? 0 : 80);
	if (round % 4 == 2)
		assert_ok(lsm_compact(world->db));
	flush_small_values(world, 10 * round);
}

static void an_older_manifest_is_refused_and_rebuilt(void **state)
{
	WORLD world = world_new(test_setting("LSM_SEED", 1));
	struct lsm_storage *moments[MOMENTS];

	world_write(world, 100);
	take_snapshot(world);
	for (unsigned round = 0; round < MOMENTS; round++) {
		moments[round] = copy_of(world->storage);
		play_round(world, round);
	}
	world_close(world);

	for (unsigned round = 0; round < MOMENTS; round++) {
		for (unsigned copies = 1; copies <= BOTH; copies++) {
			STORAGE storage = copy_of(world->storage);

			put_manifests(moments[round], storage, copies);
			if (copies == BOTH) {
				assert_refused_and_restored(world, storage);
				continue;
			}
			assert_true(lost_nothing(world_compare_stored(world, storage, false)));
			assert_int_equal(verify(storage, true).verified.errors, 1);

			remove_file(storage, file_name_of(FILE_MANIFEST, copies == 1).text);
			assert_refused_and_restored(world, storage);
		}
		storage_free(moments[round]);
	}
}

static void a_manifest_that_lacks_only_a_compaction_is_refused(void **state)
{
	WORLD world = world_new(2);
	STORAGE before = NULL;

	for (int round = 0; round < 3; round++) {
		world_write(world, 120);
		world_flush(world);
	}
	before = copy_of(world->storage);
	assert_ok(lsm_compact(world->db));
	world_close(world);

	assert_true(file_count(world->storage, FILE_PACK) > 0);
	put_manifests(before, world->storage, BOTH);
	assert_refused_and_restored(world, world->storage);
}

static void a_manifest_that_is_cut_between_records_is_refused(void **state)
{
	WORLD world = world_new(1);
	int64_t size;

	flush_small_values(world, 0);
	size = memory_size_of(world->storage, "MANIFEST");
	flush_small_values(world, 10);
	world_close(world);

	resize(world->storage, "MANIFEST", size);
	resize(world->storage, "MANIFEST.copy", size);
	assert_refused(world->storage);
	assert_int_equal(repair(world->storage).repaired.reverted, 0);
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
}

/* The log is whole here, but its second part does not know where the first ends. */
static void a_log_that_spans_two_opens_is_replayed_whole(void **state)
{
	WORLD world = world_new(1);
	STORAGE before = copy_of(world->storage);

	world_put(world, BLOBS, 1, 5000, false);
	world_close(world);
	reopen(world);
	world_put(world, BLOBS, 2, 5000, false);
	world_crash(world);

	put_manifests(before, world->storage, BOTH);
	assert_refused_and_restored(world, world->storage);
}

static void a_manifest_from_before_a_rollback_does_not_undo_it(void **state)
{
	WORLD world = world_new(3);
	struct lsm_options options = options_on(world->storage);
	STORAGE before = NULL;

	world_write(world, 100);
	take_snapshot(world);
	world_write(world, 100);
	world_close(world);
	before = copy_of(world->storage);

	assert_ok(lsm_rollback(NULL, &options, &(struct lsm_rollback_options){ .snapshot = "then" },
			       NULL));
	for (unsigned tree = 0; tree < TREES; tree++)
		for (unsigned key = 0; key < KEYS; key++)
			assert_ok(buffer_assign(&world->present.values[tree][key],
						buffer_slice(&world->snapshot.values[tree][key])));

	put_manifests(before, world->storage, BOTH);
	assert_refused_and_restored(world, world->storage);
}

static void a_manifest_from_before_a_repair_is_refused(void **state)
{
	for (unsigned copies = 1; copies <= BOTH; copies++) {
		WORLD world = world_crashed(1);
		STORAGE before = copy_of(world->storage);

		remove_manifests(world->storage);
		world->has_snapshot = false;
		repair(world->storage);
		reopen(world);
		flush_small_values(world, 0);
		world_close(world);

		/* Its edits have higher numbers than those of the new one. */
		put_manifests(before, world->storage, copies);
		assert_refused_and_restored(world, world->storage);
	}
}

static void the_manifest_of_another_store_is_refused(void **state)
{
	WORLD world = world_crashed(1);
	WORLD other = world_crashed(2);
	WORLD twin = two_tables();
	WORLD same_names = world_new(7);

	put_manifests(other->storage, world->storage, BOTH);
	world->has_snapshot = false;
	assert_refused_and_restored(world, world->storage);

	flush_small_values(same_names, 0);
	flush_small_values(same_names, 0);
	world_close(same_names);
	put_manifests(same_names->storage, twin->storage, BOTH);
	assert_refused_and_restored(twin, twin->storage);
}

static void the_manifests_of_a_fork_and_its_origin_are_told_apart(void **state)
{
	for (int in_fork = 0; in_fork < 2; in_fork++) {
		WORLD world = world_new(4);
		STORAGE other = memory_new();

		world_write(world, 100);
		world_flush(world);
		assert_ok(lsm_checkpoint(world->db, NULL,
					 &(struct lsm_checkpoint_options){ .storage = other },
					 NULL));
		world_close(world);
		if (in_fork) {
			struct lsm_storage *origin = world->storage;

			world->storage = other;
			other = origin;
		}
		reopen(world);
		world_write(world, 50);
		world_close(world);

		put_manifests(other, world->storage, BOTH);
		assert_refused_and_restored(world, world->storage);
	}
}

static void a_stray_file_of_another_store_is_set_aside(void **state)
{
	WORLD world = two_tables();
	WORLD other = world_crashed(5);
	struct file_name name = file_at(other->storage, FILE_TABLE, -1);

	copy_file(other->storage, world->storage, name.text);
	reopen(world);
	assert_true(is_set_aside(world->storage, other->storage, name.text));
	assert_true(lost_nothing(world_compare(world, world->db, false)));
}

static void a_missing_segment_costs_only_its_own_writes(void **state)
{
	for (unsigned missing = 0; missing < 3; missing++) {
		WORLD world = world_new(1);
		struct findings done;

		/* One segment each. */
		for (unsigned key = 0; key < 4; key++)
			world_put(world, BLOBS, key, 30000, false);
		world_crash(world);
		remove_file(world->storage, file_name_of(FILE_SEGMENT, 1 + missing).text);

		assert_refused(world->storage);
		done = repair(world->storage);
		finding_of(&done, LSM_ACTION_REVERTED, NULL);
		buffer_clear(&world->present.values[BLOBS][missing]);
		assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
	}
}

static void a_snapshot_that_lacks_writes_is_named(void **state)
{
	WORLD world = world_new(1);
	struct findings done;

	for (unsigned key = 0; key < 3; key++)
		world_put(world, BLOBS, key, 30000, false);
	take_snapshot(world);
	world_crash(world);
	remove_file(world->storage, file_at(world->storage, FILE_SEGMENT, -1).text);

	assert_refused(world->storage);
	done = repair(world->storage);
	finding_of(&done, LSM_ACTION_REVERTED, "MANIFEST");
	buffer_clear(&world->present.values[BLOBS][2]);
	buffer_clear(&world->snapshot.values[BLOBS][2]);
	assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
}

/* ---- Copies of a store in use ---- */

static void copy_files(struct lsm_storage *from, struct lsm_storage *to, enum file_kind kind)
{
	for (size_t i = 0; i < file_count(from, kind); i++)
		copy_file(from, to, file_at(from, kind, (int)i).text);
}

static void the_sources_of_a_missing_pack_stand_in_for_it(void **state)
{
	WORLD world = world_new(2);
	STORAGE before = NULL;

	for (int round = 0; round < 3; round++) {
		world_write(world, 120);
		world_flush(world);
	}
	before = copy_of(world->storage);
	assert_ok(lsm_compact(world->db));
	world_close(world);

	do
		remove_file(world->storage, file_at(world->storage, FILE_PACK, 0).text);
	while (file_count(world->storage, FILE_PACK) > 0);
	copy_files(before, world->storage, FILE_SEGMENT);
	assert_refused_and_restored(world, world->storage);
}

/* As rsync makes it: the names are those of the start, and the manifest comes last. */
static void a_newer_manifest_gives_way_to_the_files(void **state)
{
	for (unsigned rounds = 1; rounds <= 4; rounds++) {
		WORLD world = world_crashed(test_setting("LSM_SEED", 1));
		WORLD later = world_crashed(test_setting("LSM_SEED", 1));
		struct findings done;

		reopen(later);
		for (unsigned round = 0; round < rounds; round++)
			play_round(later, round);
		put_manifests(later->storage, world->storage, BOTH);

		done = repair(world->storage);
		finding_of(&done, LSM_ACTION_REVERTED, NULL);
		assert_true(lost_nothing(world_compare_stored(world, world->storage, false)));
	}
}

static void a_compaction_whose_output_is_short_is_undone(void **state)
{
	WORLD world = world_new(6);
	STORAGE before = NULL;

	for (unsigned round = 0; round < 6; round++)
		flush_small_values(world, 15 * round);
	take_snapshot(world);
	flush_small_values(world, 30);
	before = copy_of(world->storage);
	assert_ok(lsm_compact(world->db));
	world_close(world);

	resize(world->storage, file_at(world->storage, FILE_TABLE, -1).text, 200);
	copy_files(before, world->storage, FILE_TABLE);
	assert_refused_and_restored(world, world->storage);
}

#define FILM_MAX 1024

/* The store before each call that changes it. */
struct film {
	struct lsm_storage *storage;
	struct lsm_storage *frames[FILM_MAX];
	size_t count;
};

static void shoot(void *context, const struct memory_call *call, struct memory_outcome *outcome)
{
	struct film *film = context;

	if (call->kind & (CALL_CREATE | CALL_REMOVE | CALL_SYNC)) {
		assert_true(film->count < FILM_MAX);
		film->frames[film->count++] = copy_of(film->storage);
	}
}

/* Lists one frame, and takes each file from that frame or a later one, if it is still there. */
static struct lsm_storage *copy_slowly(const struct film *film, struct random *random)
{
	CLEANUP(listing_release) struct listing listing = { 0 };
	size_t first = random_below(random, film->count);
	size_t span = 1 + random_below(random, film->count - first);
	struct lsm_storage *copy = memory_new();

	assert_ok(listing_read(film->frames[first], &listing));
	for (size_t i = 0; i < listing.count; i++) {
		struct file_name name =
			file_name_of(listing.files[i].kind, listing.files[i].number);
		struct lsm_storage *frame = film->frames[first + random_below(random, span)];
		int64_t size = memory_size_of(frame, name.text);

		if (size >= 0)
			copy_file(frame, copy, name.text);
		if (size > 0 && random_below(random, 30) == 0)
			resize(copy, name.text, (int64_t)random_below(random, (uint64_t)size));
	}
	for (unsigned copies = 1; copies <= 2; copies++)
		put_manifests(film->frames[first + random_below(random, span)], copy, copies);
	return copy;
}

/* Each is still in use, or is set aside. */
static void assert_packs_are_kept(struct lsm_storage *before, struct lsm_storage *after)
{
	for (size_t i = 0; i < file_count(before, FILE_PACK); i++) {
		struct file_name name = file_at(before, FILE_PACK, (int)i);

		assert_true(memory_size_of(after, name.text) >= 0 ||
			    is_set_aside(after, before, name.text));
	}
}

static bool names_a_loss(const struct findings *done)
{
	return memchr(done->named, true, sizeof(done->named));
}

static void any_mixture_of_moments_is_repaired(void **state)
{
	WORLD world = world_new(test_setting("LSM_SEED", 1));
	struct film film = { .storage = world->storage };
	struct random random = { test_setting("LSM_SEED", 1) };

	world_write(world, 150);
	take_snapshot(world);
	memory_storage_set_hook(world->storage, shoot, &film);
	for (unsigned round = 0; round < MOMENTS; round++)
		play_round(world, round);
	memory_storage_set_hook(world->storage, NULL, NULL);

	for (uint64_t i = 0; i < test_setting("LSM_MIXTURES", 100); i++) {
		STORAGE copy = copy_slowly(&film, &random);
		STORAGE before = copy_of(copy);
		struct lsm_options options = options_on(copy);
		struct findings done = repair(copy);
		struct lsm_snapshot *snapshot = NULL;
		struct lsm *db = NULL;

		assert_packs_are_kept(before, copy);
		assert_ok(lsm_open(NULL, &options, &db, NULL));
		assert_int_equal(lsm_snapshot_open(db, "then", &snapshot, NULL), 1);
		lsm_snapshot_release(snapshot);

		/* The snapshot is the same at every moment, so a repair that owns to nothing has
		 * it. */
		if (done.repaired.reverted == 0 && !names_a_loss(&done)) {
			memset(world->in_log, true, sizeof(world->in_log));
			assert_int_equal(world_compare(world, db, true).snapshot_reads, 0);
		}
		assert_ok(lsm_compact(db));
		assert_ok(lsm_close(db));
		assert_int_equal(verify(copy, false).verified.errors, 0);
	}
	while (film.count > 0)
		storage_free(film.frames[--film.count]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_older_manifest_is_refused_and_rebuilt),
		cmocka_unit_test(a_manifest_that_lacks_only_a_compaction_is_refused),
		cmocka_unit_test(a_manifest_that_is_cut_between_records_is_refused),
		cmocka_unit_test(a_log_that_spans_two_opens_is_replayed_whole),
		cmocka_unit_test(a_manifest_from_before_a_rollback_does_not_undo_it),
		cmocka_unit_test(a_manifest_from_before_a_repair_is_refused),
		cmocka_unit_test(the_manifest_of_another_store_is_refused),
		cmocka_unit_test(the_manifests_of_a_fork_and_its_origin_are_told_apart),
		cmocka_unit_test(a_stray_file_of_another_store_is_set_aside),
		cmocka_unit_test(a_missing_segment_costs_only_its_own_writes),
		cmocka_unit_test(a_snapshot_that_lacks_writes_is_named),
		cmocka_unit_test(the_sources_of_a_missing_pack_stand_in_for_it),
		cmocka_unit_test(a_newer_manifest_gives_way_to_the_files),
		cmocka_unit_test(a_compaction_whose_output_is_short_is_undone),
		cmocka_unit_test(any_mixture_of_moments_is_repaired),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
