#include "places.h"

#include "base/escape.h"
#include "fs_store.h"
#include "log/log.h"
#include "offsite.h"
#include "session/session.h"
#include "utab.h"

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

static int resolve_point(struct places *places, const char *argument)
{
	CLEANUP(freep) char *mounted = NULL;
	struct stat st;
	int r;

	r = fs_path_canonical(argument, &places->point);
	if (r < 0)
		return log_error(r, "mount point %s: %s", escape(argument).text, strerror(-r));

	r = find_mount(places->point, &mounted, &places->dead_mount, NULL);
	if (r < 0 || places->dead_mount)
		return MIN(r, 0);
	if (r > 0)
		return log_error(-EBUSY, "%s is in use: %s is mounted there; unmount it first",
				 escape(places->point).text, escape(mounted).text);

	r = stat(places->point, &st) < 0 ? -errno : S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
	if (r == -ENOENT)
		return log_error(r, "mount point %s does not exist; create it with mkdir",
				 escape(argument).text);
	if (r < 0)
		return log_error(r, "mount point %s: %s", escape(argument).text, strerror(-r));
	if (fs_store_is_certain(places->point))
		return log_error(-EINVAL,
				 "%s is a store, not a mount point; the order is `lsmfs STORE "
				 "MOUNTPOINT`",
				 escape(argument).text);

	places->hides_files = has_files(places->point);
	return 0;
}

static int resolve_implied_store(struct places *places, bool may_start_anew)
{
	struct lsm_error error;
	int r = fs_store_of_point(places->point, &places->store, &error);

	if (r > 0)
		return 0;
	if (r < 0 && !(r == -ENOMEDIUM && may_start_anew))
		return log_error(r, "%s%s", error.message,
				 r == -ENOMEDIUM ? "; -o create starts an empty one" : "");

	r = fs_store_default(places->point, &places->store);
	if (r < 0)
		return log_error(r, "cannot place the default store: %s; name a STORE",
				 strerror(-r));
	return 0;
}

static int resolve_store(struct places *places, const char *argument, bool may_start_anew)
{
	struct lsm_error error;
	int r;

	if (!argument)
		return resolve_implied_store(places, may_start_anew);

	if (s3_is_url(argument)) {
		places->store = strdup(argument);
		return places->store ? 0 : log_error(-ENOMEM, "out of memory");
	}

	r = fs_store_resolve(argument, &places->store, &error);
	if (r == -ENOMEDIUM && !may_start_anew)
		return log_error(r, "%s; -o create starts an empty one", error.message);
	if (r != -ENOENT && r != -ENOMEDIUM)
		return r < 0 ? log_error(r, "store %s", error.message) : 0;

	r = fs_path_canonical(argument, &places->store);
	if (r < 0)
		return log_error(r, "store %s: %s", escape(argument).text, strerror(-r));
	return 0;
}

/* Before a store is created. To delete one and start again is common, and only worth a warning. */
static int check_absence(struct places *places, bool may_start_anew)
{
	enum fs_absence absence = fs_history_explain_absence(places->store);

	if (absence == FS_STORE_UNPLUGGED && !may_start_anew)
		return log_error(-ENOMEDIUM,
				 "the disk of the store %s is not mounted; mount that, or give -o "
				 "create to start an empty store in its place",
				 escape(places->store).text);

	places->store_was_lost = absence != FS_STORE_UNKNOWN && !may_start_anew;
	return 0;
}

int places_resolve(struct places *places, const char *store, const char *point,
		   const struct options *options)
{
	CLEANUP(freep) char *home = NULL;
	bool may_create = options->create && !options->fs.lsm.read_only;
	bool may_start_anew = may_create && options_has_word(options_given(options), "create");
	int r;

	r = resolve_point(places, point);
	if (r < 0)
		return r;

	r = resolve_store(places, store, may_start_anew);
	if (r < 0)
		return r;

	if (fs_path_within(places->store, places->point))
		return log_error(
			-EINVAL,
			"store %s is inside its own mount point %s; name a STORE outside it",
			escape(places->store).text, escape(places->point).text);
	if (fs_path_within(places->point, places->store))
		return log_error(-EINVAL,
				 "mount point %s is inside its own store %s; choose another",
				 escape(places->point).text, escape(places->store).text);

	places->hides_history = fs_store_home(&home) == 0 && fs_path_within(home, places->point);
	return may_create && !fs_store_exists(places->store) ? check_absence(places, may_start_anew)
							     : 0;
}

