/* When rounds run, and who waits for them. */
#include "remote/continuous/pusher.h"

#include "base/deadline.h"
#include "base/size.h"
#include "remote/crew.h"
#include "remote/fetch/tier.h"
#include "remote/ties.h"

#define POLL_NS (NS_PER_S / 5)
#define POLLS_PER_RETRY 5
#define ENDLESS_SPACE (UINT64_C(1) << 50)

static uint64_t now_ns(const struct pusher *pusher)
{
	return context_now_ns(&pusher->db->context);
}

/* All that follows is under the mutex, unless it takes it. */
static bool is_due(struct pusher *pusher)
{
	struct lsm *db = pusher->db;
	/* Early, so that the push itself fits in the interval too. */
	uint64_t delay_ns = db->remote.options.push_interval_ms * NS_PER_MS / 5 * 4;
	bool changed = !pusher_is_unchanged(pusher, stamp_of(db));
	uint64_t now = now_ns(pusher);

	if (pusher->running || pusher->pausing || pusher->status.fenced || pusher->stopping)
		return false;
	if (pusher->wanted)
		return true;
	if (pusher->status.error != 0)
		return now >= pusher->retry_ns && db_writable(db) == 0;
	if (local_file_bytes(db) > pusher->trigger && (changed || !pusher->stuck))
		return true;
	if (changed)
		return now >= pusher->unchanged_ns + delay_ns;
	return now >= pusher->sweep_not_before_ns &&
	       context_realtime_ns(&db->context) / NS_PER_S >= pusher->sweep_due_s;
}

static void *serve(void *argument)
{
	struct pusher *pusher = argument;

	WITH_MUTEX(&pusher->mutex);
	while (!pusher->stopping) {
		if (is_due(pusher))
			pusher_run_round(pusher);
		else
			pthread_cond_wait(&pusher->changed, &pusher->mutex);
	}
	return NULL;
}

void pusher_tick(struct lsm *db)
{
	struct pusher *pusher = db->remote.pusher;
	struct stamp stamp;
	uint64_t now;

	if (!pusher)
		return;

	now = now_ns(pusher);
	stamp = stamp_of(db);
	WITH_MUTEX(&pusher->mutex);
	if (pusher_has_all(pusher, stamp))
		pusher->current_ns = now;
	if (pusher_is_unchanged(pusher, stamp))
		pusher->unchanged_ns = now;
	if (pusher->budgeted_bytes != space_used(db->context.space))
		pusher_budget(pusher);
	if (is_due(pusher))
		pthread_cond_broadcast(&pusher->changed);
}

int pusher_step(struct lsm *db)
{
	struct pusher *pusher = db->remote.pusher;

	if (!pusher)
		return 0;

	WITH_MUTEX(&pusher->mutex);
	if (!is_due(pusher))
		return 0;

	pusher_run_round(pusher);
	return 1;
}

/* ---- Writers ---- */

/* Takes one step towards the end of round number `round`. */
static void await_round(struct pusher *pusher, uint64_t round)
{
	if (pusher->rounds_begun < round && !pusher->wanted) {
		pusher->wanted = true;
		pthread_cond_broadcast(&pusher->changed);
	}
	if (!pusher->has_thread && !pusher->running)
		pusher_run_round(pusher);
	else
		pthread_cond_wait(&pusher->changed, &pusher->mutex);
}

static bool writers_must_wait(const struct pusher *pusher)
{
	struct lsm *db = pusher->db;

	return pusher->status.error == 0 && local_file_bytes(db) > pusher->limit &&
	       space_used(db->context.space) > pusher->granted_bytes;
}

static bool hold_back(struct pusher *pusher)
{
	bool waited = false;
	uint64_t round;

	WITH_MUTEX(&pusher->mutex);
	if (is_due(pusher))
		pthread_cond_broadcast(&pusher->changed);
	if (!writers_must_wait(pusher))
		return false;

	/* The next round to begin can evict all that is there now, so no later one is waited for.
	 */
	pusher_budget(pusher);
	round = pusher->rounds_begun + 1;
	while (pusher->rounds_ended < round && writers_must_wait(pusher)) {
		await_round(pusher, round);
		waited = true;
	}
	return waited;
}

void pusher_pace(struct lsm *db)
{
	struct lsm_event event = { LSM_EVENT_STALL, .text = "files wait to be pushed and evicted" };
	struct pusher *pusher = db->remote.pusher;
	uint64_t start_ns;

	if (!pusher || local_file_bytes(db) <= pusher->trigger)
		return;

	start_ns = now_ns(pusher);
	if (!hold_back(pusher))
		return;

	event.duration_ns = now_ns(pusher) - start_ns;
	context_event(&db->context, &event);
	WITH_MUTEX(&db->mutex);
	db->stats.stalls++;
	db->stats.stall_ns += event.duration_ns;
}

/* What the capacity leaves for ordinary writes. */
static uint64_t room_below_capacity(struct lsm *db)
{
	uint64_t taken = space_used(db->context.space) + options_reserve(&db->options);

	if (db->options.capacity == 0)
		return ENDLESS_SPACE;
	return db->options.capacity - MIN(db->options.capacity, taken);
}

