/*
 * Ways in which similar stores have lost data, played out step by step. Every
 * request and every recovery is also held against the model.
 */
#include "fs/sim/sim.h"
#include "log/record.h"
#include "support/alloc_faults.h"
#include "support/memory_fixture.h"

#define WRITE_SIZE (12 * KIB) /* with its keys, more than half a segment */
#define CRASHES 40

struct fixture {
	struct sim_plan plan;
	struct sim_fault fault;
	struct sim_outcome outcome;
	struct sim *sim;
	struct file_name paused_at; /* the file, once a call has been paused */
	enum memory_call_kind pause_kind;
	const char *pause_file;
};

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));

	assert_non_null(f);
	f->plan = (struct sim_plan){
		.setting = &sim_settings[0],
		.workload = { .inodes = 8, .write_max = 16 * KIB },
		.fault = &f->fault,
	};
	f->sim = sim_new(&f->plan, 1, &f->outcome);
	sim_open(f->sim);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	sim_free(f->sim);
	assert_string_equal(f->outcome.failure.message, "");
	free(f);
	return 0;
}

static void fail_next(struct fixture *f, unsigned calls, const char *file, int error,
		      enum memory_landing landing)
{
	f->fault = (struct sim_fault){ "", calls, { error, landing, false }, file };
	sim_arm(f->sim);
}

static const struct model_node *file_named(const struct sim *sim, unsigned name)
{
	assert_string_equal(sim->outcome->failure.message, "");
	return model_find(sim->model, model_find(sim->model, FS_ROOT_INO)->entries[name]);
}

static uint64_t make_file(struct sim *sim, unsigned name)
{
	struct request request = { .kind = REQUEST_MKNOD, .ino = FS_ROOT_INO, .name = name };

	assert_ok(sim_request(sim, request));
	return node_ino(file_named(sim, name));
}

static int64_t write_at(struct sim *sim, uint64_t ino, uint64_t offset, size_t size)
{
	struct request request = {
		.kind = REQUEST_WRITE, .ino = ino, .offset = offset, .size = size
	};
	int64_t r;

	/* Bytes that do not compress, so that the log is as long as the writes. */
	request.data = workload_noise(&sim->random, size);
	r = sim_request(sim, request);
	return MIN(r, 0);
}

static int64_t fsync_all(struct sim *sim)
{
	return sim_request(sim, (struct request){ .kind = REQUEST_FSYNC });
}

static void crash_often(struct sim *sim)
{
	sim_crash(sim, CRASH_DROP_ALL);
	sim_crash(sim, CRASH_KEEP_ALL);
	for (int i = 0; i < CRASHES; i++)
		sim_crash(sim, CRASH_RANDOM);
}

static int note_last_segment(void *context, const char *name)
{
	struct file_name *last = context;

	if (strstr(name, ".log") && strcmp(name, last->text) > 0)
		memcpy(last->text, name, strlen(name) + 1);
	return 0;
}

static struct file_name last_segment(const struct sim *sim)
{
	struct file_name last = { "" };

	assert_ok(storage_list(sim->storage, note_last_segment, &last));
	return last;
}

static void cut(struct sim *sim, const char *name, int64_t size)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	assert_ok(memory_storage_get(sim->storage, name, &bytes));
	assert_in_range(size, 0, bytes.size);
	assert_ok(memory_storage_put(sim->storage, name, slice_of(bytes.data, (size_t)size)));
}

static void recover(struct sim *sim)
{
	sim_expect_clean(sim);
	sim_open(sim);
	assert_string_equal(sim->outcome->failure.message, "");
}

/* ---- Failed writes and syncs ---- */

static void a_half_written_record_does_not_hide_later_ones(void **state)
{
	struct fixture *f = *state;
	uint64_t ino = make_file(f->sim, 0);

	f->plan.fault_persists = true;
	fail_next(f, CALL_WRITE, ".log", -ENOSPC, LANDS_HALF);
	assert_int_equal(write_at(f->sim, ino, 0, 3000), -ENOSPC);
	sim_lift(f->sim);

	make_file(f->sim, 1);
	assert_ok(fsync_all(f->sim));
	crash_often(f->sim);
}

