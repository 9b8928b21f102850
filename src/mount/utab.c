#include "mount/utab.h"

#include "base/escape.h"
#include "fs_store.h"
#include "libmount_cleanup.h"
#include "log/log.h"

#include <unistd.h>

#define HELPER_OPTION "helper=" FS_MOUNT_TYPE

static bool is_wanted(void)
{
	return geteuid() == 0 && access("/sbin/umount." FS_MOUNT_TYPE, X_OK) == 0;
}

/* Adds `entry`, or else removes the newest one for `point`. */
static int update_table(struct libmnt_fs *entry, const char *point)
{
	CLEANUP(mnt_free_updatep) struct libmnt_update *update = mnt_new_update();
	int r;

	if (!update)
		return -ENOMEM;

	r = mnt_update_set_fs(update, 0, entry ? NULL : point, entry);
	return r != 0 ? r : mnt_update_table(update, NULL);
}

bool utab_lists(const char *store, const char *point)
{
	CLEANUP(mnt_unref_tablep) struct libmnt_table *table = is_wanted() ? mnt_new_table() : NULL;
	struct libmnt_fs *entry;

	if (!table || mnt_table_parse_mtab(table, NULL) != 0)
		return false;

	entry = mnt_table_find_pair(table, store, point, MNT_ITER_BACKWARD);
	return entry && mnt_fs_match_options(entry, HELPER_OPTION);
}

void utab_remove(const char *point)
{
	if (update_table(NULL, point) != 0)
		log_line(LOG_NOTICE, "cannot remove %s from /run/mount/utab", escape(point).text);
}

bool utab_add(const char *store, const char *point, const char *options)
{
	CLEANUP(mnt_unref_fsp) struct libmnt_fs *entry = NULL;

	if (!is_wanted())
		return false;

	/* A daemon that was killed left it. */
	if (utab_lists(store, point))
		utab_remove(point);

	entry = mnt_new_fs();
	if (entry && mnt_fs_set_source(entry, store) == 0 && mnt_fs_set_target(entry, point) == 0 &&
	    mnt_fs_set_fstype(entry, FS_MOUNT_TYPE) == 0 &&
	    mnt_fs_set_options(entry, HELPER_OPTION) == 0 &&
	    mnt_fs_append_options(entry, options + strspn(options, ",")) == 0 &&
	    update_table(entry, point) == 0)
		return true;

	log_line(LOG_NOTICE,
		 "cannot add %s to /run/mount/utab, so umount may not wait for the store to "
		 "close; `lsmfs -u` does",
		 escape(point).text);
	return false;
}