void places_note_mounted(const struct places *places)
{
	struct escaped_text point = escape(places->point), store = escape(places->store);
	int r = 0;

	if (places->hides_files)
		log_line(LOG_WARNING,
			 "warning: %s is not empty; its files are hidden until it is "
			 "unmounted",
			 point.text);
	if (places->store_was_lost)
		log_line(LOG_WARNING,
			 "warning: the store that was at %s is gone, and this one is "
			 "empty",
			 store.text);

	if (!places->hides_history && !s3_is_url(places->store))
		r = fs_history_add(places->store, places->point);
	if (r < 0)
		log_line(LOG_NOTICE, "cannot remember that %s has the store %s: %s; keep naming it",
			 point.text, store.text, strerror(-r));
}

int places_forbid_symlinks(const struct places *places)
{
	struct mount_attr change = { .attr_set = MOUNT_ATTR_NOSYMFOLLOW };
	int r = mount_setattr(AT_FDCWD, places->point, 0, &change, sizeof(change)) < 0 ? -errno : 0;

	if (r < 0)
		return log_error(r, "cannot set nosymfollow on %s: %s", escape(places->point).text,
				 r == -EPERM ? "only root may; leave it out" : strerror(-r));
	return 0;
}

void places_release(struct places *places)
{
	free(places->point);
	free(places->store);
}

int places_clear_point(const struct places *places)
{
	struct session_error error;
	int r = places->dead_mount ? session_unmount(places->point, true, &error) : 0;

	if (r < 0)
		return log_error(r, "cannot clear the dead mount on %s: %s",
				 escape(places->point).text, error.message);
	return 0;
}

int places_find(struct places *places, const char *point)
{
	int r;

	r = fs_path_canonical(point, &places->point);
	if (r < 0)
		return log_error(r, "%s: %s", escape(point).text, strerror(-r));

	r = find_mount(places->point, &places->store, NULL, &places->mounter);
	if (r == 0)
		return log_error(-EINVAL, "%s is not an lsmfs mount point", escape(point).text);
	return MIN(r, 0);
}

bool places_is_mounted(const char *point)
{
	CLEANUP(freep) char *store = NULL;
	bool dead = false;

	return find_mount(point, &store, &dead, NULL) > 0 && !dead;
}

void places_await_close(const struct places *places)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	struct lsm_error in_use;

	if (fs_mounts_read(&mounts) == 0 && fs_mounts_of(&mounts, places->store))
		return;

	/* Another namespace, for one, keeps it open; what was asked is done all the same. */
	if (fs_store_wait(places->store, false, &in_use) < 0)
		log_line(LOG_NOTICE, "unmounted, but %s", in_use.message);
}

int places_unmount(const char *point)
{
	CLEANUP(places_release) struct places places = { 0 };
	struct session_error error;
	bool in_utab;
	int r;

	r = places_find(&places, point);
	if (r < 0)
		return r;

	in_utab = utab_lists(places.store, places.point);
	r = session_unmount(places.point, false, &error);
	if (r == -EBUSY)
		return log_error(r, "%s is busy; `fuser -vm` on it names the programs that use it",
				 escape(places.point).text);
	if (r < 0 && geteuid() != 0 && geteuid() != places.mounter)
		return log_error(r, "cannot unmount %s: only root or the user who mounted it may",
				 escape(places.point).text);
	if (r < 0)
		return log_error(r, "cannot unmount %s: %s", escape(places.point).text,
				 error.message);

	if (in_utab)
		utab_remove(places.point);
	places_await_close(&places);
	return offsite_report_unsent(places.store);
}