static void after_a_write_error_in_the_log_no_fsync_succeeds(void **state)
{
	struct fixture *f = *state;
	uint64_t ino = make_file(f->sim, 0);
	struct fs_attr attr;

	fail_next(f, CALL_WRITE, ".log", -EIO, LANDS_HALF);
	assert_int_equal(write_at(f->sim, ino, 0, 3000), -EIO);
	assert_int_equal(fs_mknod(f->sim->fs, &model_caller, FS_ROOT_INO, "b", 0, 0, &attr), -EIO);
	assert_int_equal(fs_sync(f->sim->fs), -EIO);
	crash_often(f->sim);
}

static uint64_t fail_a_log_sync(struct fixture *f)
{
	uint64_t ino = make_file(f->sim, 0);

	assert_ok(write_at(f->sim, ino, 0, 1000));
	assert_ok(fsync_all(f->sim));
	assert_ok(write_at(f->sim, ino, 500, 5000));
	fail_next(f, CALL_SYNC, ".log", -EIO, LANDS_HALF);
	assert_int_equal(fsync_all(f->sim), -EIO);
	return ino;
}

static void a_failed_sync_sticks(void **state)
{
	struct fixture *f = *state;
	uint64_t ino = fail_a_log_sync(f);

	assert_int_equal(fs_write(f->sim->fs, &model_caller, ino, 0, 1, "x"), -EIO);
	assert_int_equal(fs_sync(f->sim->fs), -EIO);
	sim_expect_model(f->sim);
	crash_often(f->sim);
}

static void reopen_work_and_crash(struct sim *sim)
{
	sim_close(sim);
	sim_open(sim);
	make_file(sim, 1);
	assert_ok(fsync_all(sim));
	crash_often(sim);
	sim_upkeep(sim, lsm_compact);
	crash_often(sim);
}

static void a_reopen_does_not_build_on_log_bytes_that_a_failed_sync_dropped(void **state)
{
	struct fixture *f = *state;

	fail_a_log_sync(f);
	reopen_work_and_crash(f->sim);
}

/* Leaves a compaction whose edit is in both copies of the manifest, and nothing after it. */
static void fail_a_manifest_sync(struct fixture *f, enum memory_landing landing)
{
	uint64_t ino = make_file(f->sim, 0);

	for (int i = 0; i < 2; i++) {
		assert_ok(write_at(f->sim, ino, 0, WRITE_SIZE));
		sim_upkeep(f->sim, lsm_flush);
	}
	sim_pass_second(f->sim);
	fail_next(f, CALL_SYNC, "MANIFEST", -EIO, landing);
	sim_upkeep(f->sim, lsm_compact);
	assert_int_equal(lsm_failure(fs_store(f->sim->fs)), -EIO);
}

static void a_reopen_does_not_build_on_an_edit_that_a_failed_sync_dropped(void **state)
{
	struct fixture *f = *state;

	fail_a_manifest_sync(f, LANDS_NOTHING);
	reopen_work_and_crash(f->sim);
}

static void an_edit_whose_sync_failed_may_count_or_not(void **state)
{
	struct fixture *f = *state;

	fail_a_manifest_sync(f, LANDS_NOTHING);
	sim_close(f->sim);
	crash_often(f->sim);
}

/* ---- Torn tails and rot ---- */

static void a_rename_never_outlives_the_data_in_an_older_segment(void **state)
{
	struct sim *sim = ((struct fixture *)*state)->sim;
	struct request rename = { .kind = REQUEST_RENAME, .ino = FS_ROOT_INO, .name = 1 };
	uint64_t old = make_file(sim, 0), fresh = make_file(sim, 1);
	struct file_name older;
	int64_t synced;

	assert_ok(write_at(sim, old, 0, 100));
	assert_ok(fsync_all(sim));
	older = last_segment(sim);
	synced = memory_size_of(sim->storage, older.text);

	assert_ok(write_at(sim, fresh, 0, WRITE_SIZE));
	assert_ok(write_at(sim, fresh, WRITE_SIZE, WRITE_SIZE));
	rename.other_ino = FS_ROOT_INO;
	assert_ok(sim_request(sim, rename));
	assert_string_not_equal(last_segment(sim).text, older.text);

	for (int64_t size = memory_size_of(sim->storage, older.text); size >= synced; size -= 499) {
		CLEANUP(sim_freep) struct sim *crashed = sim_fork(sim, CRASH_KEEP_ALL, 0);
		bool whole = size == memory_size_of(sim->storage, older.text);

		cut(crashed, older.text, size);
		recover(crashed);
		assert_int_equal(node_size(file_named(crashed, 0)), whole ? 2 * WRITE_SIZE : 100);
	}
}

