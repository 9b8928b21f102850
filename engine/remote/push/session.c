#include "remote/push/session.h"

#include "remote/fetch/tier.h"
#include "remote/ties.h"

#define PROBE_NAME "probe"
#define PROBE_TEXT "This object shows whether the server honours conditional writes.\n"
#define CLAIM_TRIES 8

void session_release(struct session *session)
{
	head_release(&session->head);
	free(session->listed);
}

const char *session_explain(struct session *session, int r)
{
	if (!session->error.message[0])
		error_set(&session->error, r, "cannot push to %s: %s", session->objects->url,
			  lsm_strerror(r));
	return session->error.message;
}

void lsm_transfer_options_init(struct lsm_transfer_options *options)
{
	*options = (struct lsm_transfer_options){ .transfers = 8, .grace_s = UINT64_C(24) * 3600 };
}

int transfer_options_check(const struct lsm_transfer_options *options, struct lsm_error *error)
{
	if (options->transfers < 1 || options->transfers > LSM_TRANSFERS_MAX)
		return error_set(error, -EINVAL, "transfers must be from 1 to %d, not %u",
				 LSM_TRANSFERS_MAX, options->transfers);
	if (options->settings && strlen(options->settings) > LSM_SETTINGS_MAX)
		return error_set(error, -EINVAL, "a remote's settings may have at most %d bytes",
				 LSM_SETTINGS_MAX);
	if (options->grace_s > UINT32_MAX)
		return error_set(error, -EINVAL, "grace_s must be at most %u", UINT32_MAX);
	return CHECK_RESERVED(options, error);
}

/* ---- The probe ---- */

/* The same tag but for one digit, so that a server has no reason to reject its form. */
static void spoil(struct lsm_object_tag *tag)
{
	char *digit = tag->text + strcspn(tag->text, "0123456789abcdefABCDEF");

	if (*digit)
		*digit = *digit == '0' ? '1' : '0';
	else
		strcpy(tag->text, "\"0\"");
}

int session_probe(struct session *session)
{
	static const enum lsm_put_condition failing[] = { LSM_PUT_IF_ABSENT, LSM_PUT_IF_MATCH };
	struct lsm_object_put put = { PROBE_NAME, PROBE_TEXT, .size = strlen(PROBE_TEXT) };
	struct lsm_objects *objects = session->objects;
	int r;

	if (session->probed)
		return 0;

	r = objects->ops->put(objects, &put, &session->error);
	if (r != 0)
		return r;

	spoil(&put.tag);
	for (size_t i = 0; i < ARRAY_SIZE(failing); i++) {
		struct lsm_object_put doomed = put;

		doomed.condition = failing[i];
		r = objects->ops->put(objects, &doomed, &session->error);
		if (r == 0)
			return error_set(
				&session->error, -EOPNOTSUPP,
				"%s: the server ignores conditional writes (%s), so two "
				"writers could destroy the store there; use another server",
				objects->url, i == 0 ? "If-None-Match" : "If-Match");
		if (r != -EEXIST)
			return r;
	}
	session->error.message[0] = '\0';
	session->probed = true;
	return 0;
}

/* ---- Lineage ---- */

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

/* Why the head is not this store's, or NULL. */
static const char *objection(const struct session *session, const struct tie *tie)
{
	const struct head *head = &session->head;
	struct lsm *db = session->db;

	if (!tie || !tie_has_commit(tie, &head->commit)) {
		if (file_id_equal(&head->store, &db->context.store) && !head->claim)
			return "a copy of this store has pushed there since, so the two have "
			       "diverged";
		return tie && tie->commit_count > 0 ? "another store has taken it over"
						    : "it holds another store";
	}
	return NULL;
}

/* 1 if the store's evicted files are in the remote `ret`, or 0 if it has none. */
static int find_home(const struct session *session, struct file_id *ret)
{
	struct tier *tier = session->db->remote.tier;

	return tier ? tier_find_remote(tier, ret) : 0;
}

/* 1 if the store's evicted files are in the session's remote, else 0. */
static int is_home(const struct session *session)
{
	struct file_id home;
	int r = find_home(session, &home);

	return r > 0 ? file_id_equal(&home, &session->head.remote) : r;
}

