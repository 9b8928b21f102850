/*
 * Writing a copy's batches takes as long as filling them, so a thread writes while the caller fills
 * the next. They are written one after another, and none after a failure, so the store always has
 * a prefix of them. The caller writes them itself with `lsm.manual`, and when room is short.
 */
#pragma once

#include "base/lock.h"
#include "snapshot/copy_batches.h"

/* One to fill, one to write, and one so that neither side waits for the other to wake. */
#define COPY_QUEUE_SIZE 3

struct copy_queue {
	struct fs *fs;
	struct copy_batches ring[COPY_QUEUE_SIZE];
	struct copy_batches *filling; /* the caller's */
	bool has_thread;
	pthread_t thread;

	mutex_t mutex;
	pthread_cond_t changed;
	/* Counts. The ring's elements from `written` up to `queued` are the thread's. */
	uint64_t queued GUARDED_BY(mutex);
	uint64_t written GUARDED_BY(mutex);
	int error GUARDED_BY(mutex);
	bool is_closing GUARDED_BY(mutex);
};

void copy_queue_init(struct copy_queue *queue, struct fs *fs);
/* Waits for a write that has begun, and drops the rest. */
void copy_queue_release(struct copy_queue *queue);

/* Before the first flush. */
MUST_CHECK int copy_queue_add_copy(struct copy_queue *queue, uint64_t offset);

/*
 * Writes `filling` after all that is queued, and leaves it empty. After a failure the queue can
 * only be released.
 */
MUST_CHECK int copy_queue_flush(struct copy_queue *queue);
/* Likewise, but it may only queue `filling` and replace it. A later flush then reports a failure.
 */
MUST_CHECK int copy_queue_start_flush(struct copy_queue *queue);
