#include "snapshot/copy_queue.h"

#include "base/thread.h"

/* With less room a write may need reclamation, which the batches behind it would hold back. */
#define QUEUEING_ROOM_MIN (64 * MIB)

UNSHARED void copy_queue_init(struct copy_queue *queue, struct fs *fs)
{
	*queue = (struct copy_queue){ .fs = fs, .filling = queue->ring };
	pthread_mutex_init(&queue->mutex, NULL);
	pthread_cond_init(&queue->changed, NULL);
}

void copy_queue_release(struct copy_queue *queue)
{
	if (queue->has_thread) {
		mutex_lock(&queue->mutex);
		queue->is_closing = true;
		pthread_cond_signal(&queue->changed);
		mutex_unlock(&queue->mutex);
		pthread_join(queue->thread, NULL);
	}

	for (size_t i = 0; i < COPY_QUEUE_SIZE; i++)
		copy_batches_release(&queue->ring[i]);
	pthread_cond_destroy(&queue->changed);
	pthread_mutex_destroy(&queue->mutex);
}

int copy_queue_add_copy(struct copy_queue *queue, uint64_t offset)
{
	int r = 0;

	for (size_t i = 0; i < COPY_QUEUE_SIZE && r == 0; i++)
		r = copy_batches_add_copy(&queue->ring[i], queue->fs, offset);
	return r;
}

static void write_oldest(struct copy_queue *queue) REQUIRES(queue->mutex)
{
	struct copy_batches *oldest = &queue->ring[queue->written % COPY_QUEUE_SIZE];
	int r;

	mutex_unlock(&queue->mutex);
	r = copy_batches_write(oldest, queue->fs);
	mutex_lock(&queue->mutex);

	queue->error = r;
	queue->written++;
	pthread_cond_signal(&queue->changed);
}

static void *run_thread(void *argument)
{
	struct copy_queue *queue = argument;

	WITH_MUTEX(&queue->mutex);
	while (!queue->is_closing && queue->error == 0) {
		if (queue->written < queue->queued)
			write_oldest(queue);
		else
			pthread_cond_wait(&queue->changed, &queue->mutex);
	}
	return NULL;
}

/* Waits until the thread has no more than `count` elements, or has failed. */
static int await_backlog(struct copy_queue *queue, uint64_t count)
{
	WITH_MUTEX(&queue->mutex);
	while (queue->error == 0 && queue->queued - queue->written > count)
		pthread_cond_wait(&queue->changed, &queue->mutex);
	return queue->error;
}

int copy_queue_flush(struct copy_queue *queue)
{
	return await_backlog(queue, 0) ?: copy_batches_write(queue->filling, queue->fs);
}

static bool may_queue(const struct fs *fs)
{
	struct lsm_space space;

	return !fs->options.lsm.manual && lsm_space(fs->live.db, &space) == 0 &&
	       space.available >= QUEUEING_ROOM_MIN;
}

static bool ensure_thread(struct copy_queue *queue)
{
	if (!queue->has_thread)
		queue->has_thread =
			quiet_thread_start(&queue->thread, run_thread, queue, "lsmfs-copy") == 0;
	return queue->has_thread;
}

int copy_queue_start_flush(struct copy_queue *queue)
{
	if (!may_queue(queue->fs) || !ensure_thread(queue))
		return copy_queue_flush(queue);

	mutex_lock(&queue->mutex);
	queue->filling = &queue->ring[++queue->queued % COPY_QUEUE_SIZE];
	pthread_cond_signal(&queue->changed);
	mutex_unlock(&queue->mutex);
	return await_backlog(queue, COPY_QUEUE_SIZE - 1);
}
