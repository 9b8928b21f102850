#include "mount/unmount.h"

#include "base/escape.h"
#include "fs_store.h"
#include "log/log.h"
#include "mount/remote_mount.h"
#include "mount/utab.h"
#include "session/session.h"

#include <fcntl.h>
#include <unistd.h>

#define UNMOUNT_TRIES 10
#define UNMOUNT_PAUSE_US 30000

void mount_await_close(const struct mount_paths *paths)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	struct lsm_error in_use;

	if (fs_mounts_read(&mounts) == 0 && fs_mounts_of(&mounts, paths->store))
		return;

	/* Another namespace, for one, keeps it open; what was asked is done all the same. */
	if (fs_store_wait(paths->store, false, &in_use) < 0)
		log_line(LOG_NOTICE, "unmounted, but %s", in_use.message);
}

/* As against a daemon that does not know the request, or does not take it from this user. */
static bool is_lost_write(int error)
{
	return error == EIO || error == ENOSPC || error == ENOMEM;
}

int mount_write_back(const struct mount_paths *paths)
{
	/* This fails for a dead mount and for a stranger, and the unmount deals with both. */
	int root = open(paths->point, O_RDONLY | O_DIRECTORY | O_CLOEXEC), r;

	if (root < 0)
		return 0;

	r = syncfs(root) < 0 ? -errno : 0;
	/* syncfs only queues the writes, and only fsync tells of a store that has failed. */
	if ((ioctl(root, SESSION_IOC_WRITE_BACK) < 0 && is_lost_write(errno)) ||
	    (fsync(root) < 0 && is_lost_write(errno)))
		r = r ?: -errno;
	close(root);
	if (r == 0 || r == -ENOTCONN)
		return 0;
	return log_error(r,
			 "%s: cached writes were lost: %s; check the files that were written last",
			 escape(paths->point).text, strerror(-r));
}

/* `lsmctl top` and its like hold the mount for a moment at a time. */
static int unmount_patiently(const char *point, struct session_error *error)
{
	int r = session_unmount(point, false, error);

	for (unsigned tries = 1; r == -EBUSY && tries < UNMOUNT_TRIES; tries++) {
		usleep(UNMOUNT_PAUSE_US);
		r = session_unmount(point, false, error);
	}
	return r;
}

int mount_detach_and_wait(const char *point)
{
	CLEANUP(mount_paths_release) struct mount_paths paths = { 0 };
	struct session_error error;
	bool in_utab;
	int r, written;

	r = mount_paths_find(&paths, point);
	if (r < 0)
		return r;

	written = mount_write_back(&paths);
	in_utab = utab_lists(paths.store, paths.point);
	r = unmount_patiently(paths.point, &error);
	if (r == -EBUSY)
		return log_error(r, "%s is busy; `fuser -vm` on it names the programs that use it",
				 escape(paths.point).text);
	if (r < 0 && geteuid() != 0 && geteuid() != paths.mounter)
		return log_error(r, "cannot unmount %s: only root or the user who mounted it may",
				 escape(paths.point).text);
	if (r < 0)
		return log_error(r, "cannot unmount %s: %s", escape(paths.point).text,
				 error.message);

	if (in_utab)
		utab_remove(paths.point);
	mount_await_close(&paths);
	return remote_mount_report_unsent(paths.store) ?: written;
}
