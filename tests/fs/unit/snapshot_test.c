#include "snapshot_fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static void keeps_what_was_there_under_numbers_of_its_own(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t directory = make(fs, FS_ROOT_INO, "d", S_IFDIR | 0750);
	uint64_t file = make_text(fs, directory, "f", "old"), top, old_directory, old_file;
	char text[FS_SYMLINK_MAX + 1];

	assert_ok(fs_setxattr(fs, &root, file, "user.a", "1", 1, 0));
	assert_ok(fs_symlink(fs, &root, directory, "l", "target", NULL));
	top = snap(fs, "s");
	put_text(fs, file, 0, "newer");
	assert_ok(fs_removexattr(fs, file, "user.a"));
	assert_ok(fs_unlink(fs, directory, "l"));
	make_text(fs, directory, "later", "x");

	old_directory = find(fs, top, "d");
	old_file = find(fs, old_directory, "f");
	assert_int_not_equal(old_file, file);
	assert_int_equal(stat_of(fs, old_directory).st_mode, S_IFDIR | 0750);
	assert_text(fs, old_file, "old");
	assert_int_equal(fs_seek(fs, old_file, 0, SEEK_HOLE), 3);
	assert_int_equal(fs_getxattr(fs, old_file, "user.a", text, 1), 1);
	assert_int_equal(fs_listxattr(fs, &root, old_file, NULL, 0), sizeof("user.a"));
	assert_int_equal(fs_readlink(fs, find(fs, old_directory, "l"), text), 6);
	assert_string_equal(text, "target");
	assert_int_equal(find(fs, old_directory, "later"), 0);

	assert_int_equal(find(fs, old_directory, ".."), top);
	assert_int_equal(find(fs, top, ".."), FS_SNAPSHOTS_INO);
	assert_int_equal(find(fs, FS_SNAPSHOTS_INO, ".."), FS_ROOT_INO);
	assert_int_equal(find(fs, top, FS_SNAPSHOTS_NAME), 0);
}

static void refuses_every_change(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t live = make_text(fs, FS_ROOT_INO, "f", "old");
	uint64_t top = snap(fs, "s"), file = find(fs, top, "f");

	assert_int_equal(fs_write(fs, &root, file, 0, 1, "x"), -EROFS);
	assert_int_equal(resize(fs, file, 0), -EROFS);
	assert_int_equal(fs_fallocate(fs, &root, file, 0, 0, 9), -EROFS);
	assert_int_equal(fs_copy_range(fs, &root, live, 0, file, 0, 1), -EROFS);
	assert_int_equal(fs_setxattr(fs, &root, file, "user.a", "", 0, 0), -EROFS);
	assert_int_equal(fs_set_flags(fs, file, 0), -EROFS);
	assert_int_equal(fs_unlink(fs, top, "f"), -EROFS);
	assert_int_equal(fs_mkdir(fs, &root, top, "d", 0, NULL), -EROFS);
	assert_int_equal(fs_link(fs, live, top, "g", NULL), -EROFS);
	assert_int_equal(fs_link(fs, file, FS_ROOT_INO, "g", NULL), -EXDEV);
	assert_int_equal(fs_rename(fs, &root, top, "f", FS_ROOT_INO, "g", 0), -EROFS);
	assert_int_equal(fs_mknod(fs, &root, FS_SNAPSHOTS_INO, "g", 0, 0, NULL), -EROFS);
	assert_text(fs, file, "old");
}

static void refuses_bad_and_reserved_names(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t directory = make(fs, FS_ROOT_INO, "d", S_IFDIR);
	char overlong[FS_NAME_MAX + 2] = "";

	memset(overlong, 'x', FS_NAME_MAX + 1);
	snap(fs, overlong + 1);
	assert_int_equal(fs_snapshot_create(fs, overlong + 1, NULL), -EEXIST);
	assert_int_equal(fs_snapshot_create(fs, overlong, NULL), -ENAMETOOLONG);
	assert_int_equal(fs_snapshot_create(fs, "a/b", NULL), -EINVAL);
	assert_int_equal(fs_snapshot_create(fs, "..", NULL), -EINVAL);
	assert_int_equal(fs_snapshot_create(fs, "", NULL), -EINVAL);
	assert_int_equal(fs_snapshot_delete(fs, "unknown"), -ENOENT);
	assert_int_equal(stat_of(fs, FS_SNAPSHOTS_INO).st_size, 1);

	assert_int_equal(fs_mkdir(fs, &root, FS_ROOT_INO, FS_SNAPSHOTS_NAME, 0, NULL), -EEXIST);
	assert_int_equal(fs_rename(fs, &root, FS_ROOT_INO, "d", FS_ROOT_INO, FS_SNAPSHOTS_NAME, 0),
			 -EBUSY);
	assert_int_equal(fs_rmdir(fs, FS_ROOT_INO, FS_SNAPSHOTS_NAME), -EBUSY);
	assert_true(make(fs, directory, FS_SNAPSHOTS_NAME, S_IFDIR) < FS_INO_LIMIT);
}

