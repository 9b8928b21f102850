#include "snapshot_fixture.h"

#include "core/context.h"
#include "core/lookup_counts.h"

static int clone_to(struct fs *fs, uint64_t source, uint64_t parent, const char *name)
{
	return fs_clone(fs, &(struct fs_clone){ .source = source, .parent = parent, .name = name });
}

/* Makes /top with a subdirectory, a hard link, a symbolic link and an attribute. */
static uint64_t make_tree(struct fs *fs)
{
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR | 0750);
	uint64_t sub = make(fs, top, "sub", S_IFDIR | 0700);
	uint64_t file = make_text(fs, sub, "f", "text");
	struct fs_changes changes = { FS_SET_MTIME | FS_SET_UID, .uid = 7, .mtime = { 5, 0 } };

	assert_ok(fs_link(fs, file, top, "again", NULL));
	fs_forget(fs, file, 1);
	assert_ok(fs_link(fs, file, FS_ROOT_INO, "outside", NULL));
	fs_forget(fs, file, 1);
	assert_ok(fs_setxattr(fs, &root, file, "user.a", "1", 1, 0));
	assert_ok(fs_symlink(fs, &root, top, "l", "sub/f", NULL));
	assert_ok(fs_setattr(fs, &root, sub, &changes, NULL));
	return top;
}

static void assert_tree(struct fs *fs, uint64_t top)
{
	uint64_t sub = find(fs, top, "sub"), file = find(fs, sub, "f");
	char text[FS_SYMLINK_MAX + 1];

	assert_int_equal(stat_of(fs, top).st_size, 3);
	assert_int_equal(stat_of(fs, top).st_nlink, 3);
	assert_int_equal(stat_of(fs, sub).st_mode, S_IFDIR | 0700);
	assert_int_equal(stat_of(fs, sub).st_uid, 7);
	assert_int_equal(stat_of(fs, sub).st_mtime, 5);
	assert_int_equal(find(fs, sub, ".."), top);
	assert_int_equal(find(fs, top, "again"), file);
	assert_int_equal(stat_of(fs, file).st_nlink, 2);
	assert_text(fs, file, "text");
	assert_int_equal(fs_getxattr(fs, file, "user.a", text, 1), 1);
	assert_int_equal(fs_readlink(fs, find(fs, top, "l"), text), 5);
}

static void copies_a_tree_even_into_itself(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make_tree(fs);

	assert_ok(clone_to(fs, top, top, "copy"));
	put_text(fs, find(fs, top, "again"), 0, "other");
	assert_tree(fs, find(fs, top, "copy"));
	assert_int_equal(find(fs, find(fs, top, "copy"), ".."), top);
}

static void restores_from_a_snapshot(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make_tree(fs), frozen = snap(fs, "s");

	put_text(fs, find(fs, top, "again"), 0, "other");
	assert_ok(clone_to(fs, find(fs, frozen, "top"), FS_ROOT_INO, "restored"));
	assert_ok(clone_to(fs, frozen, FS_ROOT_INO, "whole"));
	assert_int_equal(clone_to(fs, top, frozen, "x"), -EROFS);
	assert_int_equal(clone_to(fs, top, FS_ROOT_INO, "top"), -EEXIST);
	assert_int_equal(clone_to(fs, FS_SNAPSHOTS_INO, FS_ROOT_INO, "x"), -EINVAL);
	assert_ok(fs_snapshot_delete(fs, "s"));
	assert_tree(fs, find(fs, FS_ROOT_INO, "restored"));
	assert_text(fs, find(fs, find(fs, FS_ROOT_INO, "whole"), "outside"), "text");
}

static void shares_more_extents_than_one_batch_takes(void **state)
{
	const uint64_t extents = 5000, size = 4 * MIB;
	struct fs *fs = fs_of(state);
	uint64_t file = make_noise(fs, FS_ROOT_INO, "f", 1, size), copy, used;

	for (uint64_t i = 1; i <= extents; i++)
		put_text(fs, file, size + 2 * i, "x");
	used = used_bytes(fs);
	assert_ok(clone_to(fs, file, FS_ROOT_INO, "copy"));
	assert_true(used_bytes(fs) < used + size / 8);

	copy = find(fs, FS_ROOT_INO, "copy");
	assert_int_equal(stat_of(fs, copy).st_blocks, stat_of(fs, file).st_blocks);
	put_text(fs, file, size + 2 * extents, "y");
	assert_int_equal(resize(fs, file, 0), 0);
	assert_int_equal(count_keys(fs, TREE_DATA), extents + size / EXTENT_SIZE_MAX);
	assert_ok(resize(fs, copy, size));
	assert_noise(fs, copy, 1, size);
}

struct interruption {
	struct fixture *f;
	uint64_t at, batches;
	struct lsm_storage *image; /* what a crash there would leave */
};

static int interrupt(void *context, uint64_t done, uint64_t total)
{
	struct interruption *interruption = context;

	if (++interruption->batches != interruption->at)
		return 0;

	assert_int_equal(find(interruption->f->fs, FS_ROOT_INO, "copy"), 0);
	assert_ok(fs_sync(interruption->f->fs));
	interruption->image = memory_image(interruption->f->options.lsm.storage, CRASH_DROP_ALL, 1);
	return -EINTR;
}