static void a_log_cut_in_its_last_record_opens_at_the_one_before(void **state)
{
	struct sim *sim = ((struct fixture *)*state)->sim;
	uint64_t ino = make_file(sim, 0);
	struct file_name name = last_segment(sim);
	int64_t size;

	assert_ok(write_at(sim, ino, 0, 10));
	size = memory_size_of(sim->storage, name.text);
	assert_ok(write_at(sim, ino, 0, 300));

	for (; size < memory_size_of(sim->storage, name.text); size++) {
		CLEANUP(sim_freep) struct sim *crashed = sim_fork(sim, CRASH_KEEP_ALL, 0);

		cut(crashed, name.text, size);
		recover(crashed);
		assert_int_equal(node_size(file_named(crashed, 0)), 10);
	}
}

static void a_manifest_cut_in_its_last_edit_opens_at_the_one_before(void **state)
{
	struct fixture *f = *state;
	CLEANUP(storage_freep) struct lsm_storage *synced = NULL;
	int64_t size, end;

	fail_a_manifest_sync(f, LANDS_ALL);
	synced = memory_image(f->sim->storage, CRASH_DROP_ALL, 0);
	size = memory_size_of(synced, "MANIFEST.copy");
	end = memory_size_of(f->sim->storage, "MANIFEST.copy");
	assert_true(size < end);

	for (; size < end; size++) {
		CLEANUP(sim_freep) struct sim *crashed = sim_fork(f->sim, CRASH_KEEP_ALL, 0);

		cut(crashed, "MANIFEST", size);
		cut(crashed, "MANIFEST.copy", size);
		recover(crashed);
	}
}

static void expect_refusal(struct sim *crashed, const char *file)
{
	struct fs_options options = sim_options_of(crashed);
	uint64_t digest = memory_storage_digest(crashed->storage);
	struct lsm_error error;

	assert_int_equal(fs_open("rotten", &options, &crashed->fs, &error), -EUCLEAN);
	assert_non_null(strstr(error.message, file));
	assert_int_equal(memory_storage_digest(crashed->storage), digest);
}

static void rot_in_a_synced_log_record_is_reported(void **state)
{
	struct sim *sim = ((struct fixture *)*state)->sim;
	uint64_t ino = make_file(sim, 0);
	struct file_name name = last_segment(sim);
	int64_t offset = memory_size_of(sim->storage, name.text), end;

	assert_ok(write_at(sim, ino, 0, 10));
	end = memory_size_of(sim->storage, name.text);
	assert_ok(fsync_all(sim));
	sim_pass_second(sim);

	for (; offset < end; offset++) {
		CLEANUP(sim_freep) struct sim *crashed = sim_fork(sim, CRASH_DROP_ALL, 0);

		assert_ok(memory_storage_flip(crashed->storage, name.text, (uint64_t)offset, 4));
		expect_refusal(crashed, name.text);
	}
}

static void rot_in_a_synced_edit_is_reported(void **state)
{
	struct sim *sim = ((struct fixture *)*state)->sim;
	int64_t offset = memory_size_of(sim->storage, "MANIFEST");

	sim_upkeep(sim, lsm_flush);
	sim_pass_second(sim);
	assert_true(offset < memory_size_of(sim->storage, "MANIFEST") - SYNC_MARKER_SIZE);

	for (; offset < memory_size_of(sim->storage, "MANIFEST") - SYNC_MARKER_SIZE; offset++) {
		CLEANUP(sim_freep) struct sim *crashed = sim_fork(sim, CRASH_DROP_ALL, 0);

		assert_ok(memory_storage_flip(crashed->storage, "MANIFEST", (uint64_t)offset, 4));
		assert_ok(memory_storage_flip(crashed->storage, "MANIFEST.copy", (uint64_t)offset,
					      4));
		expect_refusal(crashed, "MANIFEST");
	}
}