bool pusher_make_room(struct lsm *db, uint64_t size)
{
	struct pusher *pusher = db->remote.pusher;
	uint64_t round, evictions;

	if (!pusher || db->remote.options.local_size == 0 || room_below_capacity(db) < size)
		return false;

	WITH_MUTEX(&pusher->mutex);
	round = pusher->rounds_begun + 1;
	evictions = pusher->evictions;
	while (pusher->status.error == 0 && pusher->rounds_ended < round &&
	       pusher->evictions == evictions) {
		pusher->must_evict_all |= pusher->rounds_begun < round;
		await_round(pusher, round);
	}
	return pusher->evictions != evictions;
}

void pusher_adjust_space(struct lsm *db, struct lsm_space *space)
{
	struct pusher *pusher = db->remote.pusher;

	if (!pusher || db->remote.options.local_size == 0)
		return;

	WITH_MUTEX(&pusher->mutex);
	if (pusher->status.error != 0)
		return;

	space->available = room_below_capacity(db);
	if (db->options.capacity == 0)
		space->total = space->used + space->available + options_reserve(&db->options);
}

/* ---- Reporting and waiting ---- */

/* By the files' numbers, so it may miss the output of a job that was running during a push. */
static uint64_t unsent_bytes(struct pusher *pusher)
{
	struct lsm *db = pusher->db;
	CLEANUP(view_unrefp) struct view *view = view_acquire(db, NULL);
	uint64_t segment, file, done, bytes;

	pthread_mutex_lock(&pusher->mutex);
	segment = pusher->unsent_segment;
	file = pusher->unsent_file;
	done = pusher->done_bytes;
	pthread_mutex_unlock(&pusher->mutex);

	if (segment == 0 && file == 0)
		done += tier_evicted_bytes(db->remote.tier);
	bytes = value_store_bytes_from(db->values, segment, file);
	for (size_t i = 0; i < view->version->table_count; i++)
		if (table_handle_number(view->version->tables[i].handle) >= file)
			bytes += table_handle_size(view->version->tables[i].handle);
	return bytes - MIN(bytes, done);
}

void pusher_report(struct pusher *pusher, struct lsm_remote_status *status)
{
	struct stamp stamp = stamp_of(pusher->db);
	uint64_t unsent = unsent_bytes(pusher);

	WITH_MUTEX(&pusher->mutex);
	status->pushing = true;
	status->current = pusher_has_all(pusher, stamp) && !pusher->status.fenced;
	status->fenced = pusher->status.fenced;
	status->lag_ns = status->current ? 0 : now_ns(pusher) - pusher->current_ns;
	status->unsent_bytes = status->current ? 0 : unsent;
	status->pushed_sequence = pusher->status.pushed_sequence;
	status->pushed_ns = pusher->status.pushed_ns;
	status->commits = pusher->status.commits;
	status->deleted_objects = pusher->status.deleted_objects;
	status->error = pusher->status.error;
	status->cause = pusher->status.cause;
}

static bool may_pass(int error)
{
	return error == -EHOSTUNREACH || error == -EREMOTEIO || error == -EAGAIN ||
	       error == -ENOSPC || error == -ENOMEM;
}

struct wait {
	uint64_t timeout_ns; /* UINT64_MAX for none */
	struct progress progress;
	bool to_the_end; /* of the round, so that nothing is left running */
};

