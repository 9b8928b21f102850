/*
 * Dropping the cached pages of a write that has failed.
 *
 * The kernel copies a write into its cache before it sends it, and may keep the bytes whatever the
 * answer. To be gone when the caller sees the error, they must be dropped before the answer. But
 * the kernel may hold a page until that answer: one that the write covers in part and that was
 * not cached, or one under writeback. The request does not say so. Therefore another thread drops
 * the pages, in order, and the answer goes out once that thread has finished or is blocked.
 */
#include "session/session_private.h"

#include "base/deadline.h"
#include "base/thread.h"
#include "session/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BLOCKED_POLL_NS (500 * UINT64_C(1000))

/* It is the thread's only until it posts `started`. */
struct page_drop {
	struct session *session;
	struct fuse_notify_inval_inode_out range;
	pid_t thread_id;
	sem_t started;
};

/*
 * A thread that waits for a page cannot be killed, and the page waits for a request that ends
 * when the descriptor that read it closes. So this one is isolated, and a killed daemon still dies.
 */
static void *drop_pages(void *argument)
{
	struct page_drop *drop = argument;
	struct session *session = drop->session;
	int connection = self_wait_isolate(session->connection);
	struct self_wait wait = self_wait_begin();
	struct {
		struct fuse_out_header header;
		struct fuse_notify_inval_inode_out range;
	} message = { { .len = sizeof(message), .error = FUSE_NOTIFY_INVAL_INODE }, drop->range };
	ssize_t ignored;

	drop->thread_id = gettid();
	sem_post(&drop->started);

	/* It fails only if the kernel has nothing cached. */
	ignored = write(connection, &message, sizeof(message));
	(void)ignored;
	self_wait_end(&wait);
	pool_end_dependent(&session->pool);
	return NULL;
}

/* A time limit could not tell a thread that waits for a page from one that waits for a CPU. */
static bool is_runnable(pid_t thread_id)
{
	char path[64], text[128] = "";
	ssize_t size;
	int fd;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", thread_id);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;

	size = read(fd, text, sizeof(text) - 1);
	close(fd);
	return size > 0 && strstr(text, ") R ");
}

void session_drop_refused_write(fuse_req_t req, fuse_ino_t ino, off_t offset, size_t size)
{
	struct session *session = fuse_req_userdata(req);
	struct page_drop drop = { session, .range = { ino, offset, (int64_t)size } };
	pthread_t thread;

	if (pool_begin_dependent(session) < 0)
		return;

	sem_init(&drop.started, 0, 0);
	if (quiet_thread_start(&thread, drop_pages, &drop, NULL) != 0) {
		pool_end_dependent(&session->pool);
		return;
	}
	TEMP_FAILURE_RETRY(sem_wait(&drop.started));
	sem_destroy(&drop.started);

	do {
		struct timespec end = real_time_after(BLOCKED_POLL_NS);

		if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &end) == 0)
			return;
	} while (is_runnable(drop.thread_id));
	pthread_detach(thread);
}
