/*
 * Pushes a store continuously, in rounds: push, evict, sweep. Its thread runs them, or with
 * `manual` whoever needs one. The store's timer tells it the time, so it has none of its own.
 */
#pragma once

#include "remote/remote.h"

struct pusher;

/* NULL for a store that does not push continuously. The functions that take it then do nothing. */
static inline struct pusher *pusher_of(const struct lsm *db)
{
	return db_env(db)->backup.context;
}

/* Asks the server whether the store may push there. It sets the hooks, so call it before
 * db_start(). */
MUST_CHECK int pusher_attach(struct lsm *db, struct lsm_error *error);
MUST_CHECK int pusher_start(struct lsm *db);
/* Pushes what is left, for a bounded time, and warns if that is not enough. */
void pusher_finish(struct lsm *db);

/* Makes `space`, which is the host's view, that of a store that evicts. */
void pusher_adjust_space(struct lsm *db, struct lsm_space *space);

/* These three are only for a store that has a pusher. They take its mutex. */

/* Sets the fields that are about pushing. */
void pusher_report(struct pusher *pusher, struct lsm_remote_status *status);

/* These bracket an lsm_push() to the same remote. The first waits for a running round. */
void pusher_pause(struct pusher *pusher);
void pusher_resume(struct pusher *pusher, bool pushed);
