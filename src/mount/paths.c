#include "mount/paths.h"

#include "base/escape.h"
#include "fs_store.h"
#include "log/log.h"
#include "remote_address.h"
#include "s3.h"
#include "session/session.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

/*
 * Returns 1 with the store of the lsmfs mount on the canonical `point`, or 0 if there is none.
 * `dead` and `mounter` may be NULL.
 */
static int find_mount(const char *point, char **store, bool *dead, uid_t *mounter)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	const struct fs_mount *mount;
	int r = fs_mounts_read(&mounts);

	if (r < 0)
		return log_error(r, "cannot read the mount table: %s", strerror(-r));

	mount = fs_mounts_at(&mounts, point);
	if (!mount)
		return 0;

	*store = strdup(mount->store);
	if (!*store)
		return log_error(-ENOMEM, "out of memory");
	if (dead)
		*dead = fs_mount_dead(mount);
	if (mounter)
		*mounter = mount->owner;
	return 1;
}

static bool has_files(const char *path)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;
	bool found = false;

	if (!directory)
		return false;

	while (!found && (entry = readdir(directory)))
		found = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
	closedir(directory);
	return found;
}

static int resolve_point(struct mount_paths *paths, const char *argument)
{
	CLEANUP(freep) char *mounted = NULL;
	struct stat st;
	int r;

	r = fs_path_canonical(argument, &paths->point);
	if (r < 0)
		return log_error(r, "mount point %s: %s", escape(argument).text, strerror(-r));

	r = find_mount(paths->point, &mounted, &paths->dead_mount, NULL);
	if (r < 0 || paths->dead_mount)
		return MIN(r, 0);
	if (r > 0)
		return log_error(-EBUSY, "%s is in use: %s is mounted there; unmount it first",
				 escape(paths->point).text, escape(mounted).text);

	r = stat(paths->point, &st) < 0 ? -errno : S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
	if (r == -ENOENT)
		return log_error(r, "mount point %s does not exist; create it with mkdir",
				 escape(argument).text);
	if (r < 0)
		return log_error(r, "mount point %s: %s", escape(argument).text, strerror(-r));
	if (fs_store_is_certain(paths->point) || names_remote(paths->point))
		return log_error(-EINVAL,
				 "%s is a %s, not a mount point; the order is `lsmfs STORE "
				 "MOUNTPOINT`",
				 escape(argument).text,
				 names_remote(paths->point) ? "backup" : "store");

	paths->hides_files = has_files(paths->point);
	return 0;
}

static int resolve_implied_store(struct mount_paths *paths, bool may_start_anew)
{
	struct lsm_error error;
	int r = fs_store_of_point(paths->point, &paths->store, &error);

	if (r > 0)
		return 0;
	if (r < 0 && !(r == -ENOMEDIUM && may_start_anew))
		return log_error(r, "%s%s", error.message,
				 r == -ENOMEDIUM ? "; -o create starts an empty one" : "");

	r = fs_store_default(paths->point, &paths->store);
	if (r < 0)
		return log_error(r, "cannot place the default store: %s; name a STORE",
				 strerror(-r));
	return 0;
}

static int resolve_store(struct mount_paths *paths, const char *argument, bool may_start_anew)
{
	struct lsm_error error;
	int r;

	if (!argument)
		return resolve_implied_store(paths, may_start_anew);

	if (s3_is_url(argument)) {
		paths->store = strdup(argument);
		return paths->store ? 0 : log_error(-ENOMEM, "out of memory");
	}

	r = names_remote(argument) ? -ENOENT : fs_store_resolve(argument, &paths->store, &error);
	if (r == -ENOMEDIUM && !may_start_anew)
		return log_error(r, "%s; -o create starts an empty one", error.message);
	if (r != -ENOENT && r != -ENOMEDIUM)
		return r < 0 ? log_error(r, "store %s", error.message) : 0;

	r = fs_path_canonical(argument, &paths->store);
	if (r < 0)
		return log_error(r, "store %s: %s", escape(argument).text, strerror(-r));
	return 0;
}

