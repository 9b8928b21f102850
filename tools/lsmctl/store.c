#include "lsmctl/store.h"

#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <fcntl.h>
#include <unistd.h>

int phase_progress_show(void *context, uint64_t done, uint64_t total)
{
	struct phase_progress *shown = context;

	progress_show(&shown->progress, shown->phase, done, total);
	return 0;
}

void phase_progress_warn(void *shown, const struct lsm_event *event)
{
	if (event->kind != LSM_EVENT_WARNING)
		return;

	progress_clear(&((struct phase_progress *)shown)->progress);
	complain("warning: %s", escape(event->text).text);
}

int store_resolve_whole(const char *argument, const char *for_a_part, char **ret)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	const struct fs_mount *mount = NULL;
	struct lsm_error error;
	int r = fs_store_resolve(argument, ret, &error);

	if (r < 0)
		return fail(r, "%s", error.message);

	if (!fs_store_exists(*ret) && fs_mounts_read(&mounts) == 0)
		mount = mount_above(&mounts, *ret);
	if (!mount)
		return 0;

	free(TAKE(*ret));
	return fail(-EINVAL,
		    "%s is only a part of a mount; this command takes a whole mount, so give %s%s",
		    escape(argument).text, escape(mount->point).text, for_a_part);
}

int store_resolve(const char *argument, char **ret)
{
	return store_resolve_whole(argument, "", ret);
}

int store_approach(const char *store, bool read_only)
{
	struct lsm_error error;
	struct stat status;
	int r;

	if (geteuid() != 0 && stat(store, &status) == 0 && status.st_uid != geteuid())
		return refuse_stranger(store);

	r = fs_store_wait(store, read_only, &error);
	return r < 0 ? fail(r, "%s", error.message) : 0;
}

int store_unlock(const char *store, bool read_only, const struct fs_key_source *source,
		 struct lsm_master_key **ret)
{
	struct lsm_error error;
	int r = store_approach(store, read_only);

	if (r < 0)
		return r;

	r = fs_key_unlock(source, store, ret, &error);
	return r < 0 ? fail(r, "%s", error.message) : 0;
}

int store_check_key_given(const char *store, const struct fs_key_source *source)
{
	struct lsm_error error;
	int r = fs_key_check_given(source, store, &error);

	return r < 0 ? fail(r, "%s", error.message) : 0;
}

void store_remember(const char *store)
{
	int r = fs_history_add(store, FS_HISTORY_NO_POINT);

	if (r < 0)
		complain("`lsmctl list` will not show %s until it is mounted: %s",
			 escape(store).text, strerror(-r));
}

bool store_make_for_owner(const char *store, const char *path)
{
	struct stat status;
	int directory;

	if (geteuid() != 0 || stat(store, &status) < 0 || status.st_uid == 0 ||
	    mkdir(path, 0700) < 0)
		return false;

	directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (directory < 0 || fchown(directory, status.st_uid, status.st_gid) < 0)
		complain("%s stays root's: %s", escape(path).text, strerror(errno));
	if (directory >= 0)
		close(directory);
	return true;
}
