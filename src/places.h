/* The mount point and the store that a command line means. Failures are logged. */
#pragma once

#include "options.h"

#include <stdbool.h>
#include <sys/types.h>

/* Zero-initialise it. */
struct places {
	char *point, *store; /* canonical */
	bool dead_mount;     /* a crash left one on `point` */
	bool hides_files;    /* `point` is not empty */
	bool store_was_lost; /* `store` was mounted before, and is to be made anew */
	bool hides_history;  /* the mount history lies under `point` */
	uid_t mounter;       /* after places_find() */
};

/* Resolves and checks both, and changes nothing. `store` is NULL for the default. */
MUST_CHECK int places_resolve(struct places *places, const char *store, const char *point,
			      const struct options *options);
void places_release(struct places *places);

/* Once the mount works: enters it in the mount history, and warns of what it replaced. */
void places_note_mounted(const struct places *places);

/* Sets nosymfollow on the new mount, which libfuse cannot. */
MUST_CHECK int places_forbid_symlinks(const struct places *places);

/* Finds the lsmfs mount on `point`, live or dead. */
MUST_CHECK int places_find(struct places *places, const char *point);

/* Whether a live lsmfs mount is on the canonical `point`. */
bool places_is_mounted(const char *point);

/* Removes the dead mount, if there is one. */
MUST_CHECK int places_clear_point(const struct places *places);

/* After an unmount: waits until the store is closed, unless it is mounted elsewhere too. */
void places_await_close(const struct places *places);

/* Unmounts `point`, and waits until its store is closed. */
MUST_CHECK int places_unmount(const char *point);
