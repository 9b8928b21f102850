/* Gives the pusher a remote, another one or none: while the store opens, and at any time after. */
#include "backup/continuous/pusher_private.h"

#include "remote/fetch/tier.h"
#include "remote/remote_state.h"

/* A remote that the store is to push to, if the server lets it. */
struct candidate {
	struct session session;
	char *settings; /* the copy that the session's options point to */
	int failure;    /* one that may pass, and so is no reason to refuse */
};

static void candidate_release(struct candidate *candidate)
{
	session_release(&candidate->session);
	free(candidate->settings);
}

static bool was_used_before(struct session *session)
{
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };

	return remote_state_load(db_env(session->db)->storage, &remotes, NULL) == 0 &&
	       remote_state_find_place(&remotes, session->objects->url, session->options.settings);
}

static int ask_server(struct candidate *candidate, struct lsm_error *error)
{
	struct session *session = &candidate->session;
	bool takeover = session->options.takeover;
	int r;

	session->head_is_known = false;
	r = candidate->failure = session_attach(session) ?: session_probe(session);
	if (r == 0 || (r == -EHOSTUNREACH && !takeover && was_used_before(session)))
		return 0;
	return error_set(error, r, "%s", session_explain(session, r));
}

static int candidate_start(struct candidate *candidate, struct lsm *db,
			   const struct lsm_remote_options *options, struct lsm_error *error)
{
	candidate->session =
		(struct session){ db, options->objects, options->transfer, .reads_evicted = true };
	if (options->transfer.settings) {
		candidate->settings = strdup(options->transfer.settings);
		if (!candidate->settings)
			return error_set(error, -ENOMEM, "out of memory");
	}
	candidate->session.options.settings = candidate->settings;
	return 0;
}

/* All that can change during a round. */
static void take_limits(struct pusher *pusher, const struct lsm_remote_options *options)
	REQUIRES(pusher->mutex)
{
	struct remote *remote = remote_of(pusher->db);

	remote->local_size = options->local_size;
	pusher->interval_ns = options->push_interval_ms * NS_PER_MS;
	pusher->close_wait_ns = options->close_wait_ms * NS_PER_MS;
	pusher->transfers = options->transfer.transfers;
	pusher->grace_s = options->transfer.grace_s;
	pusher->may_evict |= options->local_size > 0;
	db_env(pusher->db)->backup.holds_back = options->local_size > 0;
	pusher_set_thresholds(pusher);
	pthread_cond_broadcast(&pusher->changed);
}

/* No round may be running. The pusher's old session is left in `candidate`. */
static void take_remote(struct pusher *pusher, struct candidate *candidate) REQUIRES(pusher->mutex)
{
	struct candidate old = { .session = pusher->session, .settings = pusher->settings };
	struct remote *remote = remote_of(pusher->db);

	pusher->session = candidate->session;
	pusher->settings = candidate->settings;
	remote->objects = pusher->session.objects;

	pusher->status = (struct lsm_remote_status){ 0 };
	pusher->pushed_round = pusher->unsent_segment = pusher->unsent_file = 0;
	pusher->retry_delay_ns = 0;
	pusher->sweep_due_s = UINT64_MAX;
	pusher->stuck = pusher->sweep_failed = false;
	pusher->current_ns = pusher->unchanged_ns = pusher_now_ns(pusher);
	/* A commit fences any copy of this store, which could else delete the evicted files. */
	pusher->must_commit = tier_evicted_bytes(remote->tier) > 0;
	pusher->may_evict |= pusher->must_commit;
	pusher->wanted = candidate->failure == 0;
	pusher->enabled = true;
	pusher_note_head(pusher);
	*candidate = old;
}

