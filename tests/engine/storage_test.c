/* The contract of storage.h, on each storage that offers it. */
#include "support/random.h"
#include "support/storage/memory.h"
#include "support/test.h"
#include "support/tmpdir.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum backend {
	BACKEND_MEMORY,
	BACKEND_PLAIN,
	BACKEND_URING,
};

struct fixture {
	enum backend backend;
	struct tmpdir dir;
	struct lsm_storage *st;
};

static struct lsm_storage *new_storage(const struct fixture *f, const char *name)
{
	struct lsm_storage *st = NULL;

	if (f->backend == BACKEND_MEMORY)
		assert_ok(memory_storage_new(&st));
	else
		assert_ok(posix_storage_new(tmpdir_join(&f->dir, name).path, true,
					    f->backend == BACKEND_URING, &st));
	return st;
}

static int set_up(void **state)
{
	struct fixture *f = *state;

	f->dir = tmpdir_make();
	f->st = new_storage(f, "store");
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	storage_free(f->st);
	tmpdir_remove(&f->dir);
	return 0;
}

static struct file *create(struct lsm_storage *st, const char *name, const char *text)
{
	struct file *file = NULL;

	assert_ok(storage_open(st, name, OPEN_CREATE, &file));
	assert_ok(file_write(file, 0, slice_of_string(text)));
	return file;
}

static void assert_holds(struct file *file, const void *expected, size_t size)
{
	uint64_t actual_size;
	char actual[64];

	assert_ok(file_size(file, &actual_size));
	assert_int_equal(actual_size, size);
	assert_ok(file_read(file, 0, actual, size));
	assert_memory_equal(actual, expected, size);
}

static void assert_named(struct lsm_storage *st, const char *name, const char *text)
{
	CLEANUP(file_closep) struct file *file = NULL;

	assert_ok(storage_open(st, name, OPEN_READ, &file));
	assert_holds(file, text, strlen(text));
}