static bool take_one(void *context, const struct fs_dirent *entry)
{
	struct fs_dirent *taken = context;

	if (taken->ino != 0)
		return false;
	*taken = *entry;
	return true;
}

/* The inode of the entry after the cookie, or 0. */
static uint64_t next_entry(struct fs *fs, uint64_t directory, uint64_t *cookie)
{
	struct fs_dirent entry = { 0 };

	assert_ok(fs_readdir_plus(fs, directory, *cookie, take_one, &entry));
	*cookie = entry.cookie;
	return entry.ino;
}

static void listings_resume_and_the_root_hides_the_directory(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t first = snap(fs, "z"), second = snap(fs, "y"), cookie = 2;

	assert_int_equal(next_entry(fs, FS_ROOT_INO, &cookie), 0);
	assert_int_equal(find(fs, FS_ROOT_INO, FS_SNAPSHOTS_NAME), FS_SNAPSHOTS_INO);
	assert_int_equal(next_entry(fs, FS_SNAPSHOTS_INO, &cookie), FS_SNAPSHOTS_INO);
	assert_int_equal(next_entry(fs, FS_SNAPSHOTS_INO, &cookie), FS_ROOT_INO);
	assert_int_equal(next_entry(fs, FS_SNAPSHOTS_INO, &cookie), first);
	assert_ok(fs_rmdir(fs, FS_SNAPSHOTS_INO, "z"));
	assert_int_equal(next_entry(fs, FS_SNAPSHOTS_INO, &cookie), second);
	assert_int_equal(next_entry(fs, FS_SNAPSHOTS_INO, &cookie), 0);

	make(fs, FS_ROOT_INO, "f", S_IFREG);
	first = snap(fs, "x");
	cookie = 2;
	assert_int_equal(next_entry(fs, first, &cookie), find(fs, first, "f"));
}

static void a_deleted_snapshot_stays_stale_when_its_name_returns(void **state)
{
	struct fixture *f = *state;
	struct fs_attr attr;
	uint64_t file;

	make_text(f->fs, FS_ROOT_INO, "f", "old");
	file = find(f->fs, snap(f->fs, "s"), "f");
	fixture_crash(f, CRASH_DROP_ALL);
	assert_text(f->fs, file, "old");

	assert_ok(fs_rmdir(f->fs, FS_SNAPSHOTS_INO, "s"));
	assert_int_equal(fs_read(f->fs, file, 0, 1, &attr), -ESTALE);
	fixture_crash(f, CRASH_DROP_ALL);
	assert_int_equal(find(f->fs, FS_SNAPSHOTS_INO, "s"), 0);
	snap(f->fs, "s");
	assert_int_equal(fs_getattr(f->fs, file, &attr), -ESTALE);
}

static void a_copy_out_of_it_shares_data_and_outlives_it(void **state)
{
	const size_t size = 4 * MIB;
	struct fs *fs = fs_of(state);
	uint64_t copy = make(fs, FS_ROOT_INO, "copy", S_IFREG), file, used;

	make_noise(fs, FS_ROOT_INO, "f", 1, size);
	file = find(fs, snap(fs, "s"), "f");
	assert_ok(fs_unlink(fs, FS_ROOT_INO, "f"));
	used = used_bytes(fs);
	assert_int_equal(fs_copy_range(fs, &root, file, 0, copy, 0, size), size);
	assert_true(used_bytes(fs) < used + size / 8);

	assert_ok(fs_snapshot_delete(fs, "s"));
	used_bytes(fs);
	assert_noise(fs, copy, 1, size);
}

/* The kernel looks a directory up before it asks for its removal. */
static void one_whose_root_cannot_be_read_can_be_looked_up_and_removed(void **state)
{
	struct fixture *f = *state;
	struct memory_fault fault = { CALL_READ, .persistent = true, .outcome.error = -EIO };
	struct fs_attr attr;

	make_text(f->fs, FS_ROOT_INO, "f", "text");
	assert_ok(fs_snapshot_create(f->fs, "a", NULL));
	assert_ok(lsm_flush(fs_store(f->fs)));
	memory_storage_set_fault(f->options.lsm.storage, &fault);

	assert_ok(fs_lookup(f->fs, FS_SNAPSHOTS_INO, "a", &attr));
	assert_int_equal(attr.stat.st_mode, S_IFDIR | 0500);
	assert_int_equal(fs_lookup(f->fs, attr.stat.st_ino, "f", &attr), -EIO);
	assert_ok(fs_rmdir(f->fs, FS_SNAPSHOTS_INO, "a"));
	memory_storage_set_fault(f->options.lsm.storage, NULL);
	assert_int_equal(fs_lookup(f->fs, FS_SNAPSHOTS_INO, "a", &attr), -ENOENT);
}