/* Batches end among a directory's entries, a file's extents and its attributes. */
static uint64_t make_tree_of_many_batches(struct fs *fs)
{
	CLEANUP(freep) uint8_t *value = noise(1, FS_XATTR_VALUE_MAX);
	uint64_t top = make_tree(fs), sub = find(fs, top, "sub");
	uint64_t file = make(fs, sub, "large", S_IFREG);
	const struct fs_changes old = { FS_SET_MTIME, .mtime = { 5, 0 } };
	char name[32];

	for (unsigned i = 0; i < 5000; i++) {
		make(fs, sub, numbered(i).text, i % 100 == 0 ? S_IFDIR : S_IFREG);
		put_text(fs, file, 2 * (uint64_t)i, "x");
	}
	for (unsigned i = 0; i < 20; i++) {
		snprintf(name, sizeof(name), "user.%u", i);
		assert_ok(fs_setxattr(fs, &root, file, name, value, FS_XATTR_VALUE_MAX, 0));
	}
	assert_ok(fs_setattr(fs, &root, sub, &old, NULL));
	return top;
}

static void leaves_nothing_after_a_failure_or_a_crash_at_any_batch(void **state)
{
	struct fixture *f = *state;
	struct interruption interruption = { .f = f };
	struct fs_clone request = { make_tree_of_many_batches(f->fs), FS_ROOT_INO, "copy",
				    interrupt, &interruption };
	uint64_t keys = count_keys(f->fs, TREE_META), extents = count_keys(f->fs, TREE_DATA);
	int r;

	for (interruption.at = 1; (r = fs_clone(f->fs, &request)) != 0; interruption.at++) {
		assert_int_equal(r, -EINTR);
		interruption.batches = 0;
		assert_int_equal(count_keys(f->fs, TREE_META), keys);

		fixture_close(f);
		storage_free(f->options.lsm.storage);
		f->options.lsm.storage = interruption.image;
		assert_checks_clean(interruption.image);
		fixture_open(f);
		assert_int_equal(count_keys(f->fs, TREE_META), keys);
		assert_int_equal(count_keys(f->fs, TREE_DATA), extents);
	}
	assert_true(interruption.at > 5);
	assert_int_equal(count_keys(f->fs, TREE_DATA), 2 * extents);
	assert_tree(f->fs, find(f->fs, FS_ROOT_INO, "copy"));
}

static void names_that_share_a_bucket_are_all_copied(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR), copy;
	CLEANUP(lookup_counts_release) struct lookup_counts hashes = { 0 };
	struct lookup_count *met;
	uint64_t last = 0;

	do {
		met = lookup_counts_add(&hashes,
					dir_bucket_hash(fs->superblock.name_secret,
							slice_of_string(numbered(++last).text)));
		met->count = (met->count ?: last) & LOOKUP_COUNT_MAX;
	} while (met->count == last);
	make_text(fs, top, numbered(met->count).text, "first");
	make_text(fs, top, numbered(last).text, "second");

	assert_ok(clone_to(fs, top, FS_ROOT_INO, "copy"));
	copy = find(fs, FS_ROOT_INO, "copy");
	assert_text(fs, find(fs, copy, numbered(met->count).text), "first");
	assert_text(fs, find(fs, copy, numbered(last).text), "second");
	fixture_close(*state);
	assert_checks_clean(((struct fixture *)*state)->options.lsm.storage);
}

#define LARGE_XATTRS 200

static void xattrs_are_cloned_in_bounded_batches(void **state)
{
	CLEANUP(freep) uint8_t *value = noise(1, FS_XATTR_VALUE_MAX);
	CLEANUP(freep) uint8_t *found = malloc(FS_XATTR_VALUE_MAX);
	struct fixture *f = *state;
	uint64_t file = make_text(f->fs, FS_ROOT_INO, "f", "text"), copy;
	struct lsm_stats before, after;
	char name[32];

	for (unsigned i = 0; i < LARGE_XATTRS; i++) {
		snprintf(name, sizeof(name), "user.%u", i);
		assert_ok(fs_setxattr(f->fs, &root, file, name, value + i, FS_XATTR_VALUE_MAX - i,
				      0));
	}
	lsm_stats(fs_store(f->fs), &before);
	assert_ok(clone_to(f->fs, file, FS_ROOT_INO, "copy"));
	lsm_stats(fs_store(f->fs), &after);
	assert_true(after.batches - before.batches >
		    (after.user_bytes - before.user_bytes) / MIB / 2);

	copy = find(f->fs, FS_ROOT_INO, "copy");
	assert_text(f->fs, copy, "text");
	for (unsigned i = 0; i < LARGE_XATTRS; i++) {
		snprintf(name, sizeof(name), "user.%u", i);
		assert_int_equal(fs_getxattr(f->fs, copy, name, found, FS_XATTR_VALUE_MAX),
				 FS_XATTR_VALUE_MAX - i);
		assert_memory_equal(found, value + i, FS_XATTR_VALUE_MAX - i);
	}
	fixture_close(f);
	assert_checks_clean(f->options.lsm.storage);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(xattrs_are_cloned_in_bounded_batches),
		FS_TEST(copies_a_tree_even_into_itself),
		FS_TEST(names_that_share_a_bucket_are_all_copied),
		FS_TEST(restores_from_a_snapshot),
		FS_TEST(shares_more_extents_than_one_batch_takes),
		FS_TEST(leaves_nothing_after_a_failure_or_a_crash_at_any_batch),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