/* So that a batch has to wait for the disk, where the directory is on one. */
static void drop_from_cache(const struct fixture *f, const char *path)
{
	int fd = open(tmpdir_join(&f->dir, path).path, O_RDONLY);

	if (fd >= 0) {
		assert_ok(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
		close(fd);
	}
}

static void opens_as_the_mode_says(void **state)
{
	struct fixture *f = *state;
	struct file *file = NULL;

	assert_int_equal(storage_open(f->st, "a", OPEN_READ, &file), -ENOENT);
	assert_int_equal(storage_open(f->st, "a", OPEN_WRITE, &file), -ENOENT);
	file_close(create(f->st, "a", "first"));
	assert_int_equal(storage_open(f->st, "a", OPEN_CREATE, &file), -EEXIST);

	assert_ok(storage_open(f->st, "a", OPEN_READ, &file));
	assert_int_equal(file_write(file, 0, slice_of_string("x")), -EBADF);
	file_close(file);

	assert_ok(storage_open(f->st, "a", OPEN_WRITE, &file));
	assert_ok(file_write(file, 0, slice_of_string("wo")));
	file_write_back(file, 0, 5);
	assert_ok(file_sync(file));
	file_drop_cache(file, 1);
	file_close(file);
	assert_named(f->st, "a", "worst");
}

static void reading_past_the_end_is_damage(void **state)
{
	struct fixture *f = *state;
	CLEANUP(file_closep) struct file *file = create(f->st, "a", "12345");
	char bytes[8];

	assert_ok(file_read(file, 5, bytes, 0));
	assert_int_equal(file_read(file, 0, bytes, 6), -EUCLEAN);
	assert_int_equal(file_read(file, 5, bytes, 1), -EUCLEAN);
	assert_int_equal(file_read(file, UINT64_MAX, bytes, 2), -EUCLEAN);
}

static void resizing_adds_only_zeros(void **state)
{
	struct fixture *f = *state;
	CLEANUP(file_closep) struct file *file = create(f->st, "a", "12345");

	assert_ok(file_allocate(file, 0));
	assert_ok(file_allocate(file, 3));
	assert_holds(file, "12345", 5);
	assert_ok(file_truncate(file, 2));
	assert_ok(file_allocate(file, 4));
	assert_holds(file, "12\0\0", 4);
	assert_ok(file_write(file, 5, slice_of_string("6")));
	assert_holds(file, "12\0\0\0006", 6);
}

static size_t scatter(struct random *random, uint8_t *bytes, size_t size, struct iovec *vectors)
{
	size_t count = 0;

	for (size_t at = 0; at < size; at += vectors[count++].iov_len) {
		size_t part = random_below(random, 20);

		vectors[count] = (struct iovec){ bytes + at, MIN(part, size - at) };
	}
	return count;
}

static void takes_any_number_of_vectors(void **state)
{
	static uint8_t written[40000], read[sizeof(written)];
	static struct iovec vectors[sizeof(written)];
	struct fixture *f = *state;
	CLEANUP(file_closep) struct file *file = create(f->st, "a", "");
	struct random random = { 1 };
	struct read_request requests[2];
	size_t count;

	random_fill(&random, written, sizeof(written));
	count = scatter(&random, written, sizeof(written), vectors);
	assert_true(count > 2 * IOV_MAX);
	assert_ok(file_writev(file, 7, vectors, count));
	assert_ok(file_sync(file));

	count = scatter(&random, read, sizeof(read), vectors);
	memset(read, 0, sizeof(read));
	assert_ok(file_readv(file, 7, vectors, count));
	assert_memory_equal(read, written, sizeof(read));

	memset(read, 0, sizeof(read));
	drop_from_cache(f, "store/a");
	requests[0] = (struct read_request){ file, 7, vectors, count, .result = 1 };
	requests[1] = (struct read_request){ file, 0, NULL, 0, .result = 1 };
	storage_read_batch(f->st, requests, 2);
	assert_ok(requests[0].result);
	assert_ok(requests[1].result);
	assert_memory_equal(read, written, sizeof(read));
}

static void a_batch_answers_each_request(void **state)
{
	enum {
		COUNT = 150,
		PIECE = 5000
	};
	static uint8_t written[1 << 20], read[COUNT][PIECE];
	struct fixture *f = *state;
	CLEANUP(file_closep) struct file *file = create(f->st, "a", "");
	static uint8_t bounce[PIECE + BOUNCE_SLACK + 1];
	struct read_request requests[COUNT];
	struct iovec vectors[COUNT];
	struct random random = { 2 };

	random_fill(&random, written, sizeof(written));
	assert_ok(file_write(file, 0, slice_of(written, sizeof(written))));
	assert_ok(file_sync(file));

	for (int round = 0; round < 4; round++) {
		size_t count = round == 3 ? 1 : COUNT;

		for (size_t i = 0; i < count; i++) {
			uint64_t offset = random_below(&random, sizeof(written) - PIECE);

			if (i % 10 == 9)
				offset = sizeof(written) - i;
			vectors[i] = (struct iovec){ read[i], PIECE };
			requests[i] =
				(struct read_request){ file, offset, &vectors[i], 1, .result = 1 };
			requests[i].bounce = random_below(&random, 3) == 0 ? bounce + 1 : NULL;
		}
		memset(read, 0, sizeof(read));
		if (round != 1)
			drop_from_cache(f, "store/a");
		storage_read_batch(f->st, requests, count);

		for (size_t i = 0; i < count; i++) {
			assert_int_equal(requests[i].result, i % 10 == 9 ? -EUCLEAN : 0);
			if (requests[i].result == 0)
				assert_memory_equal(read[i], written + requests[i].offset, PIECE);
		}
	}
}

static void an_open_file_outlives_its_name(void **state)
{
	struct fixture *f = *state;
	CLEANUP(file_closep) struct file *a = create(f->st, "a", "new");
	CLEANUP(file_closep) struct file *b = create(f->st, "b", "old");

	assert_ok(storage_rename(f->st, "a", "b"));
	assert_int_equal(storage_rename(f->st, "a", "b"), -ENOENT);
	assert_named(f->st, "b", "new");
	assert_ok(storage_remove(f->st, "b"));
	assert_int_equal(storage_remove(f->st, "b"), -ENOENT);
	assert_ok(storage_sync(f->st));
	assert_holds(a, "new", 3);
	assert_holds(b, "old", 3);
}

static void a_link_is_the_same_file(void **state)
{
	struct fixture *f = *state;
	CLEANUP(storage_freep) struct lsm_storage *other = new_storage(f, "other");
	CLEANUP(storage_freep) struct lsm_storage *foreign = NULL;
	CLEANUP(file_closep) struct file *file = create(f->st, "a", "one");

	assert_ok(storage_link(f->st, "a", other));
	assert_int_equal(storage_link(f->st, "a", other), -EEXIST);
	assert_int_equal(storage_link(f->st, "b", other), -ENOENT);

	if (f->backend == BACKEND_MEMORY)
		assert_ok(posix_storage_new(f->dir.path, false, false, &foreign));
	else
		assert_ok(memory_storage_new(&foreign));
	assert_int_equal(storage_link(f->st, "a", foreign), -EXDEV);

	assert_ok(storage_remove(f->st, "a"));
	assert_ok(file_write(file, 0, slice_of_string("two")));
	assert_named(other, "a", "two");
}

static int add_up(void *context, const char *name)
{
	*(int *)context += name[0];
	return 1;
}

static int refuse(void *context, const char *name)
{
	++*(int *)context;
	return -ECANCELED;
}

static void lists_each_name_once(void **state)
{
	struct fixture *f = *state;
	int calls = 0, sum = 0;

	file_close(create(f->st, "a", ""));
	file_close(create(f->st, "z", ""));
	assert_int_equal(storage_list(f->st, refuse, &calls), -ECANCELED);
	assert_int_equal(calls, 1);
	assert_ok(storage_list(f->st, add_up, &sum));
	assert_int_equal(sum, 'a' + 'z');
}

static void a_writer_excludes_every_other_holder(void **state)
{
	struct fixture *f = *state;
	CLEANUP(storage_freep) struct lsm_storage *second = new_storage(f, "store");
	struct lsm_storage *rival = f->backend == BACKEND_MEMORY ? f->st : second;

	assert_ok(storage_lock(f->st, true));
	assert_int_equal(storage_lock(rival, false), -EBUSY);
	assert_int_equal(storage_lock(rival, true), -EBUSY);
	storage_unlock(f->st);

	assert_ok(storage_lock(f->st, false));
	assert_int_equal(storage_lock(rival, true), -EBUSY);
	assert_ok(storage_lock(rival, false));
}

static void reports_the_hosts_space(void **state)
{
	struct fixture *f = *state;
	struct host_space host;

	assert_ok(storage_space(f->st, &host));
	assert_in_range(host.available, 1, host.total);
}

/* ---- Only in a directory of the host ---- */

static struct stat status_of(const struct fixture *f, const char *path)
{
	struct stat status;

	assert_ok(stat(tmpdir_join(&f->dir, path).path, &status));
	return status;
}

static void makes_private_things_and_leaves_others_alone(void **state)
{
	struct fixture *f = *state;
	struct lsm_storage *st = NULL;

	file_close(create(f->st, "a", ""));
	assert_int_equal(status_of(f, "store").st_mode & 0777, 0700);
	assert_int_equal(status_of(f, "store/a").st_mode & 0777, 0600);

	assert_ok(chmod(tmpdir_join(&f->dir, "store").path, 0755));
	storage_free(new_storage(f, "store"));
	assert_int_equal(status_of(f, "store").st_mode & 0777, 0755);

	assert_int_equal(posix_storage_new(tmpdir_join(&f->dir, "no").path, false, true, &st),
			 -ENOENT);
	assert_int_equal(posix_storage_new(tmpdir_join(&f->dir, "store/a").path, true, true, &st),
			 -ENOTDIR);
}

static void root_gives_files_to_the_directorys_owner(void **state)
{
	struct fixture *f = *state;
	struct lsm_storage *st;

	if (geteuid() != 0 || chown(tmpdir_join(&f->dir, "store").path, 1234, 5678) < 0)
		skip();

	st = new_storage(f, "store");
	file_close(create(st, "a", ""));
	storage_free(st);
	assert_int_equal(status_of(f, "store/a").st_uid, 1234);
	assert_int_equal(status_of(f, "store/a").st_gid, 5678);
}

static void opens_only_regular_files(void **state)
{
	struct fixture *f = *state;
	struct file *file = NULL;

	file_close(create(f->st, "a", ""));
	assert_ok(mkfifo(tmpdir_join(&f->dir, "store/fifo").path, 0600));
	assert_ok(mkdir(tmpdir_join(&f->dir, "store/folder").path, 0700));
	assert_ok(symlink("a", tmpdir_join(&f->dir, "store/link").path));

	assert_int_equal(storage_open(f->st, "fifo", OPEN_READ, &file), -EUCLEAN);
	assert_int_equal(storage_open(f->st, "fifo", OPEN_WRITE, &file), -EUCLEAN);
	assert_int_equal(storage_open(f->st, "folder", OPEN_READ, &file), -EUCLEAN);
	assert_int_equal(storage_open(f->st, "link", OPEN_READ, &file), -ELOOP);
}

static void allocating_fills_holes(void **state)
{
	struct fixture *f = *state;
	CLEANUP(file_closep) struct file *file = create(f->st, "a", "");
	int fd = open(tmpdir_join(&f->dir, "store/a").path, O_RDWR);
	bool supported = fallocate(fd, 0, 0, 1) == 0;

	close(fd);
	assert_ok(file_truncate(file, MIB));
	assert_ok(file_allocate(file, MIB));
	assert_true(!supported || status_of(f, "store/a").st_blocks >= (blkcnt_t)(MIB / 512));
}

static void a_batch_does_without_a_ring_that_it_cannot_have(void **state)
{
	struct fixture *f = *state;
	CLEANUP(file_closep) struct file *file = create(f->st, "a", "xy");
	char byte = 0, beyond[2];
	/* The first read falls short, which sends both towards a ring. */
	struct read_request requests[] = {
		{ file, 1, &(struct iovec){ beyond, 2 }, 1, .result = 1 },
		{ file, 1, &(struct iovec){ &byte, 1 }, 1, .result = 1 },
	};
	struct rlimit limit;

	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }));
	storage_read_batch(f->st, requests, ARRAY_SIZE(requests));
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));

	assert_int_equal(requests[0].result, -EUCLEAN);
	assert_ok(requests[1].result);
	assert_int_equal(byte, 'y');
}

