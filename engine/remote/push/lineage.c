/* Whether a store may replace a head, by what the file REMOTE remembers. */
#include "remote/fetch/tier.h"
#include "remote/push/session.h"
#include "remote/ties.h"

/* Ties that came from another store still say where the remotes are, but give no rights. */
static int load_own_ties(struct lsm *db, struct ties *ret)
{
	int r = ties_load(db->context.storage, ret);

	if (!file_id_equal(&ret->store, &db->context.store))
		for (size_t i = 0; i < ret->count; i++)
			ret->items[i].commit_count = 0;
	ret->store = db->context.store;
	return r;
}

static bool head_has_lost_writes(const struct session *session, const struct tie *tie)
{
	const struct head *head = &session->head;

	/* A claim bears the old writer's sequence number, which this store need never reach. */
	return head->sequence > tie->kept_seq ||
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
static const char *objection(const struct session *session, const struct tie *tie)
{
	const struct head *head = &session->head;

	if (file_id_equal(&head->store, &session->db->context.store) && !head->claim)
		return "a copy of this store has pushed there since, so the two have diverged";
	return tie && tie->commit_count > 0 ? "another store has taken it over"
					    : "it holds another store";
}

/* 1 if the store's evicted files are in the remote `ret`, or 0 if it has none. */
static int find_home(const struct session *session, struct file_id *ret)
{
	struct tier *tier = session->db->remote.tier;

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

static int check_home(struct session *session, const struct ties *ties)
{
	const struct tie *tie;
	struct file_id home;
	int r = session->reads_evicted ? find_home(session, &home) : 0;

	if (r <= 0 || file_id_equal(&home, &session->head.remote))
		return MIN(r, 0);

	tie = ties_find(ties, &home);
	return error_set(&session->error, -EREMOTE,
			 "%s is not the remote that holds this store's evicted files, which is %s; "
			 "fork the store to move it",
			 session->objects->url, tie ? tie->url : "unknown");
}

/* A first commit may be under way to this place, or its head may have been lost. */
static int name_remote(struct session *session, const struct ties *ties)
{
	const struct tie *tie =
		ties_find_place(ties, session->objects->url, session->options.settings);
	int r;

	if (!tie)
		return context_new_id(&session->db->context, &session->head.remote);

	session->head.remote = tie->remote;
	r = session->options.takeover ? 0 : session_is_home(session);
	if (r <= 0)
		return r;
	return error_set(&session->error, -EREMOTE,
			 "%s should hold this store's evicted files, but has no head; check the "
			 "endpoint, or use takeover if only the head was deleted",
			 session->objects->url);
}

static bool place_has_changed(const struct session *session, const struct tie *tie)
{
	const char *settings = session->options.settings;

	return strcmp(tie->url, session->objects->url) != 0 ||
	       (settings && strcmp(tie->settings, settings) != 0);
}

int session_judge_head(struct session *session)
{
	CLEANUP(ties_release) struct ties ties = { 0 };
	struct lsm *db = session->db;
	const struct tie *tie;
	bool has_moved;
	int r;

	WITH_MUTEX(&db->remote.ties_mutex);
	session->losses = db->remote.losses;
	session->is_visitor = false;
	r = load_own_ties(db, &ties);
	if (r == 0 && !session->has_head)
		r = name_remote(session, &ties);
	if (r == 0)
		r = check_home(session, &ties);
	if (r != 0 || !session->has_head)
		return r < 0 ? r : 1;

	tie = ties_find(&ties, &session->head.remote);
	has_moved = tie && place_has_changed(session, tie);
	session->is_visitor = has_moved && !session->reads_evicted;
	if (!tie || !tie_has_commit(tie, &session->head.commit))
		return session->options.takeover ? 0
						 : refuse_head(session, objection(session, tie));
	if (head_has_lost_writes(session, tie))
		return session->options.takeover ? 0 : refuse_loss(session);

	if (has_moved && !session->is_visitor)
		r = ties_use(&ties, &session->head.remote, session->objects->url,
			     session->options.settings)
			    ?: ties_save(&db->context, &ties);
	return r < 0 ? r : 1;
}

/* Sets `ret` to the remote's tie, which is made or brought up to date unless this is a visit. */
static int use_tie(const struct session *session, struct ties *ties, struct tie **ret)
{
	const struct file_id *remote = &session->head.remote;
	int r = 0;

	if (!session->is_visitor || !ties_find(ties, remote))
		r = ties_use(ties, remote, session->objects->url, session->options.settings);
	*ret = ties_find(ties, remote);
	return r;
}

int session_remember(struct session *session, const struct head *next)
{
	CLEANUP(ties_release) struct ties ties = { 0 };
	bool has_own_head = session->has_head && !next->claim, has_new_loss;
	struct lsm *db = session->db;
	struct tie *tie = NULL;
	int r;

	WITH_MUTEX(&db->remote.ties_mutex);
	r = load_own_ties(db, &ties) ?: use_tie(session, &ties, &tie);
	if (r != 0)
		return r;

	/* A compaction may have given keys up since the head was judged, when there was no tie. */
	has_new_loss = session->losses != db->remote.losses;
	if (has_new_loss)
		tie->kept_seq = 0;
	if (has_own_head && head_has_lost_writes(session, tie))
		return refuse_loss(session);

	/* Heads that were foreign must stay so, should this commit fail. */
	if (tie->kept_seq != UINT64_MAX)
		tie->commit_count = 0;
	if (has_own_head)
		tie_add_commit(tie, &session->head.commit);
	tie_add_commit(tie, &next->commit);

	/* `next` may have those keys still, so it must not be replaced in its turn. */
	tie->kept_seq = has_new_loss ? 0 : UINT64_MAX;
	return ties_save(&db->context, &ties);
}
