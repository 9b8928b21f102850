/* What the model test cannot see: the layout, the space, and what is passed over. */
#include "snapshot_fixture.h"

#include "fs_rewrite.h"
#include "fs_scrub.h"

#include <unistd.h>

#define BLOCK_SIZE (4 * KIB)

static struct fs_rewrite_result rewrite(struct fs *fs, struct fs_rewrite request)
{
	struct fs_rewrite_result result;

	assert_ok(fs_rewrite(fs, &request, &result));
	return result;
}

static struct fs_layout layout_of(struct fs *fs, uint64_t ino)
{
	struct fs_layout layout;

	assert_ok(fs_layout(fs, ino, &layout));
	return layout;
}

/* As make_noise(), with every block an extent and far from its neighbours. */
static uint64_t make_aged(struct fs *fs, uint64_t parent, const char *name, size_t size)
{
	CLEANUP(freep) uint8_t *bytes = noise(1, size);
	uint64_t ino = make(fs, parent, name, S_IFREG | 0644);

	for (size_t i = 0; i < size / BLOCK_SIZE; i++) {
		size_t at = i * 101 % (size / BLOCK_SIZE) * BLOCK_SIZE;

		assert_int_equal(fs_write(fs, &root, ino, at, BLOCK_SIZE, bytes + at), BLOCK_SIZE);
	}
	return ino;
}

static uint64_t reads_for(struct fixture *f, uint64_t ino, size_t size)
{
	uint64_t before = memory_storage_calls(f->options.lsm.storage, CALL_READ);

	assert_noise(f->fs, ino, 1, size);
	return memory_storage_calls(f->options.lsm.storage, CALL_READ) - before;
}

static void an_aged_file_then_takes_as_few_reads_as_a_new_one(void **state)
{
	struct fixture *f = *state;
	uint64_t aged = make_aged(f->fs, FS_ROOT_INO, "aged", 3 * MIB);
	uint64_t fresh = make_noise(f->fs, FS_ROOT_INO, "fresh", 1, 3 * MIB);
	struct fs_rewrite_result result;

	assert_true(reads_for(f, aged, 3 * MIB) > 10 * reads_for(f, fresh, 3 * MIB));
	result = rewrite(f->fs, (struct fs_rewrite){ .ino = aged });
	assert_int_equal(result.extents_before, 3 * MIB / BLOCK_SIZE);
	assert_int_equal(result.extents_after, 3);
	assert_true(reads_for(f, aged, 3 * MIB) <= reads_for(f, fresh, 3 * MIB) + 2);
}

static void applies_the_present_codec_and_keeps_holes_and_attributes(void **state)
{
	CLEANUP(freep) uint8_t *zeros = calloc(1, MIB);
	struct fixture *f = *state;
	struct fs_attr before, after;
	struct fs_rewrite_result result;
	uint64_t ino;

	fixture_close(f);
	f->options.lsm.codec = LSM_CODEC_NONE;
	fixture_open(f);
	ino = make_text(f->fs, FS_ROOT_INO, "f", "text");
	assert_int_equal(fs_write(f->fs, &root, ino, FS_SIZE_MAX - MIB, MIB, zeros), MIB);
	assert_ok(fs_setattr(f->fs, &root, ino, &(struct fs_changes){ FS_SET_MODE, .mode = 06755 },
			     NULL));
	assert_ok(fs_set_flags(f->fs, ino, FS_FLAG_IMMUTABLE));
	fixture_close(f);
	f->options.lsm.codec = LSM_CODEC_ZSTD;
	f->options.atime = FS_ATIME_STRICT;
	fixture_open(f);

	assert_ok(fs_getattr(f->fs, ino, &before));
	result = rewrite(f->fs, (struct fs_rewrite){ .ino = ino });
	assert_ok(fs_getattr(f->fs, ino, &after));
	assert_memory_equal(&before.stat, &after.stat, sizeof(before.stat));
	assert_true(result.stored_bytes_before > MIB && result.stored_bytes_after < MIB / 100);
	assert_int_equal(fs_seek(f->fs, ino, 0, SEEK_HOLE), 4);
	assert_int_equal(fs_seek(f->fs, ino, 4, SEEK_DATA), FS_SIZE_MAX - MIB);
}

