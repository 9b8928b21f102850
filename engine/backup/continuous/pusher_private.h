/* What the parts of the pusher share. */
#pragma once

#include "backup/continuous/pusher.h"
#include "backup/push/session.h"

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
	 * Writers may add `granted_bytes` meanwhile, which rises with what is sent.
	 */
	uint64_t granted_bytes;
	uint64_t start_local_bytes, start_used_bytes; /* when the round began */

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

static inline uint64_t pusher_now_ns(const struct pusher *pusher)
{
	return env_now_ns(db_env(pusher->db));
}

/* Records and announces the failure that the session met. It takes the mutex. */
void pusher_note_failure(struct pusher *pusher, int r);
/* Cancels a running round, and ends the thread. It takes the mutex. */
void pusher_stop(struct pusher *pusher);

/* For the hooks of these names. */
bool pusher_hold_back(void *context);
bool pusher_make_room(void *context, uint64_t size);

/* ---- The rest is called under the mutex. ---- */

bool pusher_is_due(struct pusher *pusher);
/* It drops the mutex meanwhile. No round may be running. */
void pusher_run_round(struct pusher *pusher);
/* Takes note of the session's head. */
void pusher_note_head(struct pusher *pusher);

/* Sets `target`, `trigger` and `limit` anew. */
void pusher_budget(struct pusher *pusher);
/* Sets `granted_bytes`, now that the round has sent so much. */
void pusher_grant(struct pusher *pusher, uint64_t sent_bytes);

static inline bool pusher_has_all(const struct pusher *pusher, struct stamp stamp)
{
	return pusher->pushed_round > 0 && stamp_covers(pusher->pushed, stamp);
}

static inline bool pusher_is_unchanged(const struct pusher *pusher, struct stamp stamp)
{
	return pusher_has_all(pusher, stamp) && pusher->pushed.edits >= stamp.edits;
}
