/*
 * Pushes a store continuously, in rounds: push, evict, sweep. Its thread runs them, or with
 * `manual` whoever needs one. The store's timer tells it the time, so it has none of its own.
 */
#pragma once

#include "remote/push/session.h"

/* The cache gets one part in this many of `local_size`. */
#define CACHE_SHARE 4

/* What the store's files take on the disk. */
uint64_t local_file_bytes(struct lsm *db);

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

/* ---- For the rest of this folder ---- */

struct pusher {
	struct lsm *db;
	struct session session; /* for whoever has set `running` */
	pthread_t thread;
	bool has_thread;
	atomic_bool stopping;

	/* Of local_file_bytes(): a round starts above `trigger`, and writers wait above `limit`. */
	_Atomic uint64_t target, trigger, limit;

	pthread_mutex_t mutex; /* guards the rest; never held across I/O */
	pthread_cond_t changed;
	bool running, wanted, pausing;
	bool must_confirm; /* the next round reads the head, even if nothing changed */
	bool must_commit;  /* and this one commits */
	bool must_evict_all;
	bool stuck; /* the last round evicted nothing */
	uint64_t rounds_begun, rounds_ended, evictions;
	uint64_t budgeted_bytes; /* the store's, when the three marks above were set */
	/*
	 * A round that begins above `limit` may take hours, and frees nothing until its end.
	 * Writers go on meanwhile until the whole store has `granted_bytes`, which rises with what
	 * is sent.
	 */
	uint64_t start_bytes, backlog_bytes, granted_bytes;

	uint64_t pushed_round; /* the number of the last that pushed, from 1 */
	struct stamp pushed;
	/* When the store last had no writes, and no change at all, beyond what is pushed. */
	uint64_t current_ns, unchanged_ns;
	uint64_t unsent_segment, unsent_file; /* the first numbers past the head's */
	uint64_t done_bytes, total_bytes;     /* of the round that is running */

	uint64_t retry_ns, retry_delay_ns;
	uint64_t sweep_due_s, sweep_not_before_ns;
	bool sweep_failed;
	struct lsm_remote_status status; /* the fields that only rounds change */
};

/* Under the mutex, which it drops. No round may be running. */
void pusher_run_round(struct pusher *pusher);
/* Takes note of the session's head. Under the mutex. */
void pusher_note_head(struct pusher *pusher);
/* Records and announces the failure that the session met. It takes the mutex. */
void pusher_note_failure(struct pusher *pusher, int r);
/* Sets `target`, `trigger` and `limit` anew. Under the mutex. */
void pusher_budget(struct pusher *pusher);

/* Under the mutex. */
static inline bool pusher_has_all(const struct pusher *pusher, struct stamp stamp)
{
	return pusher->pushed_round > 0 && stamp_covers(pusher->pushed, stamp);
}

static inline bool pusher_is_unchanged(const struct pusher *pusher, struct stamp stamp)
{
	return pusher_has_all(pusher, stamp) && pusher->pushed.edits >= stamp.edits;
}

void pusher_report(struct pusher *pusher, struct lsm_remote_status *status);

/* These bracket an lsm_push() to the same remote. */
void pusher_pause(struct pusher *pusher);
void pusher_resume(struct pusher *pusher, bool pushed);
