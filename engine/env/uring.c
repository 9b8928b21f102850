#include "env/uring.h"

#include "base/descriptors.h"
#include "base/lock.h"

#include <assert.h>
#include <errno.h>
#include <liburing.h>
#include <sched.h>

#define RINGS_MAX 16

struct ring_pool {
	mutex_t mutex;
	struct io_uring *idle[RINGS_MAX] GUARDED_BY(mutex);
	size_t idle_count GUARDED_BY(mutex);
	size_t ring_count GUARDED_BY(mutex); /* idle or lent */
	size_t ring_max;
	bool forbidden GUARDED_BY(mutex);
};

int ring_pool_new(struct ring_pool **ret)
{
	struct ring_pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return -ENOMEM;

	pthread_mutex_init(&pool->mutex, NULL);
	pool->ring_max = MIN(descriptors_share(DESCRIPTORS_RINGS), RINGS_MAX);
	*ret = pool;
	return 0;
}

static void ring_free(struct io_uring *ring)
{
	io_uring_queue_exit(ring);
	free(ring);
}

UNSHARED void ring_pool_free(struct ring_pool *pool)
{
	for (size_t i = 0; i < pool->idle_count; i++)
		ring_free(pool->idle[i]);
	pthread_mutex_destroy(&pool->mutex);
	free(pool);
}

static struct io_uring *borrow_ring(struct ring_pool *pool)
{
	CLEANUP(freep) struct io_uring *ring = NULL;
	int r;

	WITH_MUTEX(&pool->mutex);
	if (pool->idle_count > 0)
		return pool->idle[--pool->idle_count];
	if (pool->forbidden || pool->ring_count == pool->ring_max)
		return NULL;

	ring = malloc(sizeof(*ring));
	if (!ring)
		return NULL;

	r = io_uring_queue_init(RING_READS_MAX, ring, 0);
	if (r < 0) {
		/* A shortage may pass; a refusal will not. */
		pool->forbidden = r != -ENOMEM && r != -EMFILE && r != -ENFILE;
		return NULL;
	}
	pool->ring_count++;
	return TAKE(ring);
}

static void return_ring(struct ring_pool *pool, struct io_uring *ring)
{
	WITH_MUTEX(&pool->mutex);
	pool->idle[pool->idle_count++] = ring;
}

static void discard_ring(struct ring_pool *pool, struct io_uring *ring, bool forbidden)
{
	ring_free(ring);

	WITH_MUTEX(&pool->mutex);
	pool->ring_count--;
	pool->forbidden |= forbidden;
}

/* The kernel writes to the buffers until a read completes, so no error may end the wait. */
static void reap(struct io_uring *ring, struct ring_read *reads, unsigned submitted)
{
	while (submitted > 0) {
		struct io_uring_cqe *completion;

		if (io_uring_wait_cqe(ring, &completion) < 0) {
			sched_yield();
			continue;
		}
		if (completion->res > 0)
			reads[completion->user_data].done = (size_t)completion->res;
		io_uring_cqe_seen(ring, completion);
		submitted--;
	}
}

void ring_pool_read(struct ring_pool *pool, struct ring_read *reads, size_t count)
{
	struct io_uring *ring = borrow_ring(pool);
	int submitted;

	assert(count <= RING_READS_MAX);
	for (size_t i = 0; i < count; i++)
		reads[i].done = 0;
	if (!ring)
		return;

	for (size_t i = 0; i < count; i++) {
		struct io_uring_sqe *entry = io_uring_get_sqe(ring);

		io_uring_prep_readv(entry, reads[i].fd, reads[i].vectors, reads[i].vector_count,
				    reads[i].offset);
		entry->user_data = i;
	}
	submitted = io_uring_submit_and_wait(ring, (unsigned)count);
	if (submitted > 0)
		reap(ring, reads, (unsigned)submitted);

	/* Entries left in the queue would run later, into buffers that are gone. */
	if (submitted == (int)count)
		return_ring(pool, ring);
	else
		discard_ring(pool, ring, submitted == -EPERM || submitted == -ENOSYS);
}
