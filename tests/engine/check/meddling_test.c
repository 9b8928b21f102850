/* Another program cuts, deletes or replaces the files that an open store is appending to. */
#include "fixture.h"
#include "support/tmpdir.h"

#include <sys/stat.h>
#include <unistd.h>

static const char *const manifests[] = { "MANIFEST", "MANIFEST.copy" };

/* A store on the host, where a name and a descriptor can part ways. */
struct scene {
	struct tmpdir directory;
	struct lsm_options options;
	struct lsm *db;
	uint64_t now_ns;
};

static uint64_t tell_time(void *scene)
{
	return ((struct scene *)scene)->now_ns;
}

static void put(struct lsm *db, unsigned key)
{
	assert_ok(lsm_put(db, BLOBS, key_of(key).text, KEY_SIZE, "value", 5, NULL));
}

static void scene_begin(struct scene *scene)
{
	*scene = (struct scene){ tmpdir_make(), options_on(NULL), .now_ns = NS_PER_S };
	scene->options.create = true;
	scene->options.environment =
		(struct lsm_environment){ .monotonic_ns = tell_time, .context = scene };
	assert_ok(lsm_open(scene->directory.path, &scene->options, &scene->db, NULL));
	put(scene->db, 0);
	assert_ok(lsm_flush(scene->db));
	assert_ok(lsm_settle(scene->db));
}

static void scene_end(struct scene *scene)
{
	lsm_close(scene->db);
	tmpdir_remove(&scene->directory);
}

#define SCENE(name)                                                                                \
	CLEANUP(scene_end) struct scene name;                                                      \
	scene_begin(&(name))

/* What the next open would find, were the process to die now. */
static void expect_keys(const struct scene *scene, unsigned count)
{
	struct lsm_options options = options_on(NULL);
	struct lsm_error error;
	struct lsm *db = NULL;

	options.read_only = options.unlocked = true;
	if (lsm_open(scene->directory.path, &options, &db, &error) < 0)
		fail_msg("%s", error.message);
	for (unsigned key = 0; key < count; key++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

		assert_int_equal(lsm_get(db, NULL, BLOBS, key_of(key).text, KEY_SIZE, &value), 1);
	}
	assert_ok(lsm_close(db));
}

enum harm {
	CUT,
	DELETE,
	REPLACE,
	HARMS
};

static void harm_file(const struct scene *scene, const char *name, enum harm harm)
{
	struct tmpdir file = tmpdir_join(&scene->directory, name);

	assert_int_equal(
		harm == CUT ? truncate(file.path, FILE_HEADER_SIZE + 9) : unlink(file.path), 0);
	if (harm == REPLACE)
		assert_int_equal(mknod(file.path, 0600, 0), 0);
}

/* ---- The manifest ---- */

static void by_an_edit(struct scene *scene)
{
	assert_ok(lsm_snapshot_create(scene->db, "s", NULL));
}

static void by_a_close(struct scene *scene)
{
	assert_ok(lsm_close(TAKE(scene->db)));
}

static void by_the_timer(struct scene *scene)
{
	scene->now_ns += 60 * NS_PER_S;
	assert_true(lsm_step(scene->db) >= 0);
}

static void lost_copies_of_the_manifest_are_written_anew(void **state)
{
	void (*const occasions[])(struct scene *) = { by_an_edit, by_a_close, by_the_timer };

	for (size_t i = 0; i < HARMS * ARRAY_SIZE(occasions); i++) {
		SCENE(scene);

		harm_file(&scene, manifests[0], i % HARMS);
		harm_file(&scene, manifests[1], i % HARMS);
		occasions[i / HARMS](&scene);
		expect_keys(&scene, 1);
	}
}

static void cut(struct lsm_storage *storage, const char *name, uint64_t size)
{
	CLEANUP(file_closep) struct file *file = NULL;

	assert_ok(storage_open(storage, name, OPEN_WRITE, &file) ?: file_truncate(file, size));
}

static void a_close_fails_if_it_leaves_no_manifest(void **state)
{
	for (size_t lost = 1; lost <= ARRAY_SIZE(manifests); lost++) {
		WORLD world = world_new(1);
		struct memory_fault full = { .kinds = CALL_WRITE,
					     .persistent = true,
					     .outcome.error = -ENOSPC };

		for (size_t i = 0; i < lost; i++)
			cut(world->storage, manifests[i], 10);
		memory_storage_set_fault(world->storage, &full);
		assert_int_equal(lsm_close(TAKE(world->db)), lost == 1 ? 0 : -ENOSPC);
	}
}

static void a_directory_that_was_emptied_gets_no_manifest(void **state)
{
	SCENE(scene);

	harm_file(&scene, "LOCK", DELETE);
	harm_file(&scene, manifests[0], DELETE);
	by_the_timer(&scene);
	assert_int_equal(lsm_snapshot_create(scene.db, "s", NULL), -ESTALE);
	assert_int_equal(lsm_close(TAKE(scene.db)), -ESTALE);
	assert_int_equal(access(tmpdir_join(&scene.directory, manifests[0]).path, F_OK), -1);
}

/* ---- The log ---- */

static void a_sync_saves_what_a_cut_segment_has_lost(void **state)
{
	for (unsigned i = 0; i < 4; i++) {
		bool writes_on = i % 2, syncs_in_write = i / 2;
		struct lsm_write_options sync = { .durability = LSM_DURABILITY_SYNC };
		SCENE(scene);

		put(scene.db, 1);
		assert_ok(lsm_sync(scene.db));
		put(scene.db, 2);
		harm_file(&scene, "000002.log", CUT);
		/* That gives the file its length back, with a hole. */
		if (writes_on)
			put(scene.db, 3);
		assert_ok(syncs_in_write
				  ? lsm_delete(scene.db, BLOBS, key_of(9).text, KEY_SIZE, &sync)
				  : lsm_sync(scene.db));
		expect_keys(&scene, 3 + writes_on);
	}
}

static void a_sync_fails_once_for_large_values_that_were_cut_off(void **state)
{
	WORLD world = world_new(1);

	world_put(world, BLOBS, 1, 9000, false);
	world_put(world, BLOBS, 2, 10, false);
	cut(world->storage, "000001.log", KIB);
	assert_int_equal(lsm_sync(world->db), -EUCLEAN);
	assert_ok(lsm_sync(world->db));
}

static void a_sync_saves_the_keys_of_a_full_segment_that_was_deleted(void **state)
{
	SCENE(scene);

	for (unsigned key = 1; key < 999; key++)
		put(scene.db, key);
	assert_int_equal(access(tmpdir_join(&scene.directory, "000003.log").path, F_OK), 0);
	harm_file(&scene, "000002.log", DELETE);
	assert_ok(lsm_sync(scene.db));
	expect_keys(&scene, 999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lost_copies_of_the_manifest_are_written_anew),
		cmocka_unit_test(a_close_fails_if_it_leaves_no_manifest),
		cmocka_unit_test(a_directory_that_was_emptied_gets_no_manifest),
		cmocka_unit_test(a_sync_saves_what_a_cut_segment_has_lost),
		cmocka_unit_test(a_sync_fails_once_for_large_values_that_were_cut_off),
		cmocka_unit_test(a_sync_saves_the_keys_of_a_full_segment_that_was_deleted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
