/* Reads the head, and replaces it. */
#include "backup/push/session.h"
#include "remote/fetch/backup_source.h"

#include <assert.h>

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

/* Not even a takeover replaces such a head: without its key, nothing in it can be trusted. */
static int refuse_other_key(struct session *session, int r)
{
	struct lsm_error cause = session->error;

	return error_set(
		&session->error, r,
		"%s, so not even takeover replaces it; push elsewhere, or give that backup "
		"up by deleting all that is there",
		cause.message);
}

static int identify_disk(struct session *session)
{
	struct lsm_objects *objects = session->objects;
	struct file_id before = session->disk;
	int r = objects->ops->identify
			? objects->ops->identify(objects, session->disk.bytes, &session->error)
			: 0;

	session->head_is_complete &= file_id_equal(&before, &session->disk);
	return r;
}

static int read_head(struct session *session)
{
	int r;

	head_release(&session->head);
	session->head_is_known = false;
	r = identify_disk(session)
		    ?: head_fetch(session->objects, db_env(session->db)->options.key,
				  &session->head, &session->tag, &session->error);
	if (r == 0)
		r = head_check_writing(session->objects, &session->head, &session->error);
	session->has_head = r == 0;
	session->has_tag = r != -ENOENT;
	if (r == -ENOKEY || r == -EKEYREJECTED)
		return refuse_other_key(session, r);
	if (r == -ENOENT || (r == -EUCLEAN && session->options.takeover)) {
		head_release(&session->head);
		session->error.message[0] = '\0';
		session->head_is_complete = false;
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
	if (session->head_is_known && session->losses == remote_of(session->db)->state_file.losses)
		return 0;

	for (unsigned tries = 0; tries < CLAIM_TRIES; tries++) {
		int r = read_head(session) ?: session_check_lineage(session);

		if (r == 0)
			r = session_recommit(session, true);
		if (r == -EAGAIN)
			continue;
		if (r < 0)
			return r;

		session->head_is_known = true;
		backup_source_note_head(remote_of(session->db)->source, session->objects,
					&session->head);
		/* With no head to claim, the first push is the takeover. */
		session->options.takeover &= !session->has_head;
		return 0;
	}
	return error_set(&session->error, -EAGAIN,
			 "%s: another writer keeps replacing the head; try again",
			 session->objects->url);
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

static int assign_ids(struct session *session, struct head *next)
{
	struct lsm *db = session->db;
	int is_home = session_is_home(session);

	if (is_home < 0)
		return is_home;

	next->remote = session->head.remote;
	next->epoch = session->head.epoch + 1;
	next->evicts = is_home || (session->reads_evicted && remote_of(db)->local_size > 0);
	return env_new_id(db_env(db), &next->commit);
}

int session_commit(struct session *session, struct head *next)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct lsm_object_put put = {
		.name = HEAD_NAME,
		.condition = session->has_tag ? LSM_PUT_IF_MATCH : LSM_PUT_IF_ABSENT,
	};
	int r = session_probe(session) ?: assign_ids(session, next);

	if (r == 0)
		r = head_encode(next, db_env(session->db)->options.key, &bytes);
	if (r == 0)
		r = session_record_commit(session, next);
	if (r != 0)
		return r;

	assert(session->probed && next->epoch > session->head.epoch);
	put.tag = session_tag_to_match(session, session->tag);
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
	backup_source_note_head(remote_of(session->db)->source, session->objects, &session->head);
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
		.log_link = head->log_link,
		.files = calloc(head->file_count + 1, sizeof(*head->files)),
		.dead = calloc(head->dead_count + 1, sizeof(*head->dead)),
	};

	if (!next.files || !next.dead ||
	    buffer_assign(&next.state, buffer_slice(&head->state)) < 0 ||
	    buffer_assign(&next.slots, buffer_slice(&head->slots)) < 0)
		return -ENOMEM;

	for (; next.file_count < head->file_count; next.file_count++)
		next.files[next.file_count] = head->files[next.file_count];
	for (size_t i = 0; i < head->dead_count; i++)
		if (!head->dead[i].deleted)
			next.dead[next.dead_count++] = head->dead[i];
	return session_commit(session, &next);
}
