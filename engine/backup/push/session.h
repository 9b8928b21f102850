/* What a store knows of one remote while it is the writer there. For one thread at a time. */
#pragma once

#include "backup/push/capture.h"
#include "checkpoint/progress.h"

struct listed_object {
	struct object_ref object;
	uint64_t size;
};

/* Set the first four fields, and zero the rest. It borrows the store and the client. */
struct session {
	struct lsm *db;
	struct lsm_objects *objects;
	struct lsm_transfer_options options; /* `takeover` is cleared once it has happened */
	bool reads_evicted; /* the store reads its evicted files through `objects` */

	/* Cleared by a failure of any kind, after which the head must be read again. */
	bool head_is_known;
	/* The store may replace it. Without `has_head`, only `remote` and `epoch` are set. */
	struct head head;
	bool has_head, has_tag; /* a damaged head has only a tag */
	struct lsm_object_tag tag;
	uint64_t losses; /* how many the store had noted at the last lineage check */
	/* The remote is known under another address, so this one may be only a copy of it. */
	bool may_be_mirror;

	struct file_id disk; /* where the head was read, if the client can identify() that */

	bool probed;
	bool bare_tags; /* the server matches a tag only without its quotes */
	/* No object has been orphaned or found missing since the listing. */
	bool head_is_complete;
	uint64_t listed_ns;
	struct listed_object *listed; /* sorted; kept from the listing until the next commit */
	size_t listed_count, listed_capacity;

	uint64_t commits, deleted_objects, evicted_files;
	struct lsm_error error; /* of the last failure; may be empty */
};

void session_release(struct session *session);

/* The message for the failure `r`, which is also left in `error`. */
const char *session_explain(struct session *session, int r);

static inline unsigned session_threads(const struct session *session)
{
	return db_env(session->db)->options.manual ? 1 : session->options.transfers;
}

/* ---- session.c: the head ---- */

/* Reads the head, unless it is known, and takes over if that is wanted. -EPERM if it is foreign. */
MUST_CHECK int session_attach(struct session *session);

/*
 * Gives `next` its ids and its epoch and commits it; it is then moved into the session. -EAGAIN
 * if an earlier commit of this store has landed in its place.
 */
MUST_CHECK int session_commit(struct session *session, struct head *next);

/* Commits the same contents again, without the dead objects that were deleted. */
MUST_CHECK int session_recommit(struct session *session, bool claim);

/* ---- probe.c ---- */

/* -EOPNOTSUPP unless the server honours conditions. It asks only once. */
MUST_CHECK int session_probe(struct session *session);

/* After session_probe(): `tag` in the form that the server takes for LSM_PUT_IF_MATCH. */
struct lsm_object_tag session_tag_to_match(const struct session *session,
					   struct lsm_object_tag tag);

/* ---- lineage.c: whether the store may replace the head ---- */

/* 1 if the store's evicted files are in the remote `ret`, or 0 if no sound stub names one. */
MUST_CHECK int session_find_home(struct session *session, struct file_id *ret);

/* 1 if the store's evicted files are in the session's remote, else 0. */
MUST_CHECK int session_is_home(struct session *session);

/* Of the head just read: 1 if the store may replace it, 0 if it is to take over, or -EPERM. */
MUST_CHECK int session_check_lineage(struct session *session);

/* Makes the commit id of `next` durable, before that is sent. -EPERM after a loss of data. */
MUST_CHECK int session_record_commit(struct session *session, const struct head *next);

/* ---- push.c ---- */

struct push_request {
	/* Commit even if nothing changed, which proves that this store is the writer. */
	bool force;
	bool audit; /* even if nothing changed, look for objects that the remote has lost */
	struct progress progress;
	struct lsm_transfer_result result; /* out */
	struct capture capture;            /* out, and to release: what the head now describes */
};

/* Call it with none of the store's locks held: it flushes, and waits for the server. */
MUST_CHECK int session_push(struct session *session, struct push_request *request);

/* ---- room.c: these do nothing for a client without room() ---- */

/* What it takes to send a file, given the listing. */
uint64_t session_room_for(const struct session *session, const struct head_file *file);

/* -ENOSPC unless `needed` bytes fit, and the head for `capture` too. */
MUST_CHECK int session_check_room(struct session *session, const struct capture *capture,
				  uint64_t needed);

/* After -ENOSPC: deletes what is due or was never committed. True if another try may fit. */
bool session_make_room(struct session *session, const struct capture *capture);

/* ---- sweep.c ---- */

/* Lists the objects, unless `head_is_complete` and the last listing is under an hour old. */
MUST_CHECK int session_list_objects(struct session *session);

/* The object of that name as the listing had it, or NULL. */
const struct listed_object *session_find_listed(const struct session *session,
						const struct object_ref *object);

/* Lists in `next`, whose files and time are set, the objects that it does not need. */
MUST_CHECK int session_find_dead(const struct session *session, struct head *next);

/* When, by the real-time clock, the next dead object may be deleted; UINT64_MAX if never. */
uint64_t session_sweep_due_s(const struct session *session);

/* Deletes up to `limit` objects whose time has come, sparing those that stubs still name. */
MUST_CHECK int session_sweep(struct session *session, size_t limit, struct progress *progress);

/* ---- evict.c: `capture` is what the session has just committed ---- */

/* Makes anew the stubs that are damaged, or name another object than the head does. */
MUST_CHECK int session_repair_stubs(struct session *session, const struct capture *capture);

/*
 * Evicts the oldest files, until `bytes` are freed or none is left. Files that were fetched go
 * last, and the latest `spared_bytes` of them stay.
 */
MUST_CHECK int session_evict(struct session *session, const struct capture *capture, uint64_t bytes,
			     uint64_t spared_bytes, struct progress *progress);