static int refuse_head(struct session *session, const char *why)
{
	const char *risk = "";

	if (is_home(session) > 0)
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
	r = session->options.takeover ? 0 : is_home(session);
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

/* 1 if the store may replace the head, or 0 if it must take over first. */
static int judge_head(struct session *session)
{
	CLEANUP(ties_release) struct ties ties = { 0 };
	struct lsm *db = session->db;
	const struct tie *tie;
	const char *why;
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
	session->is_visitor = tie && !session->reads_evicted && place_has_changed(session, tie);
	why = objection(session, tie);
	if (why)
		return session->options.takeover ? 0 : refuse_head(session, why);
	if (tie && head_has_lost_writes(session, tie))
		return session->options.takeover ? 0 : refuse_loss(session);

	if (tie && session->reads_evicted && place_has_changed(session, tie))
		r = ties_use(&ties, &session->head.remote, session->objects->url,
			     session->options.settings)
			    ?: ties_save(&db->context, &ties);
	return r < 0 ? r : 1;
}

static int read_head(struct session *session)
{
	int r;

	head_release(&session->head);
	session->head_is_known = false;
	r = head_fetch(session->objects, &session->head, &session->tag, &session->error);
	if (r == 0)
		r = head_check_writing(session->objects, &session->head, &session->error);
	session->has_head = r == 0;
	session->has_tag = r != -ENOENT;
	if (r == -ENOENT || (r == -EUCLEAN && session->options.takeover)) {
		head_release(&session->head);
		session->error.message[0] = '\0';
		session->surveyed = false;
		return 0;
	}
	return r;
}

/*
 * A takeover begins with a claim, which fences the old writer at once and leaves its contents
 * in place. Otherwise one that commits often could keep the new one from ever finishing.
 */
int session_attach(struct session *session)
{
	if (session->head_is_known && session->losses == session->db->remote.losses)
		return 0;

	for (unsigned tries = 0; tries < CLAIM_TRIES; tries++) {
		int r = read_head(session) ?: judge_head(session);

		if (r == 0)
			r = session_probe(session) ?: session_recommit(session, true);
		if (r == -EAGAIN)
			continue;
		if (r < 0)
			return r;

		session->head_is_known = true;
		/* With no head to claim, the first push is the takeover. */
		session->options.takeover &= !session->has_head;
		return 0;
	}
	return error_set(&session->error, -EAGAIN,
			 "%s: another writer keeps replacing the head; try again",
			 session->objects->url);
}

/* ---- Committing ---- */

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

static int remember(struct session *session, const struct head *next)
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

/* A write that failed may have landed all the same. Only the head can tell. */
static int learn_outcome(struct session *session, const struct head *next, int failure)
{
	struct lsm_error cause = session->error;
	int r = failure == -ECANCELED ? failure : read_head(session);

	if (r == 0 && session->has_head && file_id_equal(&session->head.commit, &next->commit))
		return 0;
	if (failure != -EEXIST) {
		session->error = cause;
		return failure;
	}
	return r < 0 ? r
		     : error_set(&session->error, -EAGAIN, "%s: the head changed during the push",
				 session->objects->url);
}

int session_commit(struct session *session, struct head *next)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct lsm_object_put put = {
		.name = HEAD_NAME,
		.condition = session->has_tag ? LSM_PUT_IF_MATCH : LSM_PUT_IF_ABSENT,
		.tag = session->tag,
	};
	int r = context_new_id(&session->db->context, &next->commit);

	next->remote = session->head.remote;
	next->epoch = session->head.epoch + 1;
	next->evicts = (session->reads_evicted && session->db->remote.options.local_size > 0) ||
		       is_home(session) > 0;
	if (r == 0)
		r = head_encode(next, &bytes);
	if (r == 0)
		r = remember(session, next);
	if (r != 0)
		return r;

	put.data = bytes.data;
	put.size = bytes.size;
	session->head_is_known = false;
	r = session->objects->ops->put(session->objects, &put, &session->error);
	if (r == 0)
		session->tag = put.tag;
	else
		r = learn_outcome(session, next, r);
	if (r != 0)
		return r;

	head_release(&session->head);
	session->head = *next;
	*next = (struct head){ 0 };
	session->head_is_known = session->has_head = session->has_tag = true;
	session->options.takeover = false;
	session->error.message[0] = '\0';
	session->commits++;
	return 0;
}

int session_recommit(struct session *session, bool claim)
{
	const struct head *head = &session->head;
	CLEANUP(head_release)
	struct head next = {
		.store = head->store,
		.sequence = head->sequence,
		.time_ns = head->time_ns,
		.claim = claim || head->claim,
		.log_end = head->log_end,
		.files = calloc(head->file_count + 1, sizeof(*head->files)),
		.dead = calloc(head->dead_count + 1, sizeof(*head->dead)),
	};

	if (!next.files || !next.dead || buffer_assign(&next.state, buffer_slice(&head->state)) < 0)
		return -ENOMEM;

	for (; next.file_count < head->file_count; next.file_count++)
		next.files[next.file_count] = head->files[next.file_count];
	for (size_t i = 0; i < head->dead_count; i++)
		if (!head->dead[i].deleted)
			next.dead[next.dead_count++] = head->dead[i];
	return session_commit(session, &next);
}