#define TEST(name) cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, &f)

int main(void)
{
	static struct fixture f;
	const struct CMUnitTest contract[] = {
		TEST(opens_as_the_mode_says),
		TEST(reading_past_the_end_is_damage),
		TEST(resizing_adds_only_zeros),
		TEST(takes_any_number_of_vectors),
		TEST(a_batch_answers_each_request),
		TEST(an_open_file_outlives_its_name),
		TEST(a_link_is_the_same_file),
		TEST(lists_each_name_once),
		TEST(a_writer_excludes_every_other_holder),
		TEST(reports_the_hosts_space),
	};
	const struct CMUnitTest host[] = {
		TEST(makes_private_things_and_leaves_others_alone),
		TEST(root_gives_files_to_the_directorys_owner),
		TEST(opens_only_regular_files),
		TEST(allocating_fills_holes),
		TEST(a_batch_does_without_a_ring_that_it_cannot_have),
	};
	int failures = cmocka_run_group_tests_name("memory", contract, NULL, NULL);

	f.backend = BACKEND_PLAIN;
	failures += cmocka_run_group_tests_name("plain", contract, NULL, NULL);
	f.backend = BACKEND_URING;
	failures += cmocka_run_group_tests_name("io_uring", contract, NULL, NULL);
	return failures + cmocka_run_group_tests(host, NULL, NULL);
}
