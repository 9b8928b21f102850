#include "env/posix_lock.h"

#include "env/posix_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Without O_NONBLOCK, a FIFO under the name would hang the open. */
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK)

int posix_is_same_file(int directory, const char *name, int fd)
{
	struct statx named, held;

	/* Asking for no times spares NFS a flush, and the next write a fresh timestamp. */
	if (statx(directory, name, 0, STATX_INO, &named) < 0 ||
	    statx(fd, "", AT_EMPTY_PATH, STATX_INO, &held) < 0)
		return posix_error();

	return named.stx_ino == held.stx_ino && named.stx_dev_major == held.stx_dev_major &&
	       named.stx_dev_minor == held.stx_dev_minor;
}

static int try_flock(int fd, bool exclusive)
{
	if (flock(fd, (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
		return 0;
	return errno == EWOULDBLOCK ? -EBUSY : posix_error();
}

/* NFS grants an exclusive lock only on a file that is open for writing. */
static int open_for_writer(struct posix_lock *lock, int directory)
{
	lock->file = openat(directory, LOCK_FILE_NAME, OPEN_FLAGS | O_RDWR);
	if (lock->file < 0 && errno == ENOENT) {
		lock->file = openat(directory, LOCK_FILE_NAME,
				    OPEN_FLAGS | O_RDWR | O_CREAT | O_EXCL, 0600);
		lock->created = lock->file >= 0;
	}
	if (lock->file >= 0)
		return 0;
	return errno == EEXIST ? -EBUSY : posix_error();
}

static int lock_file(struct posix_lock *lock, int directory, bool exclusive)
{
	int r = exclusive ? open_for_writer(lock, directory) : 0;

	/* A store must open on a full disk, and be checked on one that cannot be written. */
	if (r < 0 && r != -ENOSPC && r != -EROFS && r != -EACCES)
		return r;

	if (lock->file < 0) {
		exclusive = false;
		lock->file = openat(directory, LOCK_FILE_NAME, OPEN_FLAGS | O_RDONLY);
		if (lock->file < 0)
			return errno == ENOENT ? 0 : posix_error();
	}

	r = try_flock(lock->file, exclusive);
	if (r == -EBUSY)
		lock->created = false;
	if (r < 0)
		return r;

	/* The last holder may have removed it since the open. */
	r = posix_is_same_file(directory, LOCK_FILE_NAME, lock->file);
	return r == 0 || r == -ENOENT ? -EBUSY : MIN(r, 0);
}

int posix_lock_acquire(struct posix_lock *lock, int directory, bool exclusive)
{
	int r = try_flock(directory, exclusive);

	if (r < 0)
		return r;

	r = lock_file(lock, directory, exclusive);
	if (r < 0)
		posix_lock_release(lock, directory);
	return r;
}

void posix_lock_release(struct posix_lock *lock, int directory)
{
	if (lock->file >= 0) {
		if (lock->created && (!lock->used || faccessat(directory, "MANIFEST", F_OK, 0) < 0))
			unlinkat(directory, LOCK_FILE_NAME, 0);
		/* FUSE would pass on the close only some time later. */
		flock(lock->file, LOCK_UN);
		close(lock->file);
	}
	flock(directory, LOCK_UN);
	*lock = (struct posix_lock){ .file = -1 };
}
