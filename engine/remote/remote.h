/*
 * What an open store keeps for its remotes, and the places where the rest of the engine meets
 * them. `push_mutex` and a pusher's rounds come before all of the store's locks.
 */
#pragma once

#include "base/macros.h"
#include "lsm_remote.h"

#include <pthread.h>

/* The cache of evicted bytes gets one part in this many of `local_size`. */
#define CACHE_SHARE 4

struct pusher;
struct tier;

struct remote {
	struct lsm_remote_options options; /* the defaults, if none were given */
	char *settings;                    /* what those point to */
	struct tier *tier;                 /* NULL unless files are evicted, or may be */
	struct pusher *pusher;             /* NULL unless it pushes continuously */
	pthread_mutex_t push_mutex;        /* one lsm_push() at a time */
	pthread_mutex_t ties_mutex;        /* for changes to the file REMOTE */
	_Atomic uint64_t losses; /* calls of remote_note_loss(); raised under that mutex */
};

/* These return -EINVAL for options that are wrong. */
MUST_CHECK int remote_options_check(const struct lsm_options *options, struct lsm_error *error);
MUST_CHECK int transfer_options_check(const struct lsm_transfer_options *options,
				      struct lsm_error *error);

/* For a store that is not in use: only the way to its evicted files. `given` may be NULL. */
struct lsm_remote_options remote_options_offline(const struct lsm_remote_options *given);

/* In the order in which an open calls them. */
void remote_init(struct lsm *db);
MUST_CHECK int remote_prepare(struct lsm *db, const struct lsm_remote_options *given);
/* -EREMOTE if files are evicted. */
MUST_CHECK int remote_refuse_evicted(struct lsm *db, struct lsm_error *error);
MUST_CHECK int remote_start_writing(struct lsm *db);
/* After all of the store's files are closed. */
void remote_release(struct lsm *db);

/* Call it before keys are given up: a remote may still have them, so no push may replace it. */
MUST_CHECK int remote_note_loss(struct lsm *db);

/* Whether evicted bytes can be read, as far as is known. */
bool remote_is_reachable(struct lsm *db);

/* What the store's files take on the disk. */
uint64_t local_file_bytes(struct lsm *db);
