/* Merging branches: races, times, crashes and a full disk. The model test has the random cases. */
#include "core/context.h"
#include "fs_branch.h"
#include "merge_fixture.h"

static void branch_off(struct fs *fs, const char *source, const char *name)
{
	assert_ok(fs_branch_create(
		fs, &(struct fs_clone){ at(fs, source), FS_ROOT_INO, .name = name }));
}

static void assert_merge(struct fs *fs, struct fs_merge request, int result, const char *expected)
{
	struct fs_outcome outcome;
	struct heard heard;

	request.root = request.root ?: at(fs, "b");
	request.listener = listener_of(&heard, &root);
	assert_int_equal(fs_branch_merge(fs, &request, &outcome), result);
	assert_string_equal(heard.text, expected);
}

static void merge(struct fs *fs, const char *branch, const char *expected)
{
	assert_merge(fs, (struct fs_merge){ .root = at(fs, branch) }, 0, expected);
}

static struct heard status_of(struct fs *fs, const char *branch)
{
	struct heard heard;
	struct fs_listener listener = listener_of(&heard, &root);

	assert_ok(fs_branch_status(fs, at(fs, branch), &listener));
	return heard;
}

/* The branch `b` of `p` has changed f, removed old/ and added new/. */
static void set_scene(struct fs *fs)
{
	write_path(fs, "p/f", "base");
	write_path(fs, "p/other", "base");
	write_path(fs, "p/old/deep/f", "base");
	branch_off(fs, "p", "b");
	write_path(fs, "b/f", "branch");
	write_path(fs, "b/new/f", "branch");
	remove_path(fs, "b/old/deep/f");
	remove_path(fs, "b/old/deep");
	remove_path(fs, "b/old");
}

#define SCENE "~f +new/ -old/ "

/* The log holds the two large writes, and little else. */
static void a_damaged_file_of_the_branch_stops_the_merge(void **state)
{
	struct fixture *f = *state;
	struct fs_merge request = { 0 };
	struct fs_outcome outcome;
	struct heard heard;

	make_noise(f->fs, make(f->fs, FS_ROOT_INO, "p", S_IFDIR | 0755), "f", 1, MIB);
	branch_off(f->fs, "p", "b");
	remove_path(f->fs, "b/f");
	write_path(f->fs, "b/new/sound", "branch");
	make_noise(f->fs, at(f->fs, "b"), "f", 2, MIB);
	link_path(f->fs, "b/f", "b/new/link");
	fixture_close(f);
	assert_ok(memory_storage_flip(f->options.lsm.storage, "000001.log", 2 * MIB - KIB, 1));
	fixture_open(f);

	for (int i = 0; i < 2; i++) {
		request.root = at(f->fs, "b");
		request.listener = listener_of(&heard, &root);
		assert_int_equal(fs_branch_merge(f->fs, &request, &outcome), -EIO);
		assert_non_null(strstr(heard.error.message, i == 0 ? "'f' " : "'new/link' "));
		assert_noise(f->fs, at(f->fs, "p/f"), 1, MIB);
		assert_int_equal(at(f->fs, "p/new"), 0);
		remove_path(f->fs, i == 0 ? "b/f" : "b/new/link");
	}
	merge(f->fs, "b", "-f +new/ ");
}

static void a_branch_of_a_branch_merges_into_that(void **state)
{
	struct fs *fs = fs_of(state);

	set_scene(fs);
	branch_off(fs, "b", "c");
	write_path(fs, "c/new/f", "second");
	merge(fs, "c", "~new/f ");
	assert_int_equal(at(fs, "p/new"), 0);
	merge(fs, "b", SCENE);
	assert_differences(fs, "p", "c", "");
}

struct race {
	struct fs *fs;
	const char *path;
	unsigned runs;
	int result;
	uint64_t ino;
};

static int write_before_commit(void *context)
{
	struct race *race = context;

	if (race->runs++ == 0)
		write_path(race->fs, race->path, "racing");
	return 0;
}