static void add_link(struct fs *fs, uint64_t ino, uint64_t parent, const char *name)
{
	assert_ok(fs_link(fs, ino, parent, name, NULL));
	fs_forget(fs, ino, 1);
}

static void takes_each_file_of_a_tree_once_and_a_dry_run_none(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR), sub = make(fs, top, "sub", S_IFDIR);
	uint64_t linked = make_aged(fs, make(fs, FS_ROOT_INO, "top2", S_IFDIR), "linked", 64 * KIB);
	uint64_t outside = make_aged(fs, FS_ROOT_INO, "outside", 64 * KIB), sequence;

	add_link(fs, linked, FS_ROOT_INO, "a");
	add_link(fs, linked, sub, "b");
	add_link(fs, linked, sub, "c");
	add_link(fs, linked, top, "d");
	make_text(fs, sub, "small", "text");
	make(fs, sub, "empty", S_IFREG);

	sequence = lsm_sequence(fs_store(fs));
	assert_int_equal(rewrite(fs, (struct fs_rewrite){ top, .dry_run = true }).data_bytes,
			 64 * KIB + 4);
	assert_int_equal(lsm_sequence(fs_store(fs)), sequence);

	assert_int_equal(rewrite(fs, (struct fs_rewrite){ .ino = top }).files, 2);
	assert_int_equal(layout_of(fs, linked).extents, 1);
	assert_int_equal(layout_of(fs, outside).extents, 16);
	assert_int_equal(rewrite(fs, (struct fs_rewrite){ .ino = FS_ROOT_INO }).files, 3);
}

static int count_change(void *context, const struct fs_change *change)
{
	++*(int *)context;
	return 0;
}

static int changes_since(struct fs *fs, const char *snapshot)
{
	int count = 0;

	assert_ok(fs_diff(fs, snapshot, NULL, count_change, &count));
	return count;
}

static void is_no_change_to_a_diff_and_leaves_snapshots_alone(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t ino = make_aged(fs, FS_ROOT_INO, "f", 2 * MIB), old = snap(fs, "a");
	struct fs_changes time = { FS_SET_MTIME, .mtime = stat_of(fs, ino).st_mtim };
	struct fs_rewrite_result result;

	assert_int_equal(fs_rewrite(fs, &(struct fs_rewrite){ .ino = old }, &result), -EROFS);
	rewrite(fs, (struct fs_rewrite){ .ino = ino });
	assert_noise(fs, find(fs, old, "f"), 1, 2 * MIB);
	assert_int_equal(changes_since(fs, "a"), 0);

	put_text(fs, ino, 2 * MIB - 4, "text");
	assert_ok(fs_setattr(fs, &root, ino, &time, NULL));
	assert_int_equal(changes_since(fs, "a"), 1);
}

static void needs_little_room_unless_the_data_is_shared(void **state)
{
	struct fixture *f = *state;
	struct fs_rewrite_result result;
	uint64_t ino;

	fixture_close(f);
	f->options.lsm.capacity = 32 * MIB;
	fixture_open(f);
	ino = make_aged(f->fs, FS_ROOT_INO, "f", 20 * MIB);
	assert_int_equal(rewrite(f->fs, (struct fs_rewrite){ .ino = FS_ROOT_INO }).extents_after,
			 20);

	snap(f->fs, "a");
	assert_int_equal(fs_rewrite(f->fs, &(struct fs_rewrite){ .ino = ino }, &result), -ENOSPC);
	assert_noise(f->fs, ino, 1, 20 * MIB);
	assert_ok(fs_snapshot_delete(f->fs, "a"));
	rewrite(f->fs, (struct fs_rewrite){ .ino = ino });
}

struct intruder {
	struct fixture *fixture;
	uint64_t ino;
};

static void write_during_read(void *context, const struct memory_call *call,
			      struct memory_outcome *outcome)
{
	struct intruder *intruder = context;

