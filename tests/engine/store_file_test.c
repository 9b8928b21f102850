/* Store files, and the writer that makes them. */
#include "format/unseal.h"
#include "format/writer.h"
#include "support/alloc_faults.h"
#include "support/memory_fixture.h"
#include "support/random.h"

#include <pthread.h>
#include <time.h>

#define OPEN_MAX 3
#define FILE_COUNT 8

struct fixture {
	struct lsm_storage *st;
	struct space *space;
	struct file_set *set;
	struct store_file *files[FILE_COUNT]; /* tables of one byte: their number */
};

static int set_up(void **state)
{
	static struct fixture f;

	f.st = memory_new();
	memory_storage_set_guard(f.st, alloc_faults_pause, alloc_faults_resume);
	assert_ok(space_new(f.st, 0, &f.space));
	assert_ok(file_set_new(f.st, f.space, OPEN_MAX, &f.set));
	for (size_t i = 0; i < FILE_COUNT; i++) {
		struct file_identity identity = { .kind = FILE_TABLE, .number = i };
		uint8_t byte = (uint8_t)i;

		assert_ok(memory_storage_put(f.st, file_name_of(FILE_TABLE, i).text,
					     slice_of(&byte, 1)));
		assert_ok(store_file_new(f.set, &identity, 1, &f.files[i]));
	}
	space_add(f.space, FILE_COUNT);
	*state = &f;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	for (size_t i = 0; i < FILE_COUNT; i++)
		store_file_unrefp(&f->files[i]);
	file_set_free(f->set);
	space_free(f->space);
	storage_free(f->st);
	return 0;
}

static bool reads_right(struct fixture *f, size_t i)
{
	uint8_t byte;

	return store_file_read(f->files[i], 0, &byte, 1) == 0 && byte == i;
}

static uint64_t counted(struct fixture *f)
{
	struct lsm_space report;

	assert_ok(space_report(f->space, &report));
	return report.used;
}

/* A bit for each number. */
static unsigned lingering(struct fixture *f, enum file_kind kind)
{
	CLEANUP(freep) uint64_t *numbers = NULL;
	unsigned mask = 0;
	size_t count;

	assert_ok(file_set_lingering(f->set, kind, &numbers, &count));
	for (size_t i = 0; i < count; i++)
		mask |= 1U << numbers[i];
	return mask;
}

static void discard(struct fixture *f, size_t i)
{
	store_file_retire(f->files[i]);
	store_file_unref(TAKE(f->files[i]));
}

static void a_busy_file_stays_open_through_a_scan(void **state)
{
	struct fixture *f = *state;

	for (size_t i = 1; i < FILE_COUNT; i++) {
		assert_true(reads_right(f, 0));
		assert_true(reads_right(f, i));
	}
	assert_int_equal(memory_storage_calls(f->st, CALL_OPEN), FILE_COUNT);
	assert_int_not_equal(store_file_cache_id(f->files[0]), store_file_cache_id(f->files[1]));
}

static void only_pins_exceed_the_bound(void **state)
{
	struct fixture *f = *state;
	struct file *handle;

	/* Without their names, files take space just as long as they are open. */
	for (size_t i = 0; i < FILE_COUNT; i++) {
		assert_ok(store_file_pin(f->files[i], &handle));
		assert_ok(storage_remove(f->st, file_name_of(FILE_TABLE, i).text));
	}
	assert_int_equal(memory_storage_used(f->st), FILE_COUNT);
	for (size_t i = 0; i < FILE_COUNT; i++)
		store_file_unpin(f->files[i]);
	assert_int_equal(memory_storage_used(f->st), OPEN_MAX);
	assert_int_equal(store_file_pin(f->files[0], &handle), -ESTALE);
}

static void gives_up_descriptors_when_the_process_has_none(void **state)
{
	struct fixture *f = *state;

	assert_true(reads_right(f, 0));
	memory_fail_next(f->st, CALL_OPEN, -EMFILE, LANDS_NOTHING);
	assert_true(reads_right(f, 1));
}

static void the_last_reference_removes_a_retired_file(void **state)
{
	struct fixture *f = *state;
	struct store_file *reader = store_file_ref(f->files[2]);

	assert_true(reads_right(f, 2));
	store_file_unref(TAKE(f->files[1]));
	discard(f, 2);
	assert_ok(file_set_sync(f->set));
	assert_int_equal(memory_storage_used(f->st), FILE_COUNT);
	assert_int_equal(lingering(f, FILE_TABLE), 1 << 2);
	assert_int_equal(lingering(f, FILE_PACK), 0);

	store_file_unref(reader);
	assert_int_equal(memory_storage_used(f->st), FILE_COUNT - 1);
	assert_int_equal(counted(f), FILE_COUNT - 1);

	memory_fail_next(f->st, CALL_SYNC_DIRECTORY, -EIO, LANDS_NOTHING);
	assert_int_equal(file_set_sync(f->set), -EIO);
	assert_int_equal(lingering(f, FILE_TABLE), 1 << 2);
	assert_ok(file_set_sync(f->set));
	assert_int_equal(lingering(f, FILE_TABLE), 0);
}