static void deleting_one_frees_what_only_it_held(void **state)
{
	const size_t size = 4 * MIB;
	struct fs *fs = fs_of(state);
	uint64_t second, used, held;

	make_noise(fs, FS_ROOT_INO, "only", 1, size);
	make_noise(fs, FS_ROOT_INO, "both", 2, size);
	assert_noise(fs, find(fs, snap(fs, "first"), "only"), 1, size);
	assert_ok(fs_unlink(fs, FS_ROOT_INO, "only"));
	second = snap(fs, "second");
	assert_ok(fs_unlink(fs, FS_ROOT_INO, "both"));

	used = used_bytes(fs);
	assert_ok(fs_snapshot_space(fs, second / FS_INO_LIMIT, &held));
	assert_int_equal(held, 0);
	assert_ok(fs_snapshot_space(fs, second / FS_INO_LIMIT - 1, &held));
	assert_in_range(held, size, size + size / 8);
	assert_ok(fs_snapshot_delete(fs, "first"));
	assert_in_range(used - used_bytes(fs), size - size / 8, size + size / 8);
	assert_noise(fs, find(fs, second, "both"), 2, size);
}

struct reader {
	struct fs *fs;
	_Atomic uint64_t top; /* of the latest snapshot; 0 to stop */
	atomic_uint rounds, faults;
};

static void *read_until_stopped(void *argument)
{
	struct reader *reader = argument;

	for (uint64_t top; (top = reader->top) != 0; reader->rounds++) {
		struct fs_attr attr;
		char text[4] = "";
		ssize_t r = fs_lookup(reader->fs, top, "f", &attr);

		if (r == 0)
			r = fs_read(reader->fs, attr.stat.st_ino, 0, 3, text);
		reader->faults += r != -ESTALE && strcmp(text, "old") != 0;
	}
	return NULL;
}

static void a_reader_gets_the_old_bytes_or_estale_while_it_is_deleted(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t file = make_text(fs, FS_ROOT_INO, "f", "old");
	struct reader reader = { fs, .top = snap(fs, "s") };
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, read_until_stopped, &reader), 0);
	for (int i = 0; i < 200 || reader.rounds < 1000; i++) {
		put_text(fs, file, 0, "new");
		assert_ok(fs_snapshot_delete(fs, "s"));
		assert_ok(lsm_compact(fs_store(fs)));
		put_text(fs, file, 0, "old");
		reader.top = snap(fs, "s");
	}
	reader.top = 0;
	pthread_join(thread, NULL);
	assert_int_equal(reader.faults, 0);
}

static void rollback_restores_the_tree_but_not_the_inode_counter(void **state)
{
	struct fixture *f = *state;
	struct lsm_rollback_options options = { .snapshot = "s" };
	uint64_t file = make_text(f->fs, FS_ROOT_INO, "f", "old"), last;

	fixture_close(f);
	fixture_open(f);
	snap(f->fs, "s");
	put_text(f->fs, file, 0, "newer");
	last = make(f->fs, FS_ROOT_INO, "g", S_IFREG);
	snap(f->fs, "later");
	fixture_close(f);

	assert_int_equal(fs_rollback("store", &f->options, options, NULL), -EEXIST);
	options.discard_later = true;
	assert_ok(fs_rollback("store", &f->options, options, NULL));
	fixture_open(f);
	assert_text(f->fs, file, "old");
	assert_int_equal(find(f->fs, FS_SNAPSHOTS_INO, "later"), 0);
	assert_true(make(f->fs, FS_ROOT_INO, "g", S_IFREG) > last);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(keeps_what_was_there_under_numbers_of_its_own),
		FS_TEST(refuses_every_change),
		FS_TEST(refuses_bad_and_reserved_names),
		FS_TEST(listings_resume_and_the_root_hides_the_directory),
		FS_TEST(a_deleted_snapshot_stays_stale_when_its_name_returns),
		FS_TEST(a_copy_out_of_it_shares_data_and_outlives_it),
		FS_TEST(one_whose_root_cannot_be_read_can_be_looked_up_and_removed),
		FS_TEST(deleting_one_frees_what_only_it_held),
		FS_TEST(a_reader_gets_the_old_bytes_or_estale_while_it_is_deleted),
		FS_TEST(rollback_restores_the_tree_but_not_the_inode_counter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