static uint64_t real_ns(void)
{
	struct timespec now = real_time_after(0);

	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static int report_progress(struct pusher *pusher, struct progress *progress)
{
	int r;

	progress->done_bytes = pusher->done_bytes;
	progress->total_bytes = pusher->total_bytes;
	pthread_mutex_unlock(&pusher->mutex);
	r = progress_add(progress, 0);
	pthread_mutex_lock(&pusher->mutex);
	return r;
}

/* Until a round that began after the call has pushed. */
static int await_push(struct pusher *pusher, struct wait *wait)
{
	uint64_t round = pusher->rounds_begun + 1, start_ns = real_ns(), ask_ns = start_ns;

	for (;;) {
		uint64_t now = real_ns();
		struct timespec poll = real_time_after(POLL_NS);
		int r = pusher->status.error;

		if (pusher->pushed_round >= round &&
		    (!wait->to_the_end || pusher->rounds_ended >= pusher->pushed_round))
			return 0;
		if (pusher->status.fenced ||
		    (pusher->rounds_ended >= round && (!may_pass(r) || !pusher->has_thread)))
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
			 pusher->session.objects->url, size_format(status.unsent_bytes).text,
			 (double)status.lag_ns / NS_PER_S,
			 status.error ? status.cause.message : "the push is not finished");
}

int lsm_remote_wait(struct lsm *db, unsigned timeout_ms, lsm_progress_fn progress,
		    void *progress_context, struct lsm_error *error)
{
	struct wait wait = { timeout_ms > 0 ? timeout_ms * NS_PER_MS : UINT64_MAX,
			     .progress = { progress, .context = progress_context } };
	struct pusher *pusher = db->remote.pusher;
	int r;

	if (!pusher)
		return error_set(error, -EINVAL, "the store is not pushing to a remote");

	pthread_mutex_lock(&pusher->mutex);
	/* With nothing to commit, only the head can tell whether the remote is still this store's.
	 */
	pusher->must_confirm |= pusher_has_all(pusher, stamp_of(db));
	r = await_push(pusher, &wait);
	pthread_mutex_unlock(&pusher->mutex);
	return r < 0 ? explain_wait(pusher, r, error) : 0;
}

void pusher_pause(struct pusher *pusher)
{
	WITH_MUTEX(&pusher->mutex);
	pusher->pausing = true;
	while (pusher->running)
		pthread_cond_wait(&pusher->changed, &pusher->mutex);
	pusher->pausing = false;
	pusher->running = true;
}

void pusher_resume(struct pusher *pusher, bool pushed)
{
	WITH_MUTEX(&pusher->mutex);
	pusher->running = pusher->session.head_is_known = false;
	pusher->status.fenced &= !pushed;
	pusher->wanted |= pushed;
	pthread_cond_broadcast(&pusher->changed);
}

/* ---- Its life ---- */

static bool was_used_before(struct session *session)
{
	CLEANUP(ties_release) struct ties ties = { 0 };

	return ties_load(session->db->context.storage, &ties) == 0 &&
	       ties_find_place(&ties, session->objects->url, session->options.settings);
}

int pusher_attach(struct lsm *db, struct lsm_error *error)
{
	const struct lsm_remote_options *options = &db->remote.options;
	struct pusher *pusher;
	struct session *session;
	int r;

	if (!options->push)
		return 0;

	pusher = db->remote.pusher = calloc(1, sizeof(*pusher));
	if (!pusher)
		return -ENOMEM;

	pthread_mutex_init(&pusher->mutex, NULL);
	cond_init_monotonic(&pusher->changed);
	session = &pusher->session;
	*session =
		(struct session){ db, options->objects, options->transfer, .reads_evicted = true };
	pusher->db = db;
	pusher->target = pusher->trigger = pusher->limit = pusher->sweep_due_s = UINT64_MAX;
	pusher->current_ns = pusher->unchanged_ns = now_ns(pusher);
	/* A store that depends on the remote must not leave it to a twin. */
	pusher->must_commit = tier_evicted_bytes(db->remote.tier) > 0;
	pusher_budget(pusher);

	r = session_attach(session) ?: session_probe(session);
	pusher_note_head(pusher);
	pusher->wanted = r == 0;
	if (r == 0)
		return 0;
	if (r != -EHOSTUNREACH || options->transfer.takeover || !was_used_before(session))
		return error_set(error, r, "%s", session_explain(session, r));

	pusher_note_failure(pusher, r);
	return 0;
}

int pusher_start(struct lsm *db)
{
	struct pusher *pusher = db->remote.pusher;
	int r;

	if (!pusher || db->options.manual)
		return 0;

	r = quiet_thread_start(&pusher->thread, serve, pusher, "lsm-push");
	pusher->has_thread = r == 0;
	return r;
}

static void stop(struct pusher *pusher)
{
	struct lsm_objects *objects = pusher->session.objects;

	pthread_mutex_lock(&pusher->mutex);
	pusher->stopping = true;
	if (pusher->running)
		objects->ops->cancel(objects);
	pthread_cond_broadcast(&pusher->changed);
	pthread_mutex_unlock(&pusher->mutex);

	if (pusher->has_thread)
		pthread_join(pusher->thread, NULL);
	pusher->has_thread = false;
}

void pusher_finish(struct lsm *db)
{
	struct wait wait = { db->remote.options.close_wait_ms * NS_PER_MS, .to_the_end = true };
	struct pusher *pusher = db->remote.pusher;
	struct lsm_remote_status status = { 0 };
	int r = 0;

	if (!pusher)
		return;

	pthread_mutex_lock(&pusher->mutex);
	if (pusher->running || !pusher_is_unchanged(pusher, stamp_of(db)))
		r = await_push(pusher, &wait);
	pthread_mutex_unlock(&pusher->mutex);
	stop(pusher);

	pusher_report(pusher, &status);
	if (!status.current)
		context_warn(&db->context,
			     "%s lacks %s, written in the last %.0f s, until the next push: %s",
			     pusher->session.objects->url, size_format(status.unsent_bytes).text,
			     (double)status.lag_ns / NS_PER_S,
			     status.error      ? status.cause.message
			     : r == -ETIMEDOUT ? "the wait ran out"
					       : lsm_strerror(r));
}

void pusher_free(struct lsm *db)
{
	struct pusher *pusher = db->remote.pusher;

	if (!pusher)
		return;

	stop(pusher);
	session_release(&pusher->session);
	pthread_cond_destroy(&pusher->changed);
	pthread_mutex_destroy(&pusher->mutex);
	free(pusher);
	db->remote.pusher = NULL;
}
