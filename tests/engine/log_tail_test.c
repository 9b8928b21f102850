/* The padded and the mapped end of the log, and what happens to large values on their way there. */
#include "engine/store_fixture.h"
#include "support/random.h"
#include "support/tmpdir.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define PUTS 3000

static uint64_t still_clock(void *context)
{
	return NS_PER_S;
}

static uint64_t size_of(struct lsm_storage *storage, const char *name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	uint64_t size = 0;

	assert_ok(storage_open(storage, name, OPEN_READ, &file));
	assert_ok(file_size(file, &size));
	return size;
}

static void assert_holds(struct lsm *db, unsigned count)
{
	for (unsigned i = 0; i <= count; i++) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

		assert_int_equal(
			lsm_get(db, NULL, 0, numbered_key(i).text, NUMBERED_KEY_SIZE, &value),
			i < count);
		if (i < count)
			assert_int_equal(((const uint8_t *)value.data)[value.size - 1], i % 256);
	}
}

static void small_syncs_pad_a_segment_until_it_is_sealed(void **state)
{
	struct store_fixture *f = *state;
	struct lsm_space padded, sealed;

	f->options.environment.monotonic_ns = still_clock;
	f->options.durability = LSM_DURABILITY_SYNC;
	store_reopen(f);

	/* Values in frames keep the segment alive. */
	store_put(f->db, 0, 0, 8 * KIB);
	assert_in_range(size_of(f->storage, "000001.log"), 1, 16 * KIB);
	for (unsigned i = 1; i < 20; i++)
		store_put(f->db, i, (int)i, 10);
	assert_int_equal(size_of(f->storage, "000001.log"), 256 * KIB);
	assert_ok(lsm_space(f->db, &padded));
	assert_true(padded.used >= 256 * KIB);

	assert_ok(lsm_flush(f->db));
	assert_in_range(size_of(f->storage, "000001.log"), 1, 16 * KIB);
	assert_ok(lsm_space(f->db, &sealed));
	assert_in_range(sealed.used, 1, 32 * KIB);
	assert_holds(f->db, 20);
}

static void write_mapped_and_die(const char *path, struct lsm_options options)
{
	struct lsm *db;

	options.mapped_log = true;
	if (lsm_open(path, &options, &db, NULL) < 0)
		_exit(1);
	for (unsigned i = 0; i < PUTS; i++)
		store_put(db, i, (int)i, i % 100 == 0 ? 40 * KIB : 200);
	raise(SIGKILL);
}

static void a_mapped_log_outlives_its_process(void **state)
{
	CLEANUP(tmpdir_remove) struct tmpdir directory = tmpdir_make();
	const char *path = directory.path;
	struct lsm *db = NULL;
	struct lsm_options options;
	int status = 0;
	pid_t child;

	lsm_options_init(&options);
	options.create = options.manual = true;
	options.codec = LSM_CODEC_NONE;
	options.segment_size = 600 * KIB;
	child = fork();
	if (child == 0)
		write_mapped_and_die(path, options);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

	assert_ok(lsm_open(path, &options, &db, NULL));
	assert_holds(db, PUTS);
	assert_ok(lsm_close(db));
}

static void compression_resumes_after_frames_of_noise(void **state)
{
	static uint8_t value[MIB];
	struct store_fixture *f = *state;
	struct random random = { 1 };
	struct lsm_stats stats;

	random_fill(&random, value, sizeof(value) / 2);
	assert_ok(lsm_put(f->db, 0, "key", 3, value, sizeof(value), NULL));
	lsm_stats(f->db, &stats);
	assert_in_range(stats.value_stored_bytes, MIB / 2, MIB / 2 + 16 * KIB);
}

static void what_a_failed_sync_left_in_the_cache_is_not_dropped(void **state)
{
	static uint8_t bytes[128 * KIB];
	struct store_fixture *f = *state;
	struct memory_fault fault = { CALL_SYNC, ".log", .outcome.error = -EIO };

	f->options.drop_behind = true;
	f->options.codec = LSM_CODEC_NONE;
	store_reopen(f);
	store_put(f->db, 0, 0, 128 * KIB);
	store_put(f->db, 1, 1, 128 * KIB);
	memory_storage_set_fault(f->storage, &fault);
	assert_int_equal(lsm_sync(f->db), -EIO);

	store_gather(f->db, 1, bytes, sizeof(bytes));
	assert_holds(f->db, 2);
	assert_int_equal(lsm_close(TAKE(f->db)), -EIO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		store_test(small_syncs_pad_a_segment_until_it_is_sealed),
		cmocka_unit_test(a_mapped_log_outlives_its_process),
		store_test(compression_resumes_after_frames_of_noise),
		store_test(what_a_failed_sync_left_in_the_cache_is_not_dropped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
