/* The request pool, with a socket in slot of the kernel. */
#include "session/session_private.h"
#include "session/wire.h"
#include "support/test.h"

#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define CROWD 1000
#define QUICK_UNIQUE 1000000

struct fixture {
	struct session session;
	int kernel;
	sem_t gate; /* that writes and remote reads wait at */
	atomic_uint waiting, most_waiting, writes;
};

struct reply {
	struct fuse_out_header header;
	uint64_t first_word;
	uint8_t rest[256];
};

static void pass_gate(struct fixture *f)
{
	unsigned now = ++f->waiting, most = f->most_waiting;

	while (now > most && !atomic_compare_exchange_weak(&f->most_waiting, &most, now))
		continue;
	TEMP_FAILURE_RETRY(sem_wait(&f->gate));
	f->waiting--;
	sem_post(&f->gate);
}

static void on_init(void *userdata, struct fuse_conn_info *conn)
{
	((struct session *)userdata)->initialized = true;
}

static void on_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t offset,
		     struct fuse_file_info *fi)
{
	struct fixture *f = session_context(req);

	pass_gate(f);
	f->writes++;
	fuse_reply_write(req, (size_t)offset);
}

static void on_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
		    struct fuse_file_info *fi)
{
	uint64_t word = (uint64_t)offset;

	if (session_may_wait()) {
		pass_gate(session_context(req));
		fuse_reply_buf(req, (const char *)&word, sizeof(word));
	} else if (!session_postpone(req)) {
		fuse_reply_err(req, EIO);
	}
}

static void on_readlink(fuse_req_t req, fuse_ino_t ino)
{
	fuse_reply_readlink(req, "target");
}

static void on_copy(fuse_req_t req, fuse_ino_t source, off_t source_offset,
		    struct fuse_file_info *source_fi, fuse_ino_t target, off_t target_offset,
		    struct fuse_file_info *target_fi, size_t size, int flags)
{
	session_reply_copied(req, size);
}

static void send_request(struct fixture *f, uint32_t opcode, uint64_t unique, const void *body,
			 size_t size)
{
	struct fuse_in_header header = { (uint32_t)(sizeof(header) + size), opcode, unique,
					 .nodeid = unique };
	struct iovec parts[] = { { &header, sizeof(header) }, { (void *)body, size } };

	assert_int_equal(writev(f->kernel, parts, 2), header.len);
}

static struct reply take_reply(struct fixture *f)
{
	struct reply reply = { 0 };

	assert_true(read(f->kernel, &reply, sizeof(reply)) >= (ssize_t)sizeof(reply.header));
	assert_int_equal(reply.header.error, 0);
	return reply;
}

static int setup(void **state)
{
	static const struct fuse_lowlevel_ops ops = {
		.init = on_init,
		.write = on_write,
		.read = on_read,
		.readlink = on_readlink,
		.copy_file_range = on_copy,
	};
	const struct fuse_init_in init = { .major = 7, .minor = 31 };
	struct fixture *f = *state = calloc(1, sizeof(*f));
	char name[] = "test", path[32], *argv[] = { name, NULL };
	struct fuse_args args = FUSE_ARGS_INIT(1, argv);
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	f->kernel = ends[0];
	f->session =
		(struct session){ .context = f, .connection = ends[1], .ended = eventfd(0, 0) };
	f->session.fuse = fuse_session_new(&args, &ops, sizeof(ops), &f->session);
	fuse_opt_free_args(&args);
	snprintf(path, sizeof(path), "/dev/fd/%d", ends[1]);
	compat_expect_leaks(true);
	assert_int_equal(fuse_session_mount(f->session.fuse, path), 0);
	compat_expect_leaks(false);

	sem_init(&f->gate, 0, 0);
	pool_init(&f->session.pool);
	send_request(f, FUSE_INIT, 1, &init, sizeof(init));
	assert_ok(pool_start(&f->session));
	take_reply(f);
	return 0;
}

static int teardown(void **state)
{
	struct fixture *f = *state;

	pool_stop(&f->session.pool);
	fuse_session_destroy(f->session.fuse);
	close(f->session.ended);
	close(f->kernel);
	free(f);
	return 0;
}

/* Each has its number as its id, its inode and its offset. */
static void send_crowd(struct fixture *f, uint32_t opcode, unsigned count)
{
	for (uint64_t number = 1; number <= count; number++) {
		/* Reads and writes begin alike. */
		const struct fuse_read_in body = { .offset = number };

		send_request(f, opcode, number, &body, sizeof(body));
	}
}