static void install(struct pusher *pusher, struct candidate *candidate,
		    const struct lsm_remote_options *options)
{
	struct tier *tier = remote_of(pusher->db)->tier;
	int failure = candidate->failure;

	if (tier && options->push)
		connection_use(tier_connection(tier), options->objects);

	mutex_lock(&pusher->mutex);
	if (options->push)
		take_remote(pusher, candidate);
	else
		pusher->enabled = pusher->wanted = false;
	take_limits(pusher, options);
	mutex_unlock(&pusher->mutex);

	if (failure != 0)
		pusher_note_failure(pusher, failure);
}

int pusher_attach(struct pusher *pusher, struct lsm_error *error)
{
	const struct lsm_remote_options *options = &remote_of(pusher->db)->options;
	const struct lsm_handover *handover = db_env(pusher->db)->options.handover;
	CLEANUP(candidate_release) struct candidate candidate = { 0 };
	int r = candidate_start(&candidate, pusher->db, options, error);

	/* After a handover programs are waiting, so the first round finds out how things stand. */
	if (r == 0 && !(handover && handover->taken_over))
		r = ask_server(&candidate, error);
	if (r == 0)
		install(pusher, &candidate, options);
	return r;
}

/* Ends a running round early. A client that readers of evicted files may be using is spared. */
static void interrupt(struct pusher *pusher, const struct lsm_objects *next)
{
	struct lsm_objects *objects = remote_of(pusher->db)->objects;

	WITH_MUTEX(&pusher->mutex);
	pusher->interrupted = true;
	if (pusher->running && !pusher->may_evict && objects != next)
		objects->ops->cancel(objects);
}

static int switch_remote(struct pusher *pusher, const struct lsm_remote_options *options,
			 struct lsm_error *error)
{
	CLEANUP(candidate_release) struct candidate candidate = { 0 };
	struct lsm *db = pusher->db;
	int r = options->push ? candidate_start(&candidate, db, options, error) : 0;

	if (r == 0 && options->push)
		r = ask_server(&candidate, error);
	if (r != 0)
		return r;

	r = options->push ? pusher_start_thread(pusher) : 0;
	if (r != 0)
		return error_set(error, r, "cannot start pushing: %s", lsm_strerror(r));

	interrupt(pusher, options->objects);
	pusher_pause(pusher);
	pusher->interrupted = false;

	/* The last round may have evicted the first files, which tie the store to their remote. */
	if (options->push && tier_evicted_bytes(remote_of(db)->tier) > 0)
		r = ask_server(&candidate, error);
	if (r == 0)
		install(pusher, &candidate, options);
	pusher_resume(pusher, false);
	return r;
}

static int change(struct pusher *pusher, const struct lsm_remote_options *options,
		  struct lsm_error *error)
{
	struct lsm *db = pusher->db;
	int r = 0;

	if (options->push && pusher->enabled && options->objects == remote_of(db)->objects &&
	    !options->transfer.takeover) {
		WITH_MUTEX(&pusher->mutex);
		pusher->wanted |= options->transfer.grace_s != pusher->grace_s;
		take_limits(pusher, options);
	} else {
		r = switch_remote(pusher, options, error);
	}
	if (r != 0)
		return r;

	r = db_set_local_size(db, options->local_size) ?: remote_size_cache(db);
	if (r != 0)
		env_warn(db_env(db), "cannot fit the store's files to the local size: %s",
			 lsm_strerror(r));
	return 0;
}

int lsm_remote_change(struct lsm *db, const struct lsm_remote_options *options,
		      struct lsm_error *error)
{
	struct backup *backup = backup_of(db);
	int r = remote_options_check(&(struct lsm_options){ .remote = options }, error);

	if (r != 0)
		return r;
	if (!remote_of(db)->options.changeable)
		return error_set(error, -EINVAL, "the store's remote was not opened as changeable");

	r = env_writable(db_env(db));
	if (r != 0)
		return error_set(error, r, "cannot push a store that takes no writes: %s",
				 lsm_strerror(r));
	if (mutex_trylock(&backup->push_mutex) != 0)
		return error_set(error, -EBUSY, "a push is running; try again when it is done");

	r = change(backup->pusher, options, error);
	mutex_unlock(&backup->push_mutex);
	return r;
}
