/* Branches that are large enough for a second thread to write their batches. */
#include "snapshot_fixture.h"

#include "format/keys.h"
#include "fs_branch.h"

#include <pthread.h>

#define SMALL_FILES 1200
#define SMALL_FILE_SIZE 2000

/* In /top. The last has a second name, for which the copy has to be read back. */
static uint64_t make_small_files(struct fs *fs)
{
	uint64_t top = make(fs, FS_ROOT_INO, "top", S_IFDIR), file = 0;

	for (unsigned i = 0; i < SMALL_FILES; i++)
		file = make_noise(fs, top, numbered(i).text, i, SMALL_FILE_SIZE);
	assert_ok(fs_link(fs, file, top, "again", NULL));
	fs_forget(fs, file, 1);
	assert_ok(lsm_compact(fs_store(fs)));
	return top;
}

static void assert_small_files(struct fs *fs, uint64_t top)
{
	for (unsigned i = 0; i < SMALL_FILES; i++)
		assert_noise(fs, find(fs, top, numbered(i).text), i, SMALL_FILE_SIZE);
	assert_int_equal(stat_of(fs, find(fs, top, "again")).st_nlink, 2);
}

/* Strikes at one of the writes that the copy's thread makes. */
struct ambush {
	struct lsm_storage *storage;
	uint64_t at, writes;
	int error;                 /* of that write, and of all that the thread tries after it */
	struct lsm_storage *image; /* what the death of the process would leave there */
};

static void strike(void *context, const struct memory_call *call, struct memory_outcome *outcome)
{
	struct ambush *ambush = context;
	char thread[16];

	pthread_getname_np(pthread_self(), thread, sizeof(thread));
	if (call->kind != CALL_WRITE || strcmp(thread, "lsmfs-copy") != 0 ||
	    ++ambush->writes < ambush->at)
		return;

	if (!ambush->image)
		ambush->image = memory_image(ambush->storage, CRASH_PROCESS, 1);
	outcome->error = ambush->error;
}

/* Branches /top on an image of `origin`, and leaves the fixture closed. */
static int branch_into_ambush(struct fixture *f, struct lsm_storage *origin, struct ambush *ambush)
{
	int r;

	f->options.lsm.storage = ambush->storage = memory_image(origin, CRASH_KEEP_ALL, 1);
	f->options.lsm.manual = false;
	memory_storage_set_hook(ambush->storage, strike, ambush);
	fixture_open(f);
	r = fs_branch_create(f->fs, &(struct fs_clone){ find(f->fs, FS_ROOT_INO, "top"),
							FS_ROOT_INO, .name = "copy" });
	assert_int_equal(find(f->fs, FS_ROOT_INO, "copy") != 0, r == 0);
	fs_close(TAKE(f->fs));
	f->options.lsm.manual = true;
	return r;
}

/* It makes `storage` the fixture's. */
static void assert_no_trace(struct fixture *f, struct lsm_storage *storage, uint64_t keys)
{
	assert_checks_clean(storage);
	f->options.lsm.storage = storage;
	fixture_open(f);
	assert_int_equal(count_keys(f->fs, TREE_META), keys);
	assert_int_equal(count_keys(f->fs, TREE_DATA), SMALL_FILES);
	fixture_close(f);
}

static void leaves_nothing_after_a_failure_or_a_crash_of_the_writing_thread(void **state)
{
	struct fixture *f = *state;
	struct lsm_storage *origin = f->options.lsm.storage;
	struct ambush ambush;
	uint64_t keys, at = 0;
	int r;

	make_small_files(f->fs);
	keys = count_keys(f->fs, TREE_META);
	fixture_close(f);
	for (;;) {
		at++;
		ambush = (struct ambush){ .at = at, .error = at % 2 ? -ENOSPC : -EIO };
		r = branch_into_ambush(f, origin, &ambush);
		if (!ambush.image)
			break;

		assert_int_equal(r, ambush.error);
		assert_no_trace(f, ambush.image, keys);
		assert_no_trace(f, ambush.storage, keys);
		storage_free(ambush.image);
		storage_free(ambush.storage);
	}
	storage_free(origin);
	assert_ok(r);
	assert_true(at > 2);
	assert_checks_clean(ambush.storage);
	fixture_open(f);
	assert_small_files(f->fs, find(f->fs, FS_ROOT_INO, "copy"));
}

static int interrupt_halfway(void *context, uint64_t done, uint64_t total)
{
	return done > SMALL_FILES / 2 ? -EINTR : 0;
}

static void leaves_nothing_when_interrupted_with_batches_queued(void **state)
{
	struct fixture *f = *state;
	struct fs_clone request = { make_small_files(f->fs), FS_ROOT_INO, "copy",
				    .progress = interrupt_halfway };
	uint64_t keys = count_keys(f->fs, TREE_META);

	fixture_close(f);
	f->options.lsm.manual = false;
	fixture_open(f);
	assert_int_equal(fs_branch_create(f->fs, &request), -EINTR);
	fixture_close(f);

	f->options.lsm.manual = true;
	assert_no_trace(f, f->options.lsm.storage, keys);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FS_TEST(leaves_nothing_after_a_failure_or_a_crash_of_the_writing_thread),
		FS_TEST(leaves_nothing_when_interrupted_with_batches_queued),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
