#include "snapshot_fixture.h"

#include "base/buffer.h"

static int note_change(void *context, const struct fs_change *change)
{
	buffer_printf(context, "%c%s%s%s ", "+M-R"[change->kind],
		      change -> old_path ? change -> old_path : "", change->old_path ? ">" : "",
		      change->path);
	return 0;
}

static void assert_diff(struct fs *fs, const char *from, const char *to, const char *expected)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };

	buffer_printf(&text, "%s", "");
	assert_ok(fs_diff(fs, from, to, note_change, &text));
	assert_string_equal((const char *)text.data, expected);
}

static void tells_each_kind_of_change_in_both_directions(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t directory = make(fs, FS_ROOT_INO, "d", S_IFDIR);
	uint64_t changed = make_text(fs, directory, "changed", "old");
	uint64_t same = make_text(fs, directory, "same", "old");

	make_text(fs, directory, "removed", "old");
	make_text(fs, directory, "moved", "old");
	snap(fs, "a");
	assert_diff(fs, "a", NULL, "");

	assert_text(fs, same, "old");
	put_text(fs, changed, 0, "new");
	assert_ok(fs_unlink(fs, directory, "removed"));
	assert_ok(fs_rename(fs, &root, directory, "moved", FS_ROOT_INO, "here", 0));
	assert_ok(fs_rename(fs, &root, FS_ROOT_INO, "d", FS_ROOT_INO, "e", 0));
	make_text(fs, directory, "added", "new");
	snap(fs, "b");

	for (int compacted = 0; compacted < 2; compacted++) {
		assert_diff(fs, "a", NULL,
			    "R/d>/e M/e/changed -/d/removed R/d/moved>/here +/e/added ");
		assert_diff(fs, "b", "a",
			    "R/e>/d M/d/changed +/d/removed R/here>/d/moved -/e/added ");
		used_bytes(fs);
	}
	assert_int_equal(fs_diff(fs, "a", "unknown", note_change, NULL), -ENOENT);
}

static void a_new_link_is_added_and_attributes_are_changes(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t file = make_text(fs, FS_ROOT_INO, "f", "old");

	snap(fs, "a");
	assert_ok(fs_link(fs, file, FS_ROOT_INO, "g", NULL));
	assert_diff(fs, "a", NULL, "+/g ");
	assert_ok(fs_setxattr(fs, &root, file, "user.a", "1", 1, 0));
	assert_ok(fs_setattr(fs, &root, FS_ROOT_INO, &(struct fs_changes){ .set = FS_SET_MODE },
			     NULL));
	assert_diff(fs, "a", NULL, "M/ +/g M/f ");

	assert_ok(fs_unlink(fs, FS_ROOT_INO, "g"));
	snap(fs, "b");
	assert_ok(fs_unlink(fs, FS_ROOT_INO, "f"));
	assert_diff(fs, "b", NULL, "-/f ");
}

static uint64_t blocks_read(struct fs *fs)
{
	struct lsm_stats stats;

	lsm_stats(fs_store(fs), &stats);
	return stats.cache_hits + stats.cache_misses;
}

static void reads_little_of_a_large_tree(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t before, scanned;

	for (uint64_t i = 0; i < 30000; i++)
		make_text(fs, FS_ROOT_INO, numbered(i).text, "old");
	snap(fs, "a");
	put_text(fs, find(fs, FS_ROOT_INO, "n777"), 0, "new");
	used_bytes(fs);

	before = blocks_read(fs);
	count_keys(fs, 0);
	scanned = blocks_read(fs) - before;
	assert_diff(fs, "a", NULL, "M/n777 ");
	assert_true(blocks_read(fs) - before - scanned < scanned / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(tells_each_kind_of_change_in_both_directions),
		FS_TEST(a_new_link_is_added_and_attributes_are_changes),
		FS_TEST(reads_little_of_a_large_tree),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