	if (call->kind != CALL_READ)
		return;

	memory_storage_set_hook(intruder->fixture->options.lsm.storage, NULL, NULL);
	assert_ok(resize(intruder->fixture->fs, intruder->ino, 0));
	put_text(intruder->fixture->fs, intruder->ino, 0, "newer");
}

static void a_writer_need_not_wait_for_its_reads_and_wins(void **state)
{
	struct fixture *f = *state;
	struct intruder intruder = { f, make_aged(f->fs, FS_ROOT_INO, "f", 64 * KIB) };

	memory_storage_set_hook(f->options.lsm.storage, write_during_read, &intruder);
	rewrite(f->fs, (struct fs_rewrite){ .ino = intruder.ino });
	assert_text(f->fs, intruder.ino, "newer");
}

static int remove_files(void *context, uint64_t done, uint64_t total)
{
	for (uint64_t i = 0; done > 0 && i < 3; i++)
		if (find(context, FS_ROOT_INO, numbered(i).text))
			assert_ok(fs_unlink(context, FS_ROOT_INO, numbered(i).text));
	return 0;
}

static int interrupt(void *context, uint64_t done, uint64_t total)
{
	return done > 0 && total == 6 * MIB ? -EINTR : 0;
}

static void can_be_interrupted_and_passes_over_what_is_removed(void **state)
{
	struct fs *fs = fs_of(state);
	struct fs_rewrite request = { FS_ROOT_INO, .progress = interrupt, .context = fs };
	struct fs_rewrite_result result;

	for (uint64_t i = 0; i < 3; i++)
		make_aged(fs, FS_ROOT_INO, numbered(i).text, 2 * MIB);
	assert_int_equal(fs_rewrite(fs, &request, &result), -EINTR);
	assert_int_equal(
		rewrite(fs, (struct fs_rewrite){ FS_ROOT_INO, .dry_run = true }).extents_before,
		5 * MIB / BLOCK_SIZE + 1);

	request.progress = remove_files;
	assert_int_equal(rewrite(fs, request).files, 0);
}

static int note_path(void *context, const char *path)
{
	buffer_printf(context, "%s;", path);
	return 0;
}

static void names_a_damaged_file_leaves_it_damaged_and_goes_on(void **state)
{
	CLEANUP(buffer_release) struct buffer paths = { 0 };
	CLEANUP(freep) uint8_t *bytes = malloc(MIB);
	struct fixture *f = *state;
	uint64_t top = make(f->fs, FS_ROOT_INO, "top", S_IFDIR);
	uint64_t bad = make_noise(f->fs, make(f->fs, top, "sub", S_IFDIR), "bad", 1, MIB);
	struct fs_rewrite request = { top, .on_unreadable = note_path, .context = &paths };

	for (uint64_t i = 0; i < 8; i++)
		make_aged(f->fs, top, numbered(i).text, 64 * KIB);
	assert_ok(memory_storage_flip(f->options.lsm.storage, "000001.log", MIB / 2, 1));

	assert_int_equal(rewrite(f->fs, request).extents_after, 8);
	assert_string_equal((const char *)paths.data, "/sub/bad;");
	assert_int_equal(fs_read(f->fs, bad, 0, MIB, bytes), -EIO);
	assert_int_equal(fs_read(f->fs, bad, 0, MIB / 4, bytes), MIB / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(an_aged_file_then_takes_as_few_reads_as_a_new_one),
		FS_TEST(applies_the_present_codec_and_keeps_holes_and_attributes),
		FS_TEST(takes_each_file_of_a_tree_once_and_a_dry_run_none),
		FS_TEST(is_no_change_to_a_diff_and_leaves_snapshots_alone),
		FS_TEST(needs_little_room_unless_the_data_is_shared),
		FS_TEST(a_writer_need_not_wait_for_its_reads_and_wins),
		FS_TEST(can_be_interrupted_and_passes_over_what_is_removed),
		FS_TEST(names_a_damaged_file_leaves_it_damaged_and_goes_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
