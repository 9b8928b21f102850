/*
 * Pushes a store continuously, in rounds: push, evict, sweep. Its thread runs them, or with
 * `manual` whoever needs one. The store's timer tells it the time, so it has none of its own.
 */
#pragma once

#include "remote/remote.h"

/* These do nothing for a store that does not push continuously. */

/* Asks the server whether the store may push there. Call it before upkeep starts. */
MUST_CHECK int pusher_attach(struct lsm *db, struct lsm_error *error);
MUST_CHECK int pusher_start(struct lsm *db);
/* Pushes what is left, for a bounded time, and warns if that is not enough. */
void pusher_finish(struct lsm *db);
void pusher_free(struct lsm *db);

/* These may block, so call them with no lock held. */
void pusher_tick(struct lsm *db);
/* For lsm_step(): 1 if a round was due. */
int pusher_step(struct lsm *db);
/* For a writer: waits while the directory is too large, and eviction can help. */
void pusher_pace(struct lsm *db);
/* For a writer that found no room for `size` bytes: whether evicting made some. */
bool pusher_make_room(struct lsm *db, uint64_t size);

/* Makes `space`, which is the host's view, that of a store that evicts. */
void pusher_adjust_space(struct lsm *db, struct lsm_space *space);

/* These three are only for a store that has a pusher. They take its mutex. */

/* Sets the fields that are about pushing. */
void pusher_report(struct pusher *pusher, struct lsm_remote_status *status);

/* These bracket an lsm_push() to the same remote. The first waits for a running round. */
void pusher_pause(struct pusher *pusher);
void pusher_resume(struct pusher *pusher, bool pushed);
