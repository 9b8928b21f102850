/* The mount point and the store that a command line means. Failures are logged. */
#pragma once

#include "mount/options.h"

#include <stdbool.h>
#include <sys/types.h>

/* Zero-initialise it. */
struct mount_paths {
	char *point, *store; /* canonical */
	char *snapshot;      /* for a mount of one: its source in the mount table */
	bool dead_mount;     /* a crash left one on `point` */
	bool hides_files;    /* `point` is not empty */
	bool store_was_lost; /* `store` was mounted before, and is to be made anew */
	bool hides_history;  /* the mount history lies under `point` */
	uid_t mounter;       /* after mount_paths_find() */
};

/* Resolves and checks both, and changes nothing. `store` is NULL for the default. */
MUST_CHECK int mount_paths_resolve(struct mount_paths *paths, const char *store, const char *point,
				   const struct options *options);
void mount_paths_release(struct mount_paths *paths);

/* Sets `snapshot`, unless `name` is empty. That is logged, so an encrypted store hides `name`. */
MUST_CHECK int mount_paths_name_snapshot(struct mount_paths *paths, const char *name,
					 bool is_encrypted);

static inline const char *mount_source(const struct mount_paths *paths)
{
	return paths->snapshot ?: paths->store;
}

/* Once the mount works: enters it in the mount history, and warns of what it replaced. */
void mount_record(const struct mount_paths *paths);

/* Sets nosymfollow on the new mount, which libfuse cannot. */
MUST_CHECK int mount_forbid_symlinks(const struct mount_paths *paths);

/* Finds the lsmfs mount on `point`, live or dead. */
MUST_CHECK int mount_paths_find(struct mount_paths *paths, const char *point);

/* Whether a live lsmfs mount is on the canonical `point`. */
bool mount_is_live(const char *point);

/* Removes the dead mount, if there is one. */
MUST_CHECK int mount_remove_dead(const struct mount_paths *paths);