static void assert_quick_request_is_served(struct fixture *f)
{
	send_request(f, FUSE_READLINK, QUICK_UNIQUE, NULL, 0);
	assert_int_equal(take_reply(f).header.unique, QUICK_UNIQUE);
}

static void assert_each_is_answered_once(struct fixture *f, unsigned count)
{
	bool answered[CROWD + 1] = { false };

	for (unsigned i = 0; i < count; i++) {
		struct reply reply = take_reply(f);
		uint32_t written;

		assert_in_range(reply.header.unique, 1, count);
		assert_false(answered[reply.header.unique]);
		answered[reply.header.unique] = true;
		memcpy(&written, &reply.first_word, sizeof(written));
		assert_int_equal(f->writes > 0 ? written : reply.first_word, reply.header.unique);
	}
}

static void check_crowd(struct fixture *f, uint32_t opcode, enum lane_kind kind)
{
	send_crowd(f, opcode, CROWD);
	assert_quick_request_is_served(f);
	sem_post(&f->gate);
	assert_each_is_answered_once(f, CROWD);
	assert_in_range(f->most_waiting, 1, lane_slots(kind));

	mutex_lock(&f->session.pool.lock);
	assert_in_range(f->session.pool.count, 1, 16 + lane_slots(kind));
	mutex_unlock(&f->session.pool.lock);
}

static void stalled_writes_leave_threads_for_the_rest(void **state)
{
	check_crowd(*state, FUSE_WRITE, LANE_WRITE);
}

static void reads_that_wait_for_the_network_leave_threads_for_the_rest(void **state)
{
	check_crowd(*state, FUSE_READ, LANE_REMOTE);
}

static void queues_take_no_more_memory_than_their_limit(void **state)
{
	struct fixture *f = *state;
	struct lanes *lanes = &f->session.pool.lanes;
	unsigned count = lane_slots(LANE_WRITE) + 10;

	mutex_lock(&lanes->lock);
	lanes->queued_bytes_max = 600;
	mutex_unlock(&lanes->lock);
	send_crowd(f, FUSE_WRITE, count);
	assert_quick_request_is_served(f);
	pool_await_readers(&f->session.pool);
	assert_int_equal(lanes_length(lanes, LANE_WRITE), count);
	mutex_lock(&lanes->lock);
	assert_in_range(lanes->queued_bytes, 1, 600);
	mutex_unlock(&lanes->lock);

	sem_post(&f->gate);
	assert_each_is_answered_once(f, count);
}

static void a_drain_waits_for_every_earlier_write_of_its_inode_and_no_other(void **state)
{
	struct fixture *f = *state;
	struct pool *pool = &f->session.pool;

	send_crowd(f, FUSE_WRITE, 100);
	assert_quick_request_is_served(f);
	pool_await_readers(pool);
	lanes_drain(&pool->lanes, LANE_WRITE, 101);
	assert_int_equal(f->writes, 0);

	sem_post(&f->gate);
	lanes_drain(&pool->lanes, LANE_WRITE, 0);
	assert_int_equal(f->writes, 100);
}

static void a_stop_finishes_queued_writes(void **state)
{
	struct fixture *f = *state;

	send_crowd(f, FUSE_WRITE, 100);
	assert_quick_request_is_served(f);
	lanes_close(&f->session.pool.lanes);
	sem_post(&f->gate);
	pool_stop(&f->session.pool);
	assert_int_equal(f->writes, 100);
	list_init(&f->session.pool.parked);
}

static void a_64_bit_copy_is_answered_and_not_refused(void **state)
{
	const struct fuse_copy_file_range_in copy = { .len = 123456789 };
	struct reply reply;

	send_request(*state, OPCODE_COPY_FILE_RANGE_64, 7, &copy, sizeof(copy));
	reply = take_reply(*state);
	assert_int_equal(reply.header.len, sizeof(reply.header) + sizeof(uint64_t));
	assert_int_equal(reply.first_word, copy.len);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(stalled_writes_leave_threads_for_the_rest),
		TEST(reads_that_wait_for_the_network_leave_threads_for_the_rest),
		TEST(queues_take_no_more_memory_than_their_limit),
		TEST(a_drain_waits_for_every_earlier_write_of_its_inode_and_no_other),
		TEST(a_stop_finishes_queued_writes),
		TEST(a_64_bit_copy_is_answered_and_not_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
