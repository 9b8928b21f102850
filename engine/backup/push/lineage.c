/* Whether a store may replace a head, by what the file REMOTE remembers. */
#include "backup/push/session.h"
#include "remote/fetch/tier.h"
#include "remote/remote_state.h"

/* Ties that came from another store still say where the remotes are, but give no rights. */
static int load_own_ties(struct lsm *db, struct remote_state *ret)
{
	int r = remote_state_load(db_env(db)->storage, ret);

	if (!file_id_equal(&ret->store, &db_env(db)->store))
		for (size_t i = 0; i < ret->count; i++)
			ret->items[i].commit_count = 0;
	ret->store = db_env(db)->store;
	return r;
}

static bool head_has_lost_writes(const struct session *session, const struct known_remote *known)
{
	const struct head *head = &session->head;

	/* A claim bears the old writer's sequence number, which this store need never reach. */
	return head->sequence > known->kept_seq ||
	       (!head->claim && head->sequence > lsm_sequence(session->db));
}

static int refuse_loss(struct session *session)
{
	return error_set(&session->error, -EPERM,
			 "%s: it has writes that this store has since lost, to damage, a repair or "
			 "a rollback; pull it to get them back, or use takeover to replace it",
			 session->objects->url);
}

/* Why a head whose commit the tie lacks is not this store's. `tie` may be NULL. */
static const char *objection(const struct session *session, const struct known_remote *known)
{
	const struct head *head = &session->head;

	if (file_id_equal(&head->store, &db_env(session->db)->store) && !head->claim)
		return "a copy of this store has pushed there since, so the two have diverged";
	return known && known->commit_count > 0 ? "another store has taken it over"
						: "it holds another store";
}

/* 1 if the store's evicted files are in the remote `ret`, or 0 if it has none. */
static int find_home(const struct session *session, struct file_id *ret)
{
	struct tier *tier = remote_of(session->db)->tier;

	return tier ? tier_find_remote(tier, ret) : 0;
}

int session_is_home(const struct session *session)
{
	struct file_id home;
	int r = find_home(session, &home);

	return r > 0 ? file_id_equal(&home, &session->head.remote) : r;
}

static int refuse_head(struct session *session, const char *why)
{
	const char *risk = "";

	if (session_is_home(session) > 0)
		risk = ". This store's evicted files are there, and the other writer deletes those "
		       "that it does not need after its grace period: fork this store now to keep "
		       "them";
	else if (session->head.evicts)
		risk = ". Its writer evicts files, which are nowhere else: a takeover destroys "
		       "them";
	return error_set(&session->error, -EPERM,
			 "%s: %s; push elsewhere, or use takeover to replace what is there%s",
			 session->objects->url, why, risk);
}

static int check_home(struct session *session, const struct remote_state *remotes)
{
	const struct known_remote *known;
	struct file_id home;
	int r = session->reads_evicted ? find_home(session, &home) : 0;

	if (r <= 0 || file_id_equal(&home, &session->head.remote))
		return MIN(r, 0);

	known = remote_state_find(remotes, &home);
	return error_set(&session->error, -EREMOTE,
			 "%s is not the remote that holds this store's evicted files, which is %s; "
			 "fork the store to move it",
			 session->objects->url, known ? known->url : "unknown");
}

/* A first commit may be under way to this place, or its head may have been lost. */
static int name_remote(struct session *session, const struct remote_state *remotes)
{
	const struct known_remote *known =
		remote_state_find_place(remotes, session->objects->url, session->options.settings);
	int r;

	if (!known)
		return env_new_id(db_env(session->db), &session->head.remote);

	session->head.remote = known->remote;
	r = session->options.takeover ? 0 : session_is_home(session);
	if (r <= 0)
		return r;
	return error_set(&session->error, -EREMOTE,
			 "%s should hold this store's evicted files, but has no head; check the "
			 "endpoint, or use takeover if only the head was deleted",
			 session->objects->url);
}

static bool place_has_changed(const struct session *session, const struct known_remote *known)
{
	const char *settings = session->options.settings;

	return strcmp(known->url, session->objects->url) != 0 ||
	       (settings && strcmp(known->settings, settings) != 0);
}

int session_judge_head(struct session *session)
{
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	struct lsm *db = session->db;
	const struct known_remote *known;
	bool has_moved;
	int r;

	WITH_MUTEX(&remote_of(db)->state_mutex);
	session->losses = remote_of(db)->losses;
	session->is_visitor = false;
	r = load_own_ties(db, &remotes);
	if (r == 0 && !session->has_head)
		r = name_remote(session, &remotes);
	if (r == 0)
		r = check_home(session, &remotes);
	if (r != 0 || !session->has_head)
		return r < 0 ? r : 1;

	known = remote_state_find(&remotes, &session->head.remote);
	has_moved = known && place_has_changed(session, known);
	session->is_visitor = has_moved && !session->reads_evicted;
	if (!known || !known_remote_has_commit(known, &session->head.commit))
		return session->options.takeover ? 0
						 : refuse_head(session, objection(session, known));
	if (head_has_lost_writes(session, known))
		return session->options.takeover ? 0 : refuse_loss(session);

	if (has_moved && !session->is_visitor)
		r = remote_state_use(&remotes, &session->head.remote, session->objects->url,
				     session->options.settings)
			    ?: remote_state_save(db_env(db), &remotes);
	return r < 0 ? r : 1;
}

/* Sets `ret` to the remote's tie, which is made or brought up to date unless this is a visit. */
static int use_tie(const struct session *session, struct remote_state *remotes,
		   struct known_remote **ret)
{
	const struct file_id *remote = &session->head.remote;
	int r = 0;

	if (!session->is_visitor || !remote_state_find(remotes, remote))
		r = remote_state_use(remotes, remote, session->objects->url,
				     session->options.settings);
	*ret = remote_state_find(remotes, remote);
	return r;
}

int session_remember(struct session *session, const struct head *next)
{
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	bool has_own_head = session->has_head && !next->claim, has_new_loss;
	struct lsm *db = session->db;
	struct known_remote *known = NULL;
	int r;

	WITH_MUTEX(&remote_of(db)->state_mutex);
	r = load_own_ties(db, &remotes) ?: use_tie(session, &remotes, &known);
	if (r != 0)
		return r;

	/* A compaction may have given keys up since the head was judged, when there was no tie. */
	has_new_loss = session->losses != remote_of(db)->losses;
	if (has_new_loss)
		known->kept_seq = 0;
	if (has_own_head && head_has_lost_writes(session, known))
		return refuse_loss(session);

	/* Heads that were foreign must stay so, should this commit fail. */
	if (known->kept_seq != UINT64_MAX)
		known->commit_count = 0;
	if (has_own_head)
		known_remote_add_commit(known, &session->head.commit);
	known_remote_add_commit(known, &next->commit);

	/* `next` may have those keys still, so it must not be replaced in its turn. */
	known->kept_seq = has_new_loss ? 0 : UINT64_MAX;
	return remote_state_save(db_env(db), &remotes);
}