/* ---- Cleaning up under work that is paused ---- */

static void overwrite_file(struct sim *sim)
{
	for (uint64_t i = 0; i < 4; i++)
		assert_ok(write_at(sim, node_ino(file_named(sim, 0)), i * WRITE_SIZE, WRITE_SIZE));
	sim_upkeep(sim, lsm_flush);
}

/* The engine holds no lock around these calls, so the pause needs no second thread. */
static void clean_up_in_pause(void *context, const struct memory_call *call,
			      struct memory_outcome *outcome)
{
	struct fixture *f = context;

	if (call->kind != f->pause_kind || !strstr(call->name, f->pause_file) ||
	    f->paused_at.text[0])
		return;

	memcpy(f->paused_at.text, call->name, strlen(call->name) + 1);
	overwrite_file(f->sim);
	if (call->kind == CALL_READ)
		sim_upkeep(f->sim, lsm_compact);
	for (int i = 0; i < 20; i++)
		sim_pass_second(f->sim);
	assert_true(memory_size_of(f->sim->storage, f->paused_at.text) >= 0);
}

static void pause_at(struct fixture *f, enum memory_call_kind kind, const char *file)
{
	f->pause_kind = kind;
	f->pause_file = file;
	memory_storage_set_hook(f->sim->storage, clean_up_in_pause, f);
}

static void a_paused_read_keeps_its_files(void **state)
{
	struct fixture *f = *state;
	uint8_t expected[4 * WRITE_SIZE], got[sizeof(expected)];
	uint64_t ino = make_file(f->sim, 0);

	overwrite_file(f->sim);
	contents_read(&file_named(f->sim, 0)->contents, 0, sizeof(expected), expected);
	pause_at(f, CALL_READ, ".log");
	assert_int_equal(fs_read(f->sim->fs, ino, 0, sizeof(got), got), sizeof(got));
	assert_memory_equal(got, expected, sizeof(got));

	assert_string_not_equal(f->paused_at.text, "");
	sim_upkeep(f->sim, lsm_settle);
	assert_int_equal(memory_size_of(f->sim->storage, f->paused_at.text), -1);
	sim_expect_model(f->sim);
}

static void a_paused_compaction_keeps_its_files(void **state)
{
	struct fixture *f = *state;

	make_file(f->sim, 0);
	for (int i = 0; i < 5; i++)
		overwrite_file(f->sim);

	pause_at(f, CALL_SYNC, ".sst");
	assert_int_equal(lsm_step(fs_store(f->sim->fs)), 1);
	for (int i = 0; i < 20 && !f->paused_at.text[0]; i++)
		assert_in_range(lsm_step(fs_store(f->sim->fs)), 0, 1);

	assert_string_not_equal(f->paused_at.text, "");
	assert_true(f->outcome.compactions > 0);
	sim_expect_model(f->sim);
	crash_often(f->sim);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_half_written_record_does_not_hide_later_ones),
		TEST(after_a_write_error_in_the_log_no_fsync_succeeds),
		TEST(a_failed_sync_sticks),
		TEST(a_reopen_does_not_build_on_log_bytes_that_a_failed_sync_dropped),
		TEST(a_reopen_does_not_build_on_an_edit_that_a_failed_sync_dropped),
		TEST(an_edit_whose_sync_failed_may_count_or_not),
		TEST(a_rename_never_outlives_the_data_in_an_older_segment),
		TEST(a_log_cut_in_its_last_record_opens_at_the_one_before),
		TEST(a_manifest_cut_in_its_last_edit_opens_at_the_one_before),
		TEST(rot_in_a_synced_log_record_is_reported),
		TEST(rot_in_a_synced_edit_is_reported),
		TEST(a_paused_read_keeps_its_files),
		TEST(a_paused_compaction_keeps_its_files),
	};

	alloc_faults_pause();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
