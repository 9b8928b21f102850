/* Extraction from trees that no sound file system holds. tests/mount has the ordinary cases. */
#include "format/dir_bucket.h"
#include "format/inode.h"
#include "format/keys.h"
#include "fs_inspect.h"
#include "support/alloc_faults.h"
#include "support/memory_fixture.h"
#include "support/tmpdir.h"

#include <stdio.h>
#include <unistd.h>

struct fixture {
	struct lsm_storage *storage;
	struct lsm *db;
	struct tmpdir dir;
	uint32_t hash;      /* of the last entry, so that they are listed as they were added */
	char problems[256]; /* "path:part " for each */
};

static void put(struct fixture *f, struct fs_key key, struct slice value)
{
	assert_ok(lsm_put(f->db, key.tree, key.bytes, key.size, value.data, value.size, NULL));
}

static void put_inode(struct fixture *f, uint64_t ino, struct inode inode)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	inode.uid = geteuid();
	inode.gid = getegid();
	inode.parent = FS_ROOT_INO;
	inode_encode(&inode, &bytes);
	put(f, key_of_kind(ino, KEY_INODE), buffer_slice(&bytes));
}

static void put_entry(struct fixture *f, uint64_t directory, const char *name, uint64_t ino,
		      uint32_t type)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	dir_bucket_encode(&(struct dir_bucket){ { { ino, type, slice_of_string(name) } } }, &bytes);
	put(f, key_of_dir_bucket(directory, ++f->hash), buffer_slice(&bytes));
}

/* Inode 2 is a file of four bytes, and 3 a directory that holds it as "file". */
static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));
	struct lsm_options options;

	assert_non_null(f);
	f->storage = memory_new();
	f->dir = tmpdir_make();
	memory_storage_set_guard(f->storage, alloc_faults_pause, alloc_faults_resume);
	lsm_options_init(&options);
	fs_set_trees(&options);
	options.storage = f->storage;
	options.create = options.manual = true;
	assert_ok(lsm_open(NULL, &options, &f->db, NULL));

	put_inode(f, 1, (struct inode){ .mode = S_IFDIR | 0755 });
	put_inode(f, 2,
		  (struct inode){ .mode = S_IFREG | 0644,
				  .links = 2,
				  .size = 4,
				  .data_end = 4,
				  .data_bytes = 4,
				  .extent_bound = 2 });
	put(f, key_of_extent(2, 4), slice_of_string("data"));
	put_inode(f, 3, (struct inode){ .mode = S_IFDIR | 0755, .entries = 1 });
	put_entry(f, 3, "file", 2, S_IFREG);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	lsm_close(f->db);
	storage_free(f->storage);
	tmpdir_remove(&f->dir);
	free(f);
	return 0;
}

static void note_problem(void *context, const struct fs_extract_problem *problem)
{
	struct fixture *f = context;
	size_t used = strlen(f->problems);

	snprintf(f->problems + used, sizeof(f->problems) - used, "%.*s:%s ",
		 (int)problem->path.size, problem->path.data, problem->part);
}

static int extract(struct fixture *f, const char *path, const char *name)
{
	const struct fs_extract_options options = { note_problem, .context = f };
	const struct fs_source source = { .db = f->db };
	struct fs_extract_totals totals;
	struct fs_resolved found;
	int r = fs_resolve(source, path, &found);

	f->problems[0] = '\0';
	return r < 0 ? r
		     : fs_extract(source, path, &found, tmpdir_join(&f->dir, name).path, &options,
				  &totals);
}

/* -1 if there is no such file. */
static off_t size_of(const struct fixture *f, const char *name)
{
	struct stat status;

	return lstat(tmpdir_join(&f->dir, name).path, &status) < 0 ? -1 : status.st_size;
}

static void refuses_names_that_lead_outside(void **state)
{
	struct fixture *f = *state;

	put_inode(f, 1, (struct inode){ .mode = S_IFDIR | 0755, .entries = 3 });
	put_entry(f, 1, "../file", 2, S_IFREG);
	put_entry(f, 1, "..", 3, S_IFDIR);
	put_entry(f, 1, "good", 2, S_IFREG);

	assert_ok(extract(f, "/", "out"));
	assert_string_equal(f->problems, "/:entries ");
	assert_int_equal(size_of(f, "file"), -1);
	assert_int_equal(size_of(f, "out/good"), 4);
}

static void follows_no_link_that_shares_a_name(void **state)
{
	struct fixture *f = *state;

	put_inode(f, 4, (struct inode){ .mode = S_IFLNK, .target = slice_of_string("..") });
	put_inode(f, 5, (struct inode){ .mode = S_IFLNK, .target = slice_of_string("../file") });
	put_entry(f, 1, "a", 4, S_IFLNK);
	put_entry(f, 1, "a", 3, S_IFDIR);
	put_entry(f, 1, "b", 5, S_IFLNK);
	put_entry(f, 1, "b", 2, S_IFREG);

	assert_ok(extract(f, "/", "out"));
	assert_string_equal(f->problems, "/a:file /b:file ");
	assert_int_equal(size_of(f, "file"), -1);
}

static void enters_each_directory_once(void **state)
{
	struct fixture *f = *state;

	put_entry(f, 1, "a", 3, S_IFDIR);
	put_entry(f, 1, "b", 3, S_IFDIR);
	put_entry(f, 3, "up", 1, S_IFDIR);

	assert_ok(extract(f, "/", "out"));
	assert_string_equal(f->problems, "/a/up:directory /b:directory ");
	assert_int_equal(size_of(f, "out/a/file"), 4);
}

static void saves_what_lies_under_lost_inodes(void **state)
{
	struct fixture *f = *state;

	put_entry(f, 1, "a", 3, S_IFDIR);
	put(f, key_of_kind(2, KEY_INODE), slice_of_string("junk"));
	put(f, key_of_kind(3, KEY_INODE), slice_of_string("junk"));

	assert_ok(extract(f, "/a", "out"));
	assert_string_equal(f->problems, "/a:attributes /a/file:attributes ");
	assert_int_equal(size_of(f, "out/file"), 4);
}

static void reaches_a_directory_without_a_name_by_its_number(void **state)
{
	struct fixture *f = *state;

	assert_int_equal(extract(f, "#9", "out"), -ENOENT);
	assert_ok(extract(f, "#3/file", "out"));
	assert_int_equal(size_of(f, "out"), 4);
}

static void never_hides_a_lack_of_memory(void **state)
{
	struct fixture *f = *state;

	put_entry(f, 1, "a", 3, S_IFDIR);
	put_entry(f, 1, "twin", 2, S_IFREG);
	assert_ok(lsm_flush(f->db));

	for (uint64_t after = 0, failed = 1; failed > 0; after++) {
		char name[32], file[48];
		int r;

		snprintf(name, sizeof(name), "out%u", (unsigned)after);
		snprintf(file, sizeof(file), "%s/a/file", name);
		alloc_faults_arm(after, false);
		r = extract(f, "/", name);
		failed = alloc_faults_disarm();
		if (r != -ENOMEM) {
			assert_ok(r);
			assert_string_equal(f->problems, "");
			assert_int_equal(size_of(f, file), 4);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(refuses_names_that_lead_outside, set_up, tear_down),
		cmocka_unit_test_setup_teardown(follows_no_link_that_shares_a_name, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(enters_each_directory_once, set_up, tear_down),
		cmocka_unit_test_setup_teardown(saves_what_lies_under_lost_inodes, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(reaches_a_directory_without_a_name_by_its_number,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(never_hides_a_lack_of_memory, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
