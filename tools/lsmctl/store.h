/* What the commands on whole stores share. Failures are told to the user. */
#pragma once

#include "common/progress.h"
#include "fs_key.h"
#include "fs_store.h"

struct phase_progress {
	struct progress progress;
	const char *phase;
};

/* An lsm_progress_fn whose context is a `struct phase_progress`. */
int phase_progress_show(void *context, uint64_t done, uint64_t total);
/* An event callback with the same context, which shows warnings. */
void phase_progress_warn(void *shown, const struct lsm_event *event);

/* The directory that a STORE argument means, to free(). */
MUST_CHECK int store_resolve(const char *argument, char **ret);

/* The same. `for_a_part` ends the message for a path that lies within a mount and is no store. */
MUST_CHECK int store_resolve_whole(const char *argument, const char *for_a_part, char **ret);

/* Checks the caller's right to an unmounted store, and waits if it is closing. */
MUST_CHECK int store_approach(const char *store, bool read_only);

/* store_approach(), and then the store's key if it is encrypted. */
MUST_CHECK int store_unlock(const char *store, bool read_only, const struct fs_key_source *source,
			    struct lsm_master_key **ret);

/* For a mounted store, which needs no key: whoever gives one must learn if it is plain. */
MUST_CHECK int store_check_key_given(const char *store, const struct fs_key_source *source);

/*
 * Root's copy of a user's store must be that user's, not least as a fork shares its files, and the
 * engine gives new files to the directory's owner. Returns whether it made the directory `path`;
 * the copy reports what is wrong.
 */
bool store_make_for_owner(const char *store, const char *path);

/* Enters a store that was just made in the mount history, for `lsmctl list`. */
void store_remember(const char *store);
