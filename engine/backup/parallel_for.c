#include "backup/parallel_for.h"

#include "base/deadline.h"
#include "base/lock.h"
#include "base/thread.h"
#include "lsm_remote.h"

/* One piece alone may be larger. */
#define BUSY_BYTES_MAX (256 * MIB)
/* So that the caller can end the work while a piece is slow. */
#define REPORT_INTERVAL_NS (NS_PER_S / 4)

struct shift {
	const struct parallel_for *loop;
	struct lsm_error *error;

	pthread_mutex_t mutex;
	pthread_cond_t changed;
	size_t next;
	unsigned working;
	uint64_t busy_bytes, unreported_bytes;
	int result;
};

static uint64_t bytes_of(const struct parallel_for *loop, size_t index)
{
	return loop->bytes ? loop->bytes(loop->context, index) : 0;
}

static int report(const struct parallel_for *loop, uint64_t bytes)
{
	return loop->progress ? progress_add(loop->progress, bytes) : 0;
}

static void *work(void *argument)
{
	struct shift *shift = argument;
	const struct parallel_for *loop = shift->loop;

	WITH_MUTEX(&shift->mutex);
	while (shift->result == 0 && shift->next < loop->count) {
		size_t index = shift->next;
		uint64_t bytes = bytes_of(loop, index);
		struct lsm_error cause = { "" };
		int r;

		if (shift->busy_bytes > 0 && shift->busy_bytes + bytes > BUSY_BYTES_MAX) {
			pthread_cond_wait(&shift->changed, &shift->mutex);
			continue;
		}
		shift->next++;
		shift->busy_bytes += bytes;
		pthread_mutex_unlock(&shift->mutex);
		r = loop->work(loop->context, index, &cause);
		pthread_mutex_lock(&shift->mutex);

		shift->busy_bytes -= bytes;
		if (r >= 0) {
			shift->unreported_bytes += bytes;
		} else if (shift->result == 0) {
			shift->result = r;
			*shift->error = cause;
		}
		pthread_cond_broadcast(&shift->changed);
	}
	shift->working--;
	pthread_cond_broadcast(&shift->changed);
	return NULL;
}

static void oversee(struct shift *shift)
{
	while (shift->working > 0 || shift->unreported_bytes > 0) {
		struct timespec deadline = real_time_after(REPORT_INTERVAL_NS);
		uint64_t bytes;
		int r;

		if (shift->unreported_bytes == 0)
			pthread_cond_timedwait(&shift->changed, &shift->mutex, &deadline);
		bytes = shift->unreported_bytes;
		shift->unreported_bytes = 0;
		if (shift->result < 0)
			continue;

		pthread_mutex_unlock(&shift->mutex);
		r = report(shift->loop, bytes);
		pthread_mutex_lock(&shift->mutex);
		shift->result = shift->result ?: r;
	}
}

static int run_alone(const struct parallel_for *loop, struct lsm_error *error)
{
	int r = 0;

	for (size_t i = 0; i < loop->count && r >= 0; i++) {
		r = loop->work(loop->context, i, error);
		if (r >= 0)
			r = report(loop, bytes_of(loop, i));
	}
	return r;
}

int parallel_for_run(const struct parallel_for *loop, struct lsm_error *error)
{
	size_t wanted = MIN(MIN(loop->threads, LSM_TRANSFERS_MAX), loop->count), started = 0;
	struct shift shift = { .loop = loop, .error = error };
	pthread_t threads[LSM_TRANSFERS_MAX];

	if (loop->threads <= 1)
		return run_alone(loop, error);

	pthread_mutex_init(&shift.mutex, NULL);
	cond_init_monotonic(&shift.changed);
	pthread_mutex_lock(&shift.mutex);
	while (started < wanted &&
	       quiet_thread_start(&threads[started], work, &shift, "lsm-transfer") == 0)
		started++;
	shift.working = (unsigned)started;
	oversee(&shift);
	pthread_mutex_unlock(&shift.mutex);

	for (size_t i = 0; i < started; i++)
		pthread_join(threads[i], NULL);
	pthread_cond_destroy(&shift.changed);
	pthread_mutex_destroy(&shift.mutex);
	return started > 0 ? shift.result : run_alone(loop, error);
}
