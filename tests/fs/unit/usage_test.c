/* fs_usage(), against what a deletion really frees. */
#include "snapshot_fixture.h"

#include "fs_branch.h"
#include "fs_dedupe.h"
#include "fs_follow.h"
#include "fs_usage.h"
#include "snapshot/range_union.h"
#include "support/random.h"

#define FILES 12
#define SNAPSHOTS 5

static struct fs_usage usage_of(struct fs *fs, uint64_t ino, uint32_t first, uint32_t last)
{
	struct fs_usage_request request = { ino, &(struct fs_id_range){ first, last },
					    .selected_count = 1 };
	struct fs_usage usage, in_passes;

	assert_ok(fs_usage(fs, &request, &usage));
	request.memory_size = 1;
	assert_ok(fs_usage(fs, &request, &in_passes));
	assert_memory_equal(&usage, &in_passes, sizeof(usage));
	return usage;
}

/* With the checksums, which add under a hundredth. */
static void assert_stored(uint64_t found, uint64_t bytes)
{
	assert_in_range(found, bytes, bytes + bytes / 100);
}

static void ranges_count_once_however_little_memory_there_is(void **state)
{
	static uint8_t marks_at[1 << 16];
	uint64_t seed = test_setting("LSM_SEED", 1);
	struct range_union ranges;
	unsigned passes = 0;

	range_union_init(&ranges, 0);
	do {
		struct random random = { seed };

		for (unsigned i = 0; i < 3000; i++) {
			uint64_t start = random_below(&random, sizeof(marks_at) - 1000);
			uint64_t end = start + 1 + random_below(&random, i % 100 ? 20 : 1000);
			unsigned marks = (unsigned)random_below(&random, 1U << RANGE_MARKS);

			assert_ok(range_union_add(&ranges, start, end, marks));
			while (start < end)
				marks_at[start++] |= (uint8_t)marks;
		}
		passes++;
	} while (range_union_end_pass(&ranges));

	assert_true(passes > 10 && ranges.capacity <= 256);
	for (unsigned mark = 0; mark < RANGE_MARKS; mark++) {
		uint64_t bytes = 0;

		for (size_t at = 0; at < sizeof(marks_at); at++)
			bytes += marks_at[at] >> mark & 1;
		assert_int_equal(ranges.bytes[mark], bytes);
	}
	range_union_release(&ranges);
}

static void data_that_three_snapshots_share_goes_with_the_last(void **state)
{
	struct fs *fs = fs_of(state);

	make_noise(fs, FS_ROOT_INO, "big", 1, 3 * MIB);
	for (unsigned i = 0; i < 3; i++)
		snap(fs, numbered(i).text);
	assert_int_equal(usage_of(fs, FS_ROOT_INO, 1, 3).unshared, 0);
	assert_int_equal(usage_of(fs, 0, 1, 3).selected_only, 0);

	assert_ok(fs_unlink(fs, FS_ROOT_INO, "big"));
	assert_stored(usage_of(fs, 0, 0, 0).snapshots_only, 3 * MIB);
	assert_int_equal(usage_of(fs, 0, 1, 2).selected_only, 0);
	assert_stored(usage_of(fs, 0, 1, 3).selected_only, 3 * MIB);
	assert_stored(usage_of(fs, fs_snapshot_ino(2, FS_ROOT_INO), 0, 0).stored, 3 * MIB);
}

static void links_clones_holes_and_compression_count_as_they_are_stored(void **state)
{
	static const uint8_t letters[MIB] = { 'a' };
	struct fs *fs = fs_of(state);
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR), deep = make(fs, top, "deep", S_IFDIR);
	uint64_t twice = make_noise(fs, deep, "twice", 1, MIB);
	uint64_t linked = make_noise(fs, deep, "linked", 2, 2 * MIB);
	uint64_t cloned = make_noise(fs, top, "cloned", 3, 4 * MIB);
	struct fs_usage usage;

	assert_ok(fs_link(fs, twice, top, "again", NULL));
	assert_ok(fs_link(fs, linked, FS_ROOT_INO, "outside", NULL));
	assert_ok(fs_clone(fs, &(struct fs_clone){ twice, top, .name = "copy" }));
	assert_int_equal(
		fs_copy_range(fs, &root, cloned, 0, make(fs, FS_ROOT_INO, "part", S_IFREG), 0, MIB),
		MIB);
	assert_ok(resize(fs, make_text(fs, top, "sparse", "inline"), GIB));
	assert_int_equal(fs_write(fs, &root, make(fs, top, "letters", S_IFREG), 0, MIB, letters),
			 MIB);

	usage = usage_of(fs, top, 0, 0);
	assert_int_equal(usage.files, 6);
	assert_int_equal(usage.apparent, GIB + (1 + 1 + 2 + 4 + 1) * MIB);
	assert_stored(usage.stored, (1 + 2 + 4) * MIB);
	assert_stored(usage.unshared, (1 + 3) * MIB);
	assert_int_equal(usage_of(fs, deep, 0, 0).unshared, 0);
	assert_int_equal(usage_of(fs, linked, 0, 0).unshared, 0);
	assert_stored(usage_of(fs, cloned, 0, 0).unshared, 3 * MIB);
	assert_int_equal(usage_of(fs, find(fs, top, "sparse"), 0, 0).unshared, strlen("inline"));
}

