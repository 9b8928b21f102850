/* What a daemon leaves to its successor: lookup counts and receipts. */
#include "fixture.h"
#include "fs_cache.h"
#include "fs_handover.h"

#include <sys/mman.h>
#include <unistd.h>

#define TOP FS_ROOT_INO
#define MANY 30000 /* enough for every table in the file to grow, and to shrink again */

static struct lsm_handover taken_over = { .taken_over = true };

/* Goes on with the store as it is now, and with the counts in `memory` as they are now. */
static void take_over(struct fixture *f, int memory, struct fs_receipt *receipt)
{
	assert_ok(fs_bequeath_lookups(f->fs, memory));
	f->options.lsm.handover = &taken_over;
	fixture_crash(f, CRASH_PROCESS);
	if (receipt)
		fs_receipt_settle(f->fs, receipt);
	assert_ok(fs_inherit_lookups(f->fs, memory));
}

static uint64_t inodes_of(struct fs *fs)
{
	struct statvfs status;

	assert_ok(fs_statfs(fs, &status));
	return status.f_files - status.f_ffree;
}

static void counts_survive_the_growth_and_shrinking_of_their_tables(void **state)
{
	int memory = memfd_create("lookups", MFD_CLOEXEC);
	struct fixture *f = *state;
	struct fs_attr attr;
	struct stat status;
	uint64_t first = 0;

	for (unsigned i = 0; i < MANY; i++) {
		if (i == 100)
			take_over(f, memory, NULL);
		assert_ok(fs_tmpfile(f->fs, &root, TOP, 0644, &attr));
		first = first ?: attr.stat.st_ino;
		if (i < 100)
			assert_ok(fs_lookup(f->fs, attr.stat.st_ino, ".", &attr));
		if (i == 0)
			fs_cache_count_writer(f->fs, first, 1);
	}
	take_over(f, memory, NULL);
	assert_int_equal(inodes_of(f->fs), 1 + MANY);

	for (uint64_t ino = first; ino <= attr.stat.st_ino; ino++)
		fs_forget(f->fs, ino, 1);
	assert_int_equal(fstat(memory, &status), 0);
	assert_in_range(status.st_blocks * 512, 1, 512 * KIB);
	take_over(f, memory, NULL);
	assert_int_equal(inodes_of(f->fs), 1 + 100);
	assert_true(fs_cache_flags(f->fs, first) & FS_CACHE_WRITER);

	for (uint64_t ino = first; ino < first + 100; ino++)
		fs_forget(f->fs, ino, 1);
	assert_int_equal(inodes_of(f->fs), 1);
	close(memory);
}

static void an_applied_request_gives_its_first_result(void **state)
{
	int memory = memfd_create("lookups", MFD_CLOEXEC);
	struct fs_receipt receipt = { 0 };
	struct fixture *f = *state;
	struct fs_attr first, again;

	fs_receipt_use(&receipt);
	assert_ok(fs_mkdir(f->fs, &root, TOP, "name", 0755, &first));
	take_over(f, memory, &receipt);
	assert_ok(fs_mkdir(f->fs, &root, TOP, "name", 0755, &again));
	fs_receipt_use(NULL);
	assert_int_equal(again.stat.st_ino, first.stat.st_ino);

	/* The kernel gets one answer, and so it is held once. */
	assert_ok(fs_rmdir(f->fs, TOP, "name"));
	assert_int_equal(inodes_of(f->fs), 2);
	fs_forget(f->fs, first.stat.st_ino, 1);
	assert_int_equal(inodes_of(f->fs), 1);
	close(memory);
}

static void a_batch_that_missed_the_log_stays_unapplied_when_its_number_is_used(void **state)
{
	int memory = memfd_create("lookups", MFD_CLOEXEC);
	struct fixture *f = *state;
	struct fs_receipt receipt = { .sequence = lsm_sequence(fs_store(f->fs)) + 1 };

	take_over(f, memory, &receipt);
	make(f->fs, TOP, "other", 0644);
	take_over(f, memory, &receipt);
	assert_false(receipt.applied);
	close(memory);
}

static void a_request_that_found_no_room_is_not_applied(void **state)
{
	static const uint8_t data[16 * MIB];
	int memory = memfd_create("lookups", MFD_CLOEXEC);
	struct fs_receipt receipt = { 0 };
	struct fixture *f = *state;
	uint64_t ino = make(f->fs, TOP, "file", 0644);

	f->options.lsm.capacity = sizeof(data);
	f->options.lsm.codec = LSM_CODEC_NONE;
	take_over(f, memory, NULL);
	fs_receipt_use(&receipt);
	assert_int_equal(fs_write(f->fs, &root, ino, 0, sizeof(data), data), -ENOSPC);
	fs_receipt_use(NULL);

	for (unsigned i = 0; i < 20; i++)
		make(f->fs, TOP, numbered(i).text, 0644);
	take_over(f, memory, &receipt);
	assert_false(receipt.applied);
	close(memory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(counts_survive_the_growth_and_shrinking_of_their_tables),
		FS_TEST(an_applied_request_gives_its_first_result),
		FS_TEST(a_batch_that_missed_the_log_stays_unapplied_when_its_number_is_used),
		FS_TEST(a_request_that_found_no_room_is_not_applied),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
