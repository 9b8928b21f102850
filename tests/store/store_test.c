#include "fs_store.h"
#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each test runs inside a directory of its own, whose canonical path is its state. */
static int enter_directory(void **state)
{
	char path[] = "/tmp/lsmfs-store-XXXXXX";

	if (!mkdtemp(path) || chdir(path) < 0)
		return -1;
	*state = getcwd(NULL, 0);
	return setenv("LSMFS_HOME", "home", 1);
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
	return remove(path);
}

static int leave_directory(void **state)
{
	CLEANUP(freep) char *path = *state;

	return chdir("/") < 0 ? -1 : nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Frees `path`. */
static void assert_under(void **state, char *path, const char *expected)
{
	assert_true(fs_path_within(path, *state));
	assert_string_equal(path + strlen(*state), expected);
	free(path);
}

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	fputs(text, file);
	assert_ok(fclose(file));
}

static void canonical_paths_need_not_exist(void **state)
{
	char *path;

	assert_ok(mkdir("real", 0700));
	assert_ok(symlink("real", "link"));
	assert_ok(fs_path_canonical("./link//../link/", &path));
	assert_under(state, path, "/real");
	assert_ok(fs_path_canonical("link/a/./b//", &path));
	assert_under(state, path, "/real/a/b");
	assert_int_equal(fs_path_canonical("absent/..", &path), -ENOENT);
	assert_int_equal(fs_path_canonical("", &path), -ENOENT);
}

static void within_respects_components(void **state)
{
	assert_true(fs_path_within("/mnt/kv", "/mnt/kv"));
	assert_true(fs_path_within("/mnt/kv/a", "/mnt/kv"));
	assert_true(fs_path_within("/mnt", "/"));
	assert_false(fs_path_within("/mnt/kv2", "/mnt/kv"));
}

static void default_names_keep_paths_apart(void **state)
{
	static const char *const cases[][2] = {
		{ "/mnt/kv", "/home/mnt-kv" },
		{ "/mnt-kv", "/home/mnt%2dkv" },
		{ "/.a/.b c%", "/home/%2ea-.b%20c%25" },
		{ "/", "/home/-" },
	};
	char *path;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_ok(fs_store_default(cases[i][0], &path));
		assert_under(state, path, cases[i][1]);
	}
}

static void long_mount_points_get_distinct_names_that_fit(void **state)
{
	CLEANUP(freep) char *first = NULL;
	CLEANUP(freep) char *second = NULL;
	char point[600] = "/";

	memset(point + 1, 'a', 500);
	assert_ok(fs_store_default(point, &first));
	point[500] = 'b';
	assert_ok(fs_store_default(point, &second));
	assert_string_not_equal(first, second);
	assert_int_equal(strlen(strrchr(first, '/') + 1), NAME_MAX);
}

static void a_mount_point_resolves_to_its_default_store(void **state)
{
	CLEANUP(freep) char *point = NULL;
	CLEANUP(freep) char *store = NULL;
	struct lsm_error error;
	char *path;

	assert_int_equal(fs_store_resolve("kv", &path, &error), -ENOENT);
	assert_non_null(strstr(error.message, "kv: no such store"));

	assert_ok(mkdir("kv", 0700));
	assert_ok(fs_store_resolve("kv", &point, &error));
	assert_under(state, strdup(point), "/kv");

	assert_ok(fs_store_default(point, &store));
	assert_ok(mkdir("home", 0700));
	assert_ok(mkdir(store, 0700));
	write_file("kv/notes.log", "");
	assert_ok(fs_store_resolve("kv", &path, &error));
	assert_string_equal(path, store);
	free(path);

	write_file("kv/000001.log", "");
	assert_ok(fs_store_resolve("kv", &path, &error));
	assert_under(state, path, "/kv");
}

static void lists_only_lsmfs_mounts(void **state)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };

	write_file("mountinfo",
		   "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
		   "2 1 0:40 / /a\\040b rw shared:1 - fuse.lsmfs /old rw,user_id=0\n"
		   "nonsense - fuse.lsmfs\n"
		   "3 2 0:41 / /a\\040b ro,nosuid - fuse.lsmfs /s\\134t ro,user_id=7,group_id=8\n");
	assert_ok(fs_mounts_read_from("mountinfo", &mounts));
	assert_int_equal(mounts.count, 2);
	assert_false(mounts.items[0].read_only);
	assert_ptr_equal(fs_mounts_at(&mounts, "/a b"), &mounts.items[1]);
	assert_string_equal(mounts.items[1].store, "/s\\t");
	assert_int_equal(mounts.items[1].owner, 7);
	assert_true(mounts.items[1].read_only);
	assert_null(fs_mounts_at(&mounts, "/"));
}

/* Far past the time for which a lock that nothing explains is waited for. */
#define LONG_CLOSE_US (UINT64_C(60) * 1000 * 1000)

static uint64_t waited_us;
static int closing_directory = -1;

/* The linker sends the pauses of fs_store_wait() here. They take no time, but end a long close. */
int __wrap_usleep(useconds_t pause_us)
{
	waited_us += pause_us;
	if (closing_directory >= 0 && waited_us >= LONG_CLOSE_US) {
		close(closing_directory);
		closing_directory = -1;
	}
	return 0;
}

static void a_reader_stands_only_in_a_writers_way(void **state)
{
	int directory = open(*state, O_RDONLY);
	struct lsm_error error;

	assert_ok(flock(directory, LOCK_SH));
	waited_us = 0;
	assert_ok(fs_store_wait(*state, true, &error));
	assert_int_equal(waited_us, 0);
	assert_int_equal(fs_store_wait(*state, false, &error), -EBUSY);
	assert_in_range(waited_us, 1, LONG_CLOSE_US - 1);
	assert_non_null(strstr(error.message, "in use"));
	close(directory);
}

static void a_closing_store_is_waited_for_past_the_grace_period(void **state)
{
	int directory = open(*state, O_RDONLY);
	struct lsm_error error;

	assert_ok(flock(directory, LOCK_EX));
	assert_ok(fs_store_lock_closing(directory));
	closing_directory = directory;
	waited_us = 0;

	assert_ok(fs_store_wait(*state, false, &error));
	assert_int_equal(closing_directory, -1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_directory, leave_directory)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(canonical_paths_need_not_exist),
		TEST(within_respects_components),
		TEST(default_names_keep_paths_apart),
		TEST(long_mount_points_get_distinct_names_that_fit),
		TEST(a_mount_point_resolves_to_its_default_store),
		TEST(lists_only_lsmfs_mounts),
		TEST(a_reader_stands_only_in_a_writers_way),
		TEST(a_closing_store_is_waited_for_past_the_grace_period),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
