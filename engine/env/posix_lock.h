/*
 * A store's lock: a flock on its directory and another on a file in it.
 *
 * Release 0.1 knows only the first, which is also all that a reader gets where no writer has
 * made the file yet. Only the second is seen by other machines through NFS, SMB or FUSE.
 */
#pragma once

#include "base/macros.h"

#include <stdatomic.h>
#include <stdbool.h>

#define LOCK_FILE_NAME "LOCK"

struct posix_lock {
	int file;         /* -1 if only the directory is locked, or nothing */
	bool created;     /* the file, by this holder */
	atomic_bool used; /* the holder has opened a file for writing */
};

/* Does not wait: -EBUSY if another holder is in the way. A shared lock writes nothing. */
MUST_CHECK int posix_lock_acquire(struct posix_lock *lock, int directory, bool exclusive);

/*
 * A file of this holder's making stays only in a store that was written to, so that a refused
 * open or a failed fork leaves nothing behind.
 */
void posix_lock_release(struct posix_lock *lock, int directory);

/* Returns 1 if `name` leads to the open file `fd`, 0 if to another, or -errno. */
MUST_CHECK int posix_is_same_file(int directory, const char *name, int fd);
