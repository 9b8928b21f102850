/*
 * The engine's flock says that a store is open, but not for how long. A daemon
 * that is closing adds an fcntl lock on the directory, which is independent of
 * the flock, is seen from every namespace, and cannot outlive its process.
 */
#include "fs_store.h"

#include "base/escape.h"
#include "failure.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define POLL_MS 5
/* umount returns before the daemon hears of it, and kill before the process is gone. */
#define GRACE_MS 3000

static struct flock closing_lock(short type)
{
	return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_len = 1 };
}

int fs_store_lock_closing(int directory)
{
	struct flock lock = closing_lock(F_RDLCK);

	return fcntl(directory, F_OFD_SETLK, &lock) < 0 ? -errno : 0;
}

static bool is_closing(int directory)
{
	struct flock lock = closing_lock(F_WRLCK);

	return fcntl(directory, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static bool is_held(int fd, bool shared)
{
	if (flock(fd, (shared ? LOCK_SH : LOCK_EX) | LOCK_NB) < 0)
		return errno == EWOULDBLOCK;

	flock(fd, LOCK_UN);
	return false;
}

/* Both of the locks in lsmfs-format(5). NFS wants a file writable for an exclusive one. */
static bool is_locked(int directory, bool read_only)
{
	int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, file;
	bool held;

	if (is_held(directory, read_only))
		return true;

	file = read_only ? -1 : openat(directory, "LOCK", flags | O_RDWR);
	if (file < 0) {
		read_only = true;
		file = openat(directory, "LOCK", flags | O_RDONLY);
	}
	if (file < 0)
		return false;

	held = is_held(file, read_only);
	close(file);
	return held;
}

static bool is_mounted(const char *store, struct lsm_error *error)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	const struct fs_mount *mount =
		fs_mounts_read(&mounts) == 0 ? fs_mounts_live_of(&mounts, store) : NULL;

	if (mount)
		describe(error, "%.220s is in use: it is mounted on %.220s; unmount it first",
			 escape(store).text, escape(mount->point).text);
	return mount;
}

static int wait_unlocked(int directory, const char *store, bool read_only, struct lsm_error *error)
{
	for (unsigned unexplained_ms = 0; is_locked(directory, read_only); usleep(POLL_MS * 1000)) {
		if (is_closing(directory))
			continue;
		if (unexplained_ms == 0 && is_mounted(store, error))
			return -EBUSY;

		unexplained_ms += POLL_MS;
		if (unexplained_ms > GRACE_MS)
			return fail_with(
				error, -EBUSY,
				"%.300s is in use by a tool, by a lazily unmounted file system, by "
				"a mount that is not visible here or by another machine; lslocks "
				"there names the process",
				escape(store).text);
	}
	return 0;
}

int fs_store_wait(const char *store, bool read_only, struct lsm_error *error)
{
	int directory = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int r;

	if (directory < 0)
		return 0;

	r = wait_unlocked(directory, store, read_only, error);
	close(directory);
	return r;
}

void fs_store_forget_unsent(const char *store)
{
	int directory = open(store, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (directory >= 0) {
		unlinkat(directory, FS_UNSENT_NAME, 0);
		close(directory);
	}
}
