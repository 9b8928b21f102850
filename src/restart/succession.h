/*
 * A daemon's side of a handover: leaving the mount to a successor, and taking it over.
 *
 * A daemon that leaves pauses its session, syncs the log, and ends without closing the store. So
 * its successor starts just as after a crash, and no handover waits for a flush or a push.
 * Failures are logged, or else left in `error` without escaping.
 */
#pragma once

#include "ops/ops.h"
#include "restart/handover.h"

/* Zero-initialise it, and adopt the handover if there is one. It must stay where it is. */
struct succession {
	struct handover handover;   /* made when it is first needed */
	struct lsm_handover engine; /* for the store's options */
	char program[PATH_MAX];     /* after succession_init(), in the first daemon */

	/* For the first daemon to set, before it leaves. */
	bool supervised, detached, in_utab;

	/* Adds the options and the secrets to a new record. */
	int (*bequeath)(void *context, struct handover *handover);
	/* For a bucket or a snapshot: fails if not even this program could open that again. */
	int (*check_bucket)(void *context, struct lsm_error *error);
	void *context;
};

/* Whether this daemon has had a predecessor. */
static inline bool succession_is_heir(const struct succession *succession)
{
	return succession->engine.taken_over;
}

/* Before the process leaves its working directory. */
void succession_init(struct succession *succession);

/* ---- For an heir, in this order ---- */

/* In place of a mount. */
MUST_CHECK int succession_configure(struct succession *succession, struct session_config *config);

/* Straight after the store is opened. */
MUST_CHECK int succession_inherit(struct succession *succession, struct volume *volume);

/* In place of session_start(). */
MUST_CHECK int succession_start(struct succession *succession, struct volume *volume);

/* ---- Leaving ---- */

/* Stops serving, and fills in the record. After a failure the daemon serves on. */
MUST_CHECK int succession_prepare(struct succession *succession, struct volume *volume,
				  struct lsm_error *error);

/* After that: ends the daemon. If it returns, the daemon serves on. */
MUST_CHECK int succession_leave(struct succession *succession, struct volume *volume,
				struct lsm_error *error);

/* Does both for the request of lsmctl that has woken the session. Returns if that is refused. */
void succession_restart(struct succession *succession, struct volume *volume);

/* Once the session is freed: tells the supervisor that no successor is wanted. */
void succession_end(struct succession *succession);
