/*
 * Pushes a store continuously, in rounds: push, evict, sweep. One round runs at a time, on the
 * pusher's thread or, with `manual`, on the thread that needs it. The thread has no timeout: the
 * store's timer wakes it when a round is due.
 */
#pragma once

#include "backup/backup.h"

/* NULL while the store does not push continuously. A pusher stays valid until the close. */
struct pusher *pusher_of(const struct lsm *db);

/* For backup_attach(): makes one that has no remote, and sets the hooks. */
MUST_CHECK int pusher_new(struct lsm *db, struct pusher **ret);
/* Gives it the remote of the store's options, and reads the head. */
MUST_CHECK int pusher_attach(struct pusher *pusher, struct lsm_error *error);
/* Cancels a running round. It takes NULL. */
void pusher_free(struct pusher *pusher);

/* ---- For any store: without a pusher they do nothing ---- */

/* Starts the thread, unless the store is `manual`. */
MUST_CHECK int pusher_start(struct lsm *db);
/* Pushes what is left, for a bounded time, and warns if that is not enough. */
void pusher_finish(struct lsm *db);

/* Makes `space` go by the capacity alone: the host does not bound a store that evicts. */
void pusher_adjust_space(struct lsm *db, struct lsm_space *space);

/* How many bytes of fetched files eviction spares; UINT64_MAX if it takes none. */
uint64_t pusher_room_to_spare(struct lsm *db);

/* ---- For a store that has a pusher ---- */

/* Sets the fields that are about pushing. */
void pusher_report(struct pusher *pusher, struct lsm_remote_status *status);

/* Before an lsm_push() to the same remote: waits for a running round, and holds off others. */
void pusher_pause(struct pusher *pusher);
/* After it. If it `pushed`, the store is the writer again, and a round is due. */
void pusher_resume(struct pusher *pusher, bool pushed);
