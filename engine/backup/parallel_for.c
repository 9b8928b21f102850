#include "backup/parallel_for.h"

#include "base/deadline.h"
#include "base/lock.h"
#include "base/thread.h"
#include "lsm_remote.h"

/* One piece alone may be larger. */
#define BUSY_BYTES_MAX (256 * MIB)
/* So that the caller can end the work while a piece is slow. */
#define REPORT_INTERVAL_NS (NS_PER_S / 4)

struct loop_state {
	const struct parallel_for *loop;
	struct lsm_error *error; /* of the first failure */

	mutex_t mutex;
	pthread_cond_t changed;
	size_t next GUARDED_BY(mutex);
	unsigned working GUARDED_BY(mutex); /* threads that have not ended */
	uint64_t busy_bytes GUARDED_BY(mutex);
	uint64_t unreported_bytes GUARDED_BY(mutex);
	int result GUARDED_BY(mutex);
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
	struct loop_state *state = argument;
	const struct parallel_for *loop = state->loop;

	WITH_MUTEX(&state->mutex);
	while (state->result == 0 && state->next < loop->count) {
		size_t index = state->next;
		uint64_t bytes = bytes_of(loop, index);
		struct lsm_error cause = { "" };
		int r;

		if (state->busy_bytes > 0 && state->busy_bytes + bytes > BUSY_BYTES_MAX) {
			pthread_cond_wait(&state->changed, &state->mutex);
			continue;
		}
		state->next++;
		state->busy_bytes += bytes;
		mutex_unlock(&state->mutex);
		r = loop->work(loop->context, index, &cause);
		mutex_lock(&state->mutex);

		state->busy_bytes -= bytes;
		if (r >= 0) {
			state->unreported_bytes += bytes;
		} else if (state->result == 0) {
			state->result = r;
			*state->error = cause;
		}
		pthread_cond_broadcast(&state->changed);
	}
	state->working--;
	pthread_cond_broadcast(&state->changed);
	return NULL;
}

static void report_until_done(struct loop_state *state) REQUIRES(state->mutex)
{
	while (state->working > 0 || state->unreported_bytes > 0) {
		struct timespec deadline = real_time_after(REPORT_INTERVAL_NS);
		uint64_t bytes;
		int r;

		if (state->unreported_bytes == 0)
			pthread_cond_timedwait(&state->changed, &state->mutex, &deadline);
		bytes = state->unreported_bytes;
		state->unreported_bytes = 0;
		if (state->result < 0)
			continue;

		mutex_unlock(&state->mutex);
		r = report(state->loop, bytes);
		mutex_lock(&state->mutex);
		state->result = state->result ?: r;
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
	struct loop_state state = { .loop = loop, .error = error };
	pthread_t threads[LSM_TRANSFERS_MAX];
	int r;

	if (loop->threads <= 1)
		return run_alone(loop, error);

	pthread_mutex_init(&state.mutex, NULL);
	cond_init_monotonic(&state.changed);
	mutex_lock(&state.mutex);
	while (started < wanted &&
	       quiet_thread_start(&threads[started], work, &state, "lsm-transfer") == 0)
		started++;
	state.working = (unsigned)started;
	report_until_done(&state);
	r = state.result;
	mutex_unlock(&state.mutex);

	for (size_t i = 0; i < started; i++)
		pthread_join(threads[i], NULL);
	pthread_cond_destroy(&state.changed);
	pthread_mutex_destroy(&state.mutex);
	return started > 0 ? r : run_alone(loop, error);
}
