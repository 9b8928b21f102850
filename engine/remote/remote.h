/*
 * A store's side of object storage: the formats of a remote, what the store remembers of each,
 * and the tier that reads evicted files back as if they were in the directory.
 *
 * Invariant: a server that cannot be reached gives an error of its own, which nothing takes for
 * damage. The engine below knows this component only by the hooks of env/hooks.h.
 */
#pragma once

#include "db/db.h"
#include "lsm_remote.h"

#include <pthread.h>

/* The cache of evicted bytes gets one part in this many of `local_size`. */
#define CACHE_SHARE 4

struct tier;

struct remote {
	struct lsm *db;
	struct lsm_remote_options options; /* the defaults, if none were given */
	bool was_given;
	char *settings;              /* what those point to */
	struct tier *tier;           /* NULL unless files are evicted, or may be */
	pthread_mutex_t push_mutex;  /* one lsm_push() at a time; before all other locks */
	pthread_mutex_t state_mutex; /* for changes to the file REMOTE */
	_Atomic uint64_t losses;     /* that were noted; raised under that mutex */
};

static inline struct remote *remote_of(const struct lsm *db)
{
	return db_env(db)->remote.context;
}

/* These return -EINVAL for options that are wrong. */
MUST_CHECK int remote_options_check(const struct lsm_options *options, struct lsm_error *error);
MUST_CHECK int transfer_options_check(const struct lsm_transfer_options *options,
				      struct lsm_error *error);

/* For a store that is not in use: only the way to its evicted files. `given` may be NULL. */
struct lsm_remote_options remote_options_offline(const struct lsm_remote_options *given);

/* db_new() and db_prepare(), with the store's remote put in place between them. */
MUST_CHECK int remote_prepare_store(const char *path, const struct lsm_options *options,
				    bool unfinished, struct lsm **ret, struct lsm_error *error);

/* Sets the fields that are not about pushing, and zeroes the rest. */
void remote_report(struct lsm *db, struct lsm_remote_status *ret);

/* What the store's files take on the disk. */
uint64_t local_file_bytes(struct lsm *db);