static void discard_during_sync(void *context, const struct memory_call *call,
				struct memory_outcome *outcome)
{
	if (call->kind == CALL_SYNC_DIRECTORY)
		discard(context, 1);
}

static void a_removal_during_a_sync_still_lingers(void **state)
{
	struct fixture *f = *state;

	discard(f, 0);
	memory_storage_set_hook(f->st, discard_during_sync, f);
	assert_ok(file_set_sync(f->set));
	assert_int_equal(lingering(f, FILE_TABLE), 1 << 1);
}

static void a_file_that_stays_is_still_counted(void **state)
{
	struct fixture *f = *state;

	assert_true(store_file_mark_damaged(f->files[0]));
	assert_false(store_file_mark_damaged(f->files[0]));
	discard(f, 0);
	memory_fail_next(f->st, CALL_REMOVE, -EIO, LANDS_NOTHING);
	discard(f, 1);
	file_set_freeze(f->set);
	discard(f, 2);

	assert_ok(file_set_sync(f->set));
	assert_int_equal(lingering(f, FILE_TABLE), 1 << 1 | 1 << 2);
	assert_int_equal(memory_size_of(f->st, "000000.sst.damaged"), 1);
	assert_int_equal(memory_storage_used(f->st), FILE_COUNT);
	assert_int_equal(counted(f), FILE_COUNT);
}

static void a_file_that_was_set_aside_before_is_kept(void **state)
{
	struct fixture *f = *state;

	assert_ok(memory_storage_put(f->st, "000000.sst.damaged", slice_of_string("earlier")));
	assert_ok(memory_storage_put(f->st, "000001.sst.damaged", slice_of_string("the last")));
	assert_ok(storage_remove(f->st, "000001.sst"));
	for (unsigned i = 0; i < 2; i++) {
		assert_true(store_file_mark_damaged(f->files[i]));
		discard(f, i);
	}

	assert_int_equal(memory_size_of(f->st, "000000.sst.damaged"), 1);
	assert_int_equal(memory_size_of(f->st, "000000.sst.1.damaged"), strlen("earlier"));
	assert_int_equal(memory_size_of(f->st, "000001.sst.damaged"), strlen("the last"));
}

struct reader {
	struct fixture *f;
	struct random random;
	pthread_t thread;
	int wrong;
};

static void *read_randomly(void *context)
{
	struct reader *reader = context;

	for (int i = 0; i < 20000; i++)
		reader->wrong += !reads_right(reader->f, random_below(&reader->random, FILE_COUNT));
	return NULL;
}