static void change_at_random(struct fs *fs, const uint64_t files[FILES], struct random *random)
{
	uint64_t file = files[random_below(random, FILES)], offset = random_below(random, 2 * MIB);
	size_t size = 8 * KIB + random_below(random, 120 * KIB);
	CLEANUP(freep) uint8_t *bytes = noise(random_next(random), size);
	uint64_t other = files[random_below(random, FILES)];

	if (random_one_in(random, 30))
		assert_ok(resize(fs, file, offset));
	else if (random_one_in(random, 4) && other != file)
		assert_true(fs_copy_range(fs, &root, other, offset, file, offset / 2, 4 * size) >=
			    0);
	else
		assert_int_equal(fs_write(fs, &root, file, offset, size, bytes), size);
}

/* Tables, and the dead bytes that are too few to be worth a rewrite, make the difference. */
static void assert_freed(struct fs *fs, uint64_t used_before, uint64_t predicted)
{
	uint64_t slack = predicted / 16 + 32 * KIB;

	assert_true(predicted > 8 * slack);
	assert_in_range(used_before - used_bytes(fs), predicted - slack, predicted + slack);
}

static void deletions_free_what_was_predicted(void **state)
{
	struct random random = { test_setting("LSM_SEED", 1) };
	struct fs *fs = fs_of(state);
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR), files[FILES], used, predicted;

	for (unsigned i = 0; i < FILES; i++)
		files[i] = make(fs, i % 2 ? top : FS_ROOT_INO, numbered(i).text, S_IFREG);
	for (unsigned id = 1; id <= SNAPSHOTS + 1; id++) {
		for (unsigned i = 0; i < 100; i++)
			change_at_random(fs, files, &random);
		if (id <= SNAPSHOTS)
			snap(fs, numbered(id).text);
	}

	used = used_bytes(fs);
	predicted = usage_of(fs, 0, 2, 4).selected_only;
	for (unsigned id = 2; id <= 4; id++)
		assert_ok(fs_snapshot_delete(fs, numbered(id).text));
	assert_freed(fs, used, predicted);

	used = used_bytes(fs);
	predicted = usage_of(fs, top, 0, 0).unshared;
	for (unsigned i = 1; i < FILES; i += 2)
		assert_ok(fs_unlink(fs, top, numbered(i).text));
	assert_freed(fs, used, predicted);

	used = used_bytes(fs);
	predicted = usage_of(fs, 0, 0, 0).snapshots_only;
	assert_ok(fs_snapshot_delete(fs, numbered(1).text));
	assert_ok(fs_snapshot_delete(fs, numbered(SNAPSHOTS).text));
	assert_freed(fs, used, predicted);
}

static void a_branch_owns_its_base(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t source = make(fs, FS_ROOT_INO, "source", S_IFDIR), branch, used;
	struct fs_usage usage;

	make_noise(fs, source, "kept", 1, MIB);
	make_noise(fs, source, "removed", 2, 2 * MIB);
	assert_ok(
		fs_branch_create(fs, &(struct fs_clone){ source, FS_ROOT_INO, .name = "branch" }));
	branch = find(fs, FS_ROOT_INO, "branch");
	assert_int_equal(usage_of(fs, source, 0, 0).unshared, 0);

	assert_ok(fs_unlink(fs, source, "removed"));
	assert_ok(fs_unlink(fs, branch, "removed"));
	usage = usage_of(fs, branch, 0, 0);
	assert_int_equal(usage.apparent, MIB);
	assert_int_equal(usage.snapshots_only, 0);
	assert_stored(usage.stored, 3 * MIB);
	assert_stored(usage_of(fs, FS_ROOT_INO, 0, 0).unshared, 3 * MIB);

	used = used_bytes(fs);
	assert_ok(fs_branch_delete(
		fs, &(struct fs_branch_deletion){ branch, FS_ROOT_INO, .name = "branch" }));
	assert_freed(fs, used, usage.unshared);
}

static void deduplicated_data_counts_once(void **state)
{
	struct fs *fs = fs_of(state);
	uint64_t first;

	fs_dedupe_set(fs, true);
	first = make_noise(fs, FS_ROOT_INO, "first", 1, 2 * MIB);
	make_noise(fs, FS_ROOT_INO, "second", 1, 2 * MIB);
	assert_int_equal(fs_dedupe_shared_bytes(fs), 2 * MIB);
	assert_stored(usage_of(fs, FS_ROOT_INO, 0, 0).stored, 2 * MIB);
	assert_int_equal(usage_of(fs, first, 0, 0).unshared, 0);
}

static void snapshots_count_under_the_ids_that_a_follower_shows(void **state)
{
	struct fs *fs = fs_of(state);

	make_noise(fs, FS_ROOT_INO, "big", 1, MIB);
	snap(fs, "only");
	assert_ok(fs_unlink(fs, FS_ROOT_INO, "big"));
	fs_number_snapshots(fs, NULL, &(struct fs_snapshot_numbering){ .shift = 5, .highest = 5 });

	assert_stored(usage_of(fs, 0, 6, 6).selected_only, MIB);
	assert_stored(usage_of(fs, fs_snapshot_ino(6, FS_ROOT_INO), 0, 0).stored, MIB);
	assert_int_equal(usage_of(fs, 0, 1, 1).selected_only, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ranges_count_once_however_little_memory_there_is),
		FS_TEST(data_that_three_snapshots_share_goes_with_the_last),
		FS_TEST(links_clones_holes_and_compression_count_as_they_are_stored),
		FS_TEST(deletions_free_what_was_predicted),
		FS_TEST(a_branch_owns_its_base),
		FS_TEST(deduplicated_data_counts_once),
		FS_TEST(snapshots_count_under_the_ids_that_a_follower_shows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
