/* Whether a store may replace a head, by what the file REMOTE remembers. */
#include "backup/push/session.h"
#include "remote/fetch/tier.h"

/* A file that came from another store still says where the remotes are, but gives no rights. */
static void drop_foreign_commits(struct lsm *db, struct remote_state *remotes)
{
	if (!file_id_equal(&remotes->store, &db_env(db)->store))
		for (size_t i = 0; i < remotes->count; i++)
			remotes->items[i].commit_count = 0;
	remotes->store = db_env(db)->store;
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

/* As when the file KEYS was put back from an old copy. A store with no slots keeps the head's. */
static bool head_has_lost_slots(const struct session *session)
{
	struct keyring *keyring = db_keyring(session->db);
	struct slot_list own, pushed;

	if (!keyring || session->head.claim ||
	    slot_list_decode(buffer_slice(&session->head.slots), &pushed) != 0)
		return false;

	own = keyring_list(keyring);
	return own.generation > 0 && !slot_list_may_follow(&own, &pushed);
}

static int refuse_lost_slots(struct session *session)
{
	return error_set(
		&session->error, -EPERM,
		"%s: it has changes of the key slots that this store lacks, as if KEYS was "
		"put back from an old copy; pull it and copy KEYS and KEYS.copy from there, "
		"or use takeover to replace its slots with this store's",
		session->objects->url);
}

/* Why a head whose commit id is not on record is foreign. `known` may be NULL. */
static const char *why_foreign(const struct session *session, const struct known_remote *known)
{
	const struct head *head = &session->head;

	if (file_id_equal(&head->store, &db_env(session->db)->store) && !head->claim)
		return "a copy of this store has pushed there since, so the two have diverged";
	return known && known->commit_count > 0 ? "another store has taken it over"
						: "it holds another store";
}

/*
 * An I/O error does not count as "none". It may pass, and a push would meanwhile take any remote
 * for the one that has the files, or treat that one as a mere backup.
 */
int session_find_home(struct session *session, struct file_id *ret)
{
	struct tier *tier = remote_of(session->db)->tier;
	int r = tier ? tier_find_remote(tier, ret) : 0;

	if (r != -EIO)
		return r;
	return error_set(&session->error, r,
			 "cannot push to %s: the stubs (*" STUB_SUFFIX ") that name the remote of "
			 "the evicted files cannot be read: %s; check the store's disk, then "
			 "repair the store",
			 session->objects->url, lsm_strerror(r));
}

int session_is_home(struct session *session)
{
	struct file_id home;
	int r = session_find_home(session, &home);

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
	int r = session->reads_evicted ? session_find_home(session, &home) : 0;

	if (r <= 0 || file_id_equal(&home, &session->head.remote))
		return MIN(r, 0);

	known = remote_state_find(remotes, &home);
	/* As in check_disk(), this passes. */
	if (known && session->objects->ops->identify &&
	    strcmp(known->url, session->objects->url) == 0)
		return error_set(&session->error, -EHOSTUNREACH,
				 "%s is not on the disk that holds this store's evicted files; "
				 "mount that one",
				 known->url);
	return error_set(&session->error, -EREMOTE,
			 "%s is not the remote that holds this store's evicted files, which is %s; "
			 "fork the store to move it",
			 session->objects->url, known ? known->url : "unknown");
}

/*
 * Chooses the id of a remote that has no head. An address that was used before keeps its id: a
 * first commit may still be under way, or the head may have been deleted. A disk brings its own, so
 * that several can take turns at one address.
 */
static int choose_remote_id(struct session *session, const struct remote_state *remotes)
{
	const struct known_remote *known =
		remote_state_find_place(remotes, session->objects->url, session->options.settings);
	int r;

	if (session->objects->ops->identify)
		session->head.remote = session->disk;
	else if (known)
		session->head.remote = known->remote;
	else
		return env_new_id(db_env(session->db), &session->head.remote);

	r = session->options.takeover ? 0 : session_is_home(session);
	if (r <= 0)
		return r;
	return error_set(&session->error, -EREMOTE,
			 "%s should hold this store's evicted files, but has no head; check the "
			 "endpoint, or use takeover if only the head was deleted",
			 session->objects->url);
}

/* Unlike a foreign head, a strange disk at a known address passes: the right one may come back. */
static int check_disk(struct session *session, const struct remote_state *remotes)
{
	struct lsm_objects *objects = session->objects;

	if (!objects->ops->identify || session->options.takeover ||
	    remote_state_find(remotes, &session->head.remote) ||
	    !remote_state_find_place(remotes, objects->url, NULL))
		return 0;
	return error_set(
		&session->error, -EHOSTUNREACH,
		"%s is not the backup that this store has pushed to; mount the right disk, "
		"or use takeover to %s",
		objects->url,
		session->has_head ? "replace the other store that is in this one"
				  : "push to this one too");
}

static bool place_has_changed(const struct session *session, const struct known_remote *known)
{
	const char *settings = session->options.settings;

	return strcmp(known->url, session->objects->url) != 0 ||
	       (settings && strcmp(known->settings, settings) != 0);
}

static int check_lineage(void *context, struct remote_state *remotes, bool *save)
{
	struct session *session = context;
	struct lsm *db = session->db;
	const struct known_remote *known;
	bool has_moved;
	int r;

	session->losses = remote_of(db)->state_file.losses;
	session->may_be_mirror = false;
	drop_foreign_commits(db, remotes);
	r = session->has_head ? 0 : choose_remote_id(session, remotes);
	if (r == 0)
		r = check_disk(session, remotes) ?: check_home(session, remotes);
	if (r != 0 || !session->has_head)
		return r < 0 ? r : 1;

	known = remote_state_find(remotes, &session->head.remote);
	has_moved = known && place_has_changed(session, known);
	session->may_be_mirror = has_moved && !session->reads_evicted;
	if (!known || !known_remote_has_commit(known, &session->head.commit))
		return session->options.takeover
			       ? 0
			       : refuse_head(session, why_foreign(session, known));
	if (head_has_lost_writes(session, known))
		return session->options.takeover ? 0 : refuse_loss(session);
	if (head_has_lost_slots(session))
		return session->options.takeover ? 0 : refuse_lost_slots(session);

	*save = has_moved && !session->may_be_mirror;
	if (*save)
		r = remote_state_use(remotes, &session->head.remote, session->objects->url,
				     session->options.settings);
	return r < 0 ? r : 1;
}

int session_check_lineage(struct session *session)
{
	return remote_state_file_update(&remote_of(session->db)->state_file, check_lineage, session,
					&session->error);
}

/* Finds or adds the remote's entry, and updates its address unless that may be a mirror's. */
static int use_remote(const struct session *session, struct remote_state *remotes,
		      struct known_remote **ret)
{
	const struct file_id *remote = &session->head.remote;
	int r = 0;

	if (!session->may_be_mirror || !remote_state_find(remotes, remote))
		r = remote_state_use(remotes, remote, session->objects->url,
				     session->options.settings);
	*ret = remote_state_find(remotes, remote);
	return r;
}

struct pending_commit {
	struct session *session;
	const struct head *next;
};

static int record_commit(void *context, struct remote_state *remotes, bool *save)
{
	const struct pending_commit *pending = context;
	struct session *session = pending->session;
	const struct head *next = pending->next;
	bool has_own_head = session->has_head && !next->claim, has_new_loss;
	struct lsm *db = session->db;
	struct known_remote *known = NULL;
	int r;

	drop_foreign_commits(db, remotes);
	r = use_remote(session, remotes, &known);
	if (r != 0)
		return r;

	/* A compaction may have given keys up since the lineage check, before the entry existed. */
	has_new_loss = session->losses != remote_of(db)->state_file.losses;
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
	known->undoable = 0;
	*save = true;
	return 0;
}

int session_record_commit(struct session *session, const struct head *next)
{
	return remote_state_file_update(&remote_of(session->db)->state_file, record_commit,
					&(struct pending_commit){ session, next }, &session->error);
}