static void threads_share_few_descriptors(void **state)
{
	struct reader readers[4];

	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		readers[i] = (struct reader){ .f = *state, .random = { i } };
		assert_ok(pthread_create(&readers[i].thread, NULL, read_randomly, &readers[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		assert_ok(pthread_join(readers[i].thread, NULL));
		assert_int_equal(readers[i].wrong, 0);
	}
}

/* ---- The writer ---- */

static const struct file_header pack = { .kind = FILE_PACK, .number = 9, .id = { { 7 } } };
static uint8_t content[2 << 20];

static int write_pack(struct fixture *f, bool *sync_failed, struct store_file **ret)
{
	CLEANUP(writer_freep) struct writer *writer = NULL;
	struct random random = { 3 };
	int r, first = 0;

	r = writer_new(f->set, &pack, NULL, &writer);
	if (r < 0)
		return r;

	for (size_t at = 0, size; at < sizeof(content); at += size) {
		size = random_below(&random, random_one_in(&random, 30) ? 600000 : 9000);
		size = MIN(size, sizeof(content) - at);
		assert_true(first < 0 || writer_offset(writer) == FILE_HEADER_SIZE + at);
		r = writer_append(writer, slice_of(content + at, size));
		assert_true(first == 0 || r == first);
		first = r;
	}
	r = writer_finish(writer, ret);
	*sync_failed = writer_sync_failed(writer);
	return r;
}

static void a_finished_file_is_whole_and_durable(void **state)
{
	struct fixture *f = *state;
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	CLEANUP(storage_freep) struct lsm_storage *image = NULL;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct file_header header;
	bool sync_failed;

	random_fill(&(struct random){ 4 }, content, sizeof(content));
	assert_ok(write_pack(f, &sync_failed, &file));
	assert_true(memory_storage_calls(f->st, CALL_WRITE) <= 9);
	assert_int_equal(write_pack(f, &sync_failed, &file), -EEXIST);
	assert_ok(file_set_sync(f->set));

	image = memory_image(f->st, CRASH_DROP_ALL, 0);
	assert_ok(memory_storage_get(image, "000009.pack", &bytes));
	assert_int_equal(bytes.size, FILE_HEADER_SIZE + sizeof(content));
	assert_int_equal(store_file_size(file), bytes.size);
	assert_int_equal(counted(f), FILE_COUNT + bytes.size);
	assert_ok(file_header_decode(buffer_slice(&bytes), &header));
	assert_int_equal(header.number, store_file_identity(file)->number);
	assert_memory_equal(bytes.data + FILE_HEADER_SIZE, content, sizeof(content));
}

static void bytes_are_sealed_to_the_file_and_their_offset(void **state)
{
	struct fixture *f = *state;
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	CLEANUP(writer_freep) struct writer *writer = NULL;
	uint8_t written[16] = "sealed", back[sizeof(written)];
	struct sealed_ref ref;

	assert_ok(writer_new(f->set, &pack, NULL, &writer));
	assert_ok(writer_append_sealed(writer, written, sizeof(written)));
	assert_ok(writer_append(writer, slice_of(written, sizeof(written))));
	assert_ok(writer_finish(writer, &file));

	ref = sealed_ref_of(file, FILE_HEADER_SIZE, sizeof(written));
	assert_int_equal(ref.place.salt, 7);
	assert_ok(unseal_read(&ref, back));
	assert_memory_equal(back, written, sizeof(written));

	/* The copy holds only as what it is a copy of, as a unit in a pack does. */
	ref.position += sizeof(written);
	assert_ok(unseal_read(&ref, back));
	ref = sealed_ref_of(file, ref.position, sizeof(written));
	assert_int_equal(unseal_read(&ref, back), -EUCLEAN);
}

static void a_failed_call_leaves_nothing_behind(void **state)
{
	struct fixture *f = *state;
	struct memory_fault fault = { .outcome = { .error = -EIO, .landing = LANDS_HALF } };
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;

	for (;; fault.after++) {
		uint64_t syncs = memory_storage_calls(f->st, CALL_SYNC);
		bool sync_failed = false;
		int r;

		memory_storage_set_fault(f->st, &fault);
		r = write_pack(f, &sync_failed, &file);
		if (memory_storage_strikes(f->st) == 0)
			break;

		assert_int_equal(r, -EIO);
		assert_int_equal(sync_failed, memory_storage_calls(f->st, CALL_SYNC) > syncs);
		assert_int_equal(memory_storage_used(f->st), FILE_COUNT);
		assert_int_equal(counted(f), FILE_COUNT);
	}
	assert_non_null(file);
	assert_true(fault.after >= 3);
}

static void a_failed_allocation_leaves_nothing_behind(void **state)
{
	struct fixture *f = *state;
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	uint64_t n;

	for (n = 0;; n++) {
		bool sync_failed;
		int r;

		alloc_faults_arm(n, true);
		r = write_pack(f, &sync_failed, &file);
		if (alloc_faults_disarm() == 0)
			break;

		assert_int_equal(r, -ENOMEM);
		assert_int_equal(memory_size_of(f->st, "000009.pack"), -1);
	}
	assert_non_null(file);
	assert_true(n > 0);
}

static void *wait_for_ages(void *limiter)
{
	rate_limiter_wait(limiter, UINT64_MAX);
	return NULL;
}

static void a_limiter_holds_writers_until_it_is_lifted(void **state)
{
	struct rate_limiter *limiter = NULL;
	struct timespec deadline;
	pthread_t sleeper;

	assert_ok(rate_limiter_new(1000, &limiter));
	rate_limiter_wait(limiter, 110);
	assert_ok(pthread_create(&sleeper, NULL, wait_for_ages, limiter));

	/* That nothing happens is no event, so give it a moment to. */
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += 50 * NS_PER_MS;
	deadline.tv_sec += deadline.tv_nsec / NS_PER_S;
	deadline.tv_nsec %= NS_PER_S;
	assert_int_equal(pthread_timedjoin_np(sleeper, NULL, &deadline), ETIMEDOUT);

	rate_limiter_lift(limiter);
	assert_ok(pthread_join(sleeper, NULL));
	wait_for_ages(limiter);
	rate_limiter_free(limiter);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_busy_file_stays_open_through_a_scan),
		TEST(only_pins_exceed_the_bound),
		TEST(gives_up_descriptors_when_the_process_has_none),
		TEST(the_last_reference_removes_a_retired_file),
		TEST(a_removal_during_a_sync_still_lingers),
		TEST(a_file_that_stays_is_still_counted),
		TEST(a_file_that_was_set_aside_before_is_kept),
		TEST(threads_share_few_descriptors),
		TEST(a_finished_file_is_whole_and_durable),
		TEST(bytes_are_sealed_to_the_file_and_their_offset),
		TEST(a_failed_call_leaves_nothing_behind),
		TEST(a_failed_allocation_leaves_nothing_behind),
		cmocka_unit_test(a_limiter_holds_writers_until_it_is_lifted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
