#include "places.h"

#include "base/escape.h"
#include "fs_store.h"
#include "log.h"
#include "offsite.h"
#include "session/session.h"
#include "utab.h"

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
	return 0;
}

static int resolve_store(struct places *places, const char *argument)
{
	struct lsm_error error;
	int r;

	if (!argument) {
		r = fs_store_default(places->point, &places->store);
		if (r < 0)
			return log_error(r, "cannot place the default store: %s; name a STORE",
					 strerror(-r));
		return 0;
	}

	if (s3_is_url(argument)) {
		places->store = strdup(argument);
		return places->store ? 0 : log_error(-ENOMEM, "out of memory");
	}

	r = fs_store_resolve(argument, &places->store, &error);
	if (r != -ENOENT)
		return r < 0 ? log_error(r, "store %s", error.message) : 0;

	r = fs_path_canonical(argument, &places->store);
	if (r < 0)
		return log_error(r, "store %s: %s", escape(argument).text, strerror(-r));
	return 0;
}

int places_resolve(struct places *places, const char *store, const char *point)
{
	int r;

	r = resolve_point(places, point);
	if (r < 0)
		return r;

	r = resolve_store(places, store);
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
