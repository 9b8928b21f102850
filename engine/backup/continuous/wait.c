/* How far the remote lags, and waiting for it to catch up. */
#include "backup/continuous/pusher_private.h"

#include "base/clock.h"
#include "base/deadline.h"
#include "base/size.h"
#include "remote/fetch/tier.h"

#define POLL_NS (NS_PER_S / 5)
#define POLLS_PER_RETRY 5

/* An estimate by file numbers: it misses the output of a job that was running during a push. */
static uint64_t unsent_bytes(struct pusher *pusher)
{
	struct lsm *db = pusher->db;
	CLEANUP(read_state_unrefp)
	struct read_state *read_state = read_state_acquire(db_versions(db), NULL);
	uint64_t segment, file, done, bytes;

	mutex_lock(&pusher->mutex);
	segment = pusher->unsent_segment;
	file = pusher->unsent_file;
	done = pusher->done_bytes;
	mutex_unlock(&pusher->mutex);

	if (segment == 0 && file == 0)
		done += tier_evicted_bytes(remote_of(db)->tier);
	bytes = value_store_bytes_from(db_values(db), segment, file);
	for (size_t i = 0; i < read_state->version->table_count; i++)
		if (table_handle_number(read_state->version->tables[i].handle) >= file)
			bytes += table_handle_size(read_state->version->tables[i].handle);
	return minus_or_zero(bytes, done);
}

void pusher_report(struct pusher *pusher, struct lsm_remote_status *status)
{
	struct stamp stamp = version_set_stamp(db_versions(pusher->db));
	uint64_t unsent = unsent_bytes(pusher);

	WITH_MUTEX(&pusher->mutex);
	status->pushing = true;
	status->current = pusher_has_all_writes(pusher, stamp) && !pusher->status.fenced;
	status->fenced = pusher->status.fenced;
	status->lag_ns = status->current ? 0 : pusher_now_ns(pusher) - pusher->current_ns;
	status->unsent_bytes = status->current ? 0 : unsent;
	status->pushed_sequence = pusher->status.pushed_sequence;
	status->pushed_ns = pusher->status.pushed_ns;
	status->commits = pusher->status.commits;
	status->deleted_objects = pusher->status.deleted_objects;
	status->error = pusher->status.error;
	status->cause = pusher->status.cause;
}

static bool is_transient(int error)
{
	return error == -EHOSTUNREACH || error == -EREMOTEIO || error == -EAGAIN ||
	       error == -ENOSPC || error == -ENOMEM;
}

struct wait {
	uint64_t timeout_ns; /* UINT64_MAX for none */
	struct progress progress;
	bool for_round_end; /* also wait for its eviction and sweep */
};

static int report_progress(struct pusher *pusher, struct progress *progress) REQUIRES(pusher->mutex)
{
	int r;

	progress->done_bytes = pusher->done_bytes;
	progress->total_bytes = pusher->total_bytes;
	mutex_unlock(&pusher->mutex);
	r = progress_add(progress, 0);
	mutex_lock(&pusher->mutex);
	return r;
}

/* Waits until a round that began after the call has pushed. It drops the mutex meanwhile. */
static int await_push(struct pusher *pusher, struct wait *wait) REQUIRES(pusher->mutex)
{
	uint64_t round = pusher->rounds_begun + 1, start_ns = clock_ns(CLOCK_MONOTONIC),
		 ask_ns = start_ns;

	for (;;) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);
		struct timespec poll = real_time_after(POLL_NS);
		int r = pusher->status.error;

		if (pusher->pushed_round >= round &&
		    (!wait->for_round_end || pusher->rounds_ended >= pusher->pushed_round))
			return 0;
		if (!pusher->enabled)
			return -ECANCELED;
		if (pusher->status.fenced || (pusher->rounds_ended >= round && r != 0 &&
					      (!is_transient(r) || !pusher->has_thread)))
			return r;
		if (now - start_ns >= wait->timeout_ns)
			return -ETIMEDOUT;

		if (now >= ask_ns && (!pusher->running || pusher->rounds_begun < round)) {
			ask_ns = now + POLLS_PER_RETRY * POLL_NS;
			pusher->wanted = true;
			pthread_cond_broadcast(&pusher->changed);
		}
		if (!pusher->has_thread && !pusher->running) {
			pusher_run_round(pusher);
			continue;
		}
		pthread_cond_timedwait(&pusher->changed, &pusher->mutex, &poll);
		r = report_progress(pusher, &wait->progress);
		if (r < 0)
			return r;
	}
}

static int explain_wait(struct pusher *pusher, int r, struct lsm_error *error)
{
	struct lsm_remote_status status = { 0 };

	pusher_report(pusher, &status);
	if (r != -ETIMEDOUT)
		return error_set(error, r, "%s",
				 r == status.error ? status.cause.message : lsm_strerror(r));
	return error_set(error, r, "%s still lacks %s, written in the last %.0f s: %s",
			 remote_url(pusher->db), size_format(status.unsent_bytes).text,
			 (double)status.lag_ns / NS_PER_S,
			 status.error ? status.cause.message : "the push is not finished");
}

int lsm_remote_wait(struct lsm *db, unsigned timeout_ms, lsm_progress_fn progress,
		    void *progress_context, struct lsm_error *error)
{
	struct wait wait = { timeout_ms > 0 ? timeout_ms * NS_PER_MS : UINT64_MAX,
			     .progress = { progress, .context = progress_context } };
	struct pusher *pusher = pusher_of(db);
	int r;

	if (!pusher)
		return error_set(error, -EINVAL, "the store is not pushing to a remote");

	mutex_lock(&pusher->mutex);
	/* With nothing to commit, only the head can tell whether this is still the writer. */
	pusher->must_confirm |= pusher_has_all_writes(pusher, version_set_stamp(db_versions(db)));
	r = await_push(pusher, &wait);
	mutex_unlock(&pusher->mutex);
	return r < 0 ? explain_wait(pusher, r, error) : 0;
}

void pusher_finish(struct lsm *db)
{
	struct pusher *pusher = pusher_of(db);
	struct wait wait = { pusher ? pusher->close_wait_ns : 0, .for_round_end = true };
	struct lsm_remote_status status = { 0 };
	int r = 0;

	if (!pusher)
		return;

	mutex_lock(&pusher->mutex);
	if (pusher->running || !pusher_is_unchanged(pusher, version_set_stamp(db_versions(db))))
		r = await_push(pusher, &wait);
	mutex_unlock(&pusher->mutex);
	pusher_stop(pusher);

	pusher_report(pusher, &status);
	if (!status.current)
		env_warn(db_env(db),
			 "%s lacks %s, written in the last %.0f s, until the next push: %s",
			 pusher->session.objects->url, size_format(status.unsent_bytes).text,
			 (double)status.lag_ns / NS_PER_S,
			 status.error      ? status.cause.message
			 : r == -ETIMEDOUT ? "the wait ran out"
					   : lsm_strerror(r));
}