static void a_write_before_the_commit_is_kept(void **state)
{
	static const struct {
		const char *path, *heard;
	} cases[] = {
		{ "p/f", "!f " },
		{ "p/new", "!new/ " },
		{ "p/old/deep/f", "!old/ " },
		{ "p/old/deep/g", "!old/ " },
		{ "p/other", SCENE },
		{ "b/f", SCENE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct race race = { fs_of(state), .path = cases[i].path };
		bool merges = cases[i].heard[0] != '!';

		set_scene(race.fs);
		assert_merge(race.fs,
			     (struct fs_merge){
				     .kernel = { write_before_commit, NULL, .context = &race } },
			     merges ? 0 : -ECANCELED, cases[i].heard);
		assert_int_equal(race.runs, 1);
		assert_text(race.fs, at(race.fs, race.path), "racing");
		assert_string_equal(status_of(race.fs, "b").text, !merges               ? SCENE
								  : race.path[0] == 'b' ? "~f "
											: "");
		fixture_teardown(state);
		fixture_setup(state);
	}
}

/* A mount that cannot read the counters starts from one inode. */
static int write_with_lost_counters(void *context)
{
	struct race *race = context;
	int r = write_before_commit(race);

	race->fs->inodes = 1;
	return r;
}

static void a_write_elsewhere_is_no_obstacle_when_the_counters_are_lost(void **state)
{
	struct race race = { fs_of(state), .path = "far/away/f" };

	set_scene(race.fs);
	write_path(race.fs, race.path, "base");
	assert_merge(
		race.fs,
		(struct fs_merge){ .kernel = { write_with_lost_counters, NULL, .context = &race } },
		0, SCENE);
	assert_text(race.fs, at(race.fs, race.path), "racing");
}

static int touch_before_commit(void *context)
{
	touch_path(context, "p/f", 1);
	return 0;
}

static void it_gives_up_on_a_file_that_keeps_changing(void **state)
{
	struct fs *fs = fs_of(state);

	set_scene(fs);
	assert_merge(fs,
		     (struct fs_merge){ .kernel = { touch_before_commit, NULL, .context = fs } },
		     -EAGAIN, "");
	assert_differences(fs, "p", "b", SCENE);
}

static int delete_branch_before_commit(void *context)
{
	struct fs_branch_deletion deletion = { at(context, "b"), FS_ROOT_INO, .name = "b" };

	return fs_branch_delete(context, &deletion);
}

static void a_branch_that_is_deleted_meanwhile_is_not_merged(void **state)
{
	struct fs *fs = fs_of(state);

	set_scene(fs);
	assert_merge(
		fs,
		(struct fs_merge){ .kernel = { delete_branch_before_commit, NULL, .context = fs } },
		-EINVAL, "");
	assert_text(fs, at(fs, "p/f"), "base");
}

struct latecomer {
	struct fs *fs;
	uint64_t file, directory, deep_file, source;
	bool has_come, was_told_new_name;
};

/* As a program would, whose paths the kernel still resolves as before the commit. */
static int come_late(void *context, uint64_t ino, const char *name)
{
	struct latecomer *late = context;
	struct fs_attr attr;

	late->was_told_new_name |= name && strcmp(name, "renamed") == 0;
	if (late->has_come)
		return 0;

	late->has_come = true;
	assert_int_equal(fs_write(late->fs, &root, late->file, 0, 1, "x"), -ESTALE);
	assert_int_equal(fs_write(late->fs, &root, late->deep_file, 0, 1, "x"), -ESTALE);
	assert_int_equal(fs_mkdir(late->fs, &root, late->directory, "d", 0755, &attr), -ESTALE);
	write_path(late->fs, "p/other", "still writable");
	assert_ok(fs_rename(late->fs, &root, late->source, "f", late->source, "renamed", 0));
	return 0;
}

static uint64_t hold(struct fs *fs, const char *path)
{
	struct fs_attr attr;

	assert_ok(fs_lookup(fs, at(fs, path), ".", &attr));
	return attr.stat.st_ino;
}

static void a_write_after_the_commit_is_refused(void **state)
{
	struct fs *fs = fs_of(state);
	struct latecomer late;

	set_scene(fs);
	late = (struct latecomer){ fs, hold(fs, "p/f"), hold(fs, "p/old/deep"),
				   hold(fs, "p/old/deep/f"), .source = hold(fs, "p") };
	assert_merge(fs, (struct fs_merge){ .kernel = { NULL, come_late, .context = &late } }, 0,
		     SCENE);
	assert_true(late.has_come && late.was_told_new_name);
	assert_int_equal(fs_write(fs, &root, late.deep_file, 0, 1, "x"), -ESTALE);
	assert_int_equal(resize(fs, late.file, 9), -ESTALE);

	/* Its contents can still be saved. */
	assert_int_equal(fs_copy_range(fs, &root, late.file, 0, write_path(fs, "saved", ""), 0, 9),
			 4);
}

static uint64_t mtime_of(struct fs *fs, const char *path)
{
	struct timespec time = stat_of(fs, at(fs, path)).st_mtim;

	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static void merged_files_are_newest_and_keep_their_order(void **state)
{
	struct fs *fs = fs_of(state);

	set_scene(fs);
	write_path(fs, "b/early", "");
	touch_path(fs, "b/early", 1);
	touch_path(fs, "b/new/f", 2);
	touch_path(fs, "b/f", 3);
	write_path(fs, "p/built", "");
	merge(fs, "b", "+early " SCENE);
	assert_true(mtime_of(fs, "p/built") < mtime_of(fs, "p/early"));
	assert_true(mtime_of(fs, "p/early") < mtime_of(fs, "p/new/f"));
	assert_true(mtime_of(fs, "p/new/f") < mtime_of(fs, "p/f"));
}

struct images {
	struct lsm_storage *storage, *taken[64];
	size_t count;
};

static void take_image(void *context, const struct memory_call *call,
		       struct memory_outcome *outcome)
{
	struct images *images = context;

	assert_true(images->count < ARRAY_SIZE(images->taken));
	images->taken[images->count++] = memory_image(images->storage, CRASH_RANDOM, call->index);
}

static void the_source_and_the_base_move_together(void **state)
{
	struct fixture *f = *state;
	struct images images = { .storage = f->options.lsm.storage };
	size_t merged = 0;

	set_scene(f->fs);
	assert_ok(fs_sync(f->fs));
	memory_storage_set_hook(images.storage, take_image, &images);
	merge(f->fs, "b", SCENE);
	memory_storage_set_hook(images.storage, NULL, NULL);
	images.taken[images.count++] = memory_image(images.storage, CRASH_DROP_ALL, 0);

	for (size_t i = 0; i < images.count; i++) {
		fixture_close(f);
		storage_free(f->options.lsm.storage);
		f->options.lsm.storage = images.taken[i];
		fixture_open(f);
		assert_differences(f->fs, "p", "b", status_of(f->fs, "b").text);
		merged += at(f->fs, "p/new") != 0;
	}
	assert_in_range(merged, 1, images.count - 1);
	assert_int_not_equal(at(f->fs, "p/new"), 0);
}

static void a_full_disk_changes_nothing(void **state)
{
	struct fixture *f = *state;
	CLEANUP(freep) uint8_t *bytes = noise(1, 64 * KIB);
	struct fs_outcome outcome;
	uint64_t filler, size = 0, inodes;
	struct fs_merge request;
	unsigned refusals = 0;

	fixture_close(f);
	f->options.lsm.capacity = 16 * MIB;
	fixture_open(f);
	set_scene(f->fs);
	for (uint64_t i = 0; i < 600; i++)
		make_noise(f->fs, at(f->fs, "b/new"), numbered(i).text, i, KIB);
	filler = write_path(f->fs, "filler", "");
	while (fs_write(f->fs, &root, filler, size, 64 * KIB, bytes) > 0)
		size += 64 * KIB;

	/* Each time it gets further. */
	request = (struct fs_merge){ .root = at(f->fs, "b") };
	inodes = f->fs->inodes;
	for (; fs_branch_merge(f->fs, &request, &outcome) == -ENOSPC; refusals++) {
		assert_false(outcome.applied);
		assert_differences(f->fs, "p", "b", SCENE);
		assert_string_equal(status_of(f->fs, "b").text, SCENE);
		assert_int_equal(f->fs->inodes, inodes);
		assert_ok(resize(f->fs, filler, size -= 384 * KIB));
	}
	assert_true(refusals > 1);
	assert_differences(f->fs, "p", "b", "");
}

static void it_gets_the_room_of_a_branch_that_waits_to_be_freed(void **state)
{
	struct fixture *f = *state;
	CLEANUP(freep) uint8_t *bytes = noise(1, 64 * KIB);
	struct fs_outcome outcome;
	uint64_t filler, size = 0;

	fixture_close(f);
	f->options.lsm.capacity = 16 * MIB;
	f->options.lsm.manual = false;
	fixture_open(f);
	set_scene(f->fs);
	for (uint64_t i = 0; i < 600; i++)
		make_noise(f->fs, at(f->fs, "b/new"), numbered(i).text, i, KIB);
	branch_off(f->fs, "p", "doomed");
	filler = write_path(f->fs, "doomed/filler", "");
	while (fs_write(f->fs, &root, filler, size, 64 * KIB, bytes) > 0)
		size += 64 * KIB;

	assert_ok(fs_branch_delete(f->fs,
				   &(struct fs_branch_deletion){ at(f->fs, "doomed"), FS_ROOT_INO,
								 .name = "doomed" }));
	assert_ok(fs_branch_merge(f->fs, &(struct fs_merge){ .root = at(f->fs, "b") }, &outcome));
	assert_differences(f->fs, "p", "b", "");
}

/* The soak runs it: it takes seconds. */
static void it_takes_as_many_changes_as_it_says(void **state)
{
	struct fs *fs = fs_of(state);
	struct fs_merge request = { 0 };
	struct fs_outcome outcome;

	make(fs, FS_ROOT_INO, "p", S_IFDIR | 0755);
	branch_off(fs, "p", "b");
	request.root = at(fs, "b");
	for (uint64_t i = 0; i <= FS_CHANGES_MAX; i++)
		make(fs, request.root, numbered(i).text, S_IFREG);
	assert_int_equal(fs_branch_merge(fs, &request, &outcome), -E2BIG);
	remove_path(fs, "b/n0");
	assert_ok(fs_branch_merge(fs, &request, &outcome));
	assert_differences(fs, "p", "b", "");
}

int main(void)
{
	const struct CMUnitTest large[] = { FS_TEST(it_takes_as_many_changes_as_it_says) };
	const struct CMUnitTest tests[] = {
		FS_TEST(a_branch_of_a_branch_merges_into_that),
		FS_TEST(a_damaged_file_of_the_branch_stops_the_merge),
		FS_TEST(a_write_before_the_commit_is_kept),
		FS_TEST(a_write_elsewhere_is_no_obstacle_when_the_counters_are_lost),
		FS_TEST(it_gives_up_on_a_file_that_keeps_changing),
		FS_TEST(a_branch_that_is_deleted_meanwhile_is_not_merged),
		FS_TEST(a_write_after_the_commit_is_refused),
		FS_TEST(merged_files_are_newest_and_keep_their_order),
		FS_TEST(the_source_and_the_base_move_together),
		FS_TEST(a_full_disk_changes_nothing),
		FS_TEST(it_gets_the_room_of_a_branch_that_waits_to_be_freed),
	};

	return getenv("LSMFS_TEST_FULL_SIZE") ? cmocka_run_group_tests(large, NULL, NULL)
					      : cmocka_run_group_tests(tests, NULL, NULL);
}
