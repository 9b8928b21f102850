/* Starts and stops the pusher, and decides when rounds run. */
#include "backup/continuous/pusher_private.h"

#include "base/deadline.h"
#include "base/thread.h"
#include "remote/fetch/tier.h"
#include "remote/remote_state.h"

#include <assert.h>

bool pusher_is_due(struct pusher *pusher)
{
	struct lsm *db = pusher->db;
	/* Early, so that the push itself fits in the interval too. */
	uint64_t delay_ns = remote_of(db)->options.push_interval_ms * NS_PER_MS / 5 * 4;
	bool changed = !pusher_is_unchanged(pusher, version_set_stamp(db_versions(db)));
	uint64_t now = pusher_now_ns(pusher);

	if (pusher->running || pusher->pausing || pusher->status.fenced || pusher->stopping)
		return false;
	if (pusher->wanted)
		return true;
	if (pusher->status.error != 0)
		return now >= pusher->retry_ns && env_writable(db_env(db)) == 0;
	if (local_file_bytes(db) > pusher->trigger && (changed || !pusher->stuck))
		return true;
	if (changed)
		return now >= pusher->unchanged_ns + delay_ns;
	return now >= pusher->sweep_not_before_ns &&
	       env_realtime_ns(db_env(db)) / NS_PER_S >= pusher->sweep_due_s;
}

static void *serve(void *argument)
{
	struct pusher *pusher = argument;

	WITH_MUTEX(&pusher->mutex);
	while (!pusher->stopping) {
		if (pusher_is_due(pusher))
			pusher_run_round(pusher);
		else
			pthread_cond_wait(&pusher->changed, &pusher->mutex);
	}
	return NULL;
}

static void tick(void *context)
{
	struct pusher *pusher = pusher_of_hook(context);
	struct lsm *db = pusher->db;
	struct stamp stamp;
	uint64_t now;

	now = pusher_now_ns(pusher);
	stamp = version_set_stamp(db_versions(db));
	WITH_MUTEX(&pusher->mutex);
	if (pusher_has_all_writes(pusher, stamp))
		pusher->current_ns = now;
	if (pusher_is_unchanged(pusher, stamp))
		pusher->unchanged_ns = now;
	if (pusher->budgeted_bytes != space_used(db_env(db)->space))
		pusher_set_thresholds(pusher);
	if (pusher_is_due(pusher))
		pthread_cond_broadcast(&pusher->changed);
}

static int step(void *context)
{
	struct pusher *pusher = pusher_of_hook(context);

	WITH_MUTEX(&pusher->mutex);
	if (!pusher_is_due(pusher))
		return 0;

	pusher_run_round(pusher);
	return 1;
}

void pusher_pause(struct pusher *pusher)
{
	WITH_MUTEX(&pusher->mutex);
	assert(!pusher->pausing);
	pusher->pausing = true;
	while (pusher->running)
		pthread_cond_wait(&pusher->changed, &pusher->mutex);
	pusher->pausing = false;
	pusher->running = true;
}

void pusher_resume(struct pusher *pusher, bool pushed)
{
	WITH_MUTEX(&pusher->mutex);
	assert(pusher->running);
	pusher->running = pusher->session.head_is_known = false;
	pusher->status.fenced &= !pushed;
	pusher->wanted |= pushed;
	pthread_cond_broadcast(&pusher->changed);
}

static bool was_used_before(struct session *session)
{
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };

	return remote_state_load(db_env(session->db)->storage, &remotes) == 0 &&
	       remote_state_find_place(&remotes, session->objects->url, session->options.settings);
}

void pusher_free(struct pusher *pusher)
{
	if (!pusher)
		return;

	pusher_stop(pusher);
	session_release(&pusher->session);
	pthread_cond_destroy(&pusher->changed);
	pthread_mutex_destroy(&pusher->mutex);
	free(pusher);
}

UNSHARED int pusher_attach(struct lsm *db, struct lsm_error *error)
{
	const struct lsm_remote_options *options = &remote_of(db)->options;
	const struct lsm_handover *handover = db_env(db)->options.handover;
	struct backup_hooks *hooks = &db_env(db)->backup;
	struct pusher *pusher;
	struct session *session;
	int r;

	assert(options->push && !pusher_of(db));
	pusher = calloc(1, sizeof(*pusher));
	if (!pusher)
		return -ENOMEM;

	pthread_mutex_init(&pusher->mutex, NULL);
	cond_init_monotonic(&pusher->changed);
	session = &pusher->session;
	*session =
		(struct session){ db, options->objects, options->transfer, .reads_evicted = true };
	pusher->db = db;
	backup_of(db)->pusher = pusher;
	hooks->hold_back = pusher_hold_back;
	hooks->make_room = pusher_make_room;
	hooks->tick = tick;
	hooks->step = step;
	pusher->target = pusher->trigger = pusher->limit = pusher->sweep_due_s = UINT64_MAX;
	pusher->current_ns = pusher->unchanged_ns = pusher_now_ns(pusher);
	/* A commit fences any copy of this store, which could else delete the evicted files. */
	pusher->must_commit = tier_evicted_bytes(remote_of(db)->tier) > 0;
	pusher_set_thresholds(pusher);

	/* Programs are waiting, so the first round finds out how things stand. */
	if (handover && handover->taken_over) {
		pusher->wanted = true;
		return 0;
	}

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
	struct pusher *pusher = pusher_of(db);
	int r;

	if (!pusher || db_env(db)->options.manual)
		return 0;

	r = quiet_thread_start(&pusher->thread, serve, pusher, "lsm-push");
	pusher->has_thread = r == 0;
	return r;
}

void pusher_stop(struct pusher *pusher)
{
	struct lsm_objects *objects = pusher->session.objects;

	mutex_lock(&pusher->mutex);
	pusher->stopping = true;
	if (pusher->running)
		objects->ops->cancel(objects);
	pthread_cond_broadcast(&pusher->changed);
	mutex_unlock(&pusher->mutex);

	if (pusher->has_thread)
		pthread_join(pusher->thread, NULL);
	pusher->has_thread = false;
}