/* Before a store is created. To delete one and start again is common, and only worth a warning. */
static int check_absence(struct mount_paths *paths, bool may_start_anew)
{
	enum fs_absence absence = fs_history_explain_absence(paths->store);

	if (absence == FS_STORE_UNPLUGGED && !may_start_anew)
		return log_error(-ENOMEDIUM,
				 "the disk of the store %s is not mounted; mount that, or give -o "
				 "create to start an empty store in its place",
				 escape(paths->store).text);

	paths->store_was_lost = absence != FS_STORE_UNKNOWN && !may_start_anew;
	return 0;
}

int mount_paths_resolve(struct mount_paths *paths, const char *store, const char *point,
			const struct options *options)
{
	CLEANUP(freep) char *home = NULL;
	bool may_create = options->create && !options->fs.lsm.read_only;
	bool may_start_anew = may_create && options_has_word(options_given(options), "create");
	int r;

	r = resolve_point(paths, point);
	if (r < 0)
		return r;

	r = resolve_store(paths, store, may_start_anew);
	if (r < 0)
		return r;

	if (fs_path_within(paths->store, paths->point))
		return log_error(
			-EINVAL,
			"store %s is inside its own mount point %s; name a STORE outside it",
			escape(paths->store).text, escape(paths->point).text);
	if (fs_path_within(paths->point, paths->store))
		return log_error(-EINVAL,
				 "mount point %s is inside its own store %s; choose another",
				 escape(paths->point).text, escape(paths->store).text);

	paths->hides_history = fs_store_home(&home) == 0 && fs_path_within(home, paths->point);
	return may_create && !fs_store_exists(paths->store) ? check_absence(paths, may_start_anew)
							    : 0;
}

int mount_paths_name_snapshot(struct mount_paths *paths, const char *name, bool is_encrypted)
{
	if (!*name || asprintf(&paths->snapshot, "%s" FS_SNAPSHOT_SOURCE_INFIX "%s", paths->store,
			       is_encrypted ? "hidden" : name) >= 0)
		return 0;

	paths->snapshot = NULL;
	return log_error(-ENOMEM, "out of memory");
}

void mount_record(const struct mount_paths *paths)
{
	struct escaped_text point = escape(paths->point), store = escape(paths->store);
	int r = 0;

	if (paths->hides_files)
		log_line(LOG_WARNING,
			 "warning: %s is not empty; its files are hidden until it is "
			 "unmounted",
			 point.text);
	if (paths->store_was_lost)
		log_line(LOG_WARNING,
			 "warning: the store that was at %s is gone, and this one is "
			 "empty",
			 store.text);

	if (!paths->hides_history && !paths->snapshot && !names_remote(paths->store))
		r = fs_history_add(paths->store, paths->point);
	if (r < 0)
		log_line(LOG_NOTICE, "cannot remember that %s has the store %s: %s; keep naming it",
			 point.text, store.text, strerror(-r));
}

int mount_forbid_symlinks(const struct mount_paths *paths)
{
	struct mount_attr change = { .attr_set = MOUNT_ATTR_NOSYMFOLLOW };
	int r = mount_setattr(AT_FDCWD, paths->point, 0, &change, sizeof(change)) < 0 ? -errno : 0;

	if (r < 0)
		return log_error(r, "cannot set nosymfollow on %s: %s", escape(paths->point).text,
				 r == -EPERM ? "only root may; leave it out" : strerror(-r));
	return 0;
}

void mount_paths_release(struct mount_paths *paths)
{
	free(paths->point);
	free(paths->store);
	free(paths->snapshot);
}

int mount_remove_dead(const struct mount_paths *paths)
{
	struct session_error error;
	int r = paths->dead_mount ? session_unmount(paths->point, true, &error) : 0;

	if (r < 0)
		return log_error(r, "cannot clear the dead mount on %s: %s",
				 escape(paths->point).text, error.message);
	return 0;
}

int mount_paths_find(struct mount_paths *paths, const char *point)
{
	int r;

	r = fs_path_canonical(point, &paths->point);
	if (r < 0)
		return log_error(r, "%s: %s", escape(point).text, strerror(-r));

	r = find_mount(paths->point, &paths->store, NULL, &paths->mounter);
	if (r == 0)
		return log_error(-EINVAL, "%s is not an lsmfs mount point", escape(point).text);
	return MIN(r, 0);
}

bool mount_is_live(const char *point)
{
	CLEANUP(freep) char *store = NULL;
	bool dead = false;

	return find_mount(point, &store, &dead, NULL) > 0 && !dead;
}
