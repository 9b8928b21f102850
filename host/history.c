#include "history.h"

#include "fs_store.h"
#include "libmount_cleanup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY_NAME FS_HISTORY_NAME ".new"
#define DISK_OPTION "x-disk-prefix"
/* Past this many entries, the oldest of those whose store is gone are dropped. */
#define ENTRIES_KEPT 1000
#define LOCK_ATTEMPTS 1000
#define LOCK_PAUSE_US 5000

DEFINE_CLEANUP(DIR, closedir)
DEFINE_CLEANUP(FILE, fclose)

static int parse_history(struct libmnt_table *table)
{
	CLEANUP(freep) char *home = NULL;
	char path[PATH_MAX];
	int r = fs_store_home(&home);

	if (r < 0)
		return r;
	if (snprintf(path, sizeof(path), "%s/" FS_HISTORY_NAME, home) >= (int)sizeof(path))
		return -ENAMETOOLONG;

	r = mnt_table_parse_file(table, path);
	return r == -ENOENT ? 0 : r;
}

/*
 * The newest entry with that store and that point, either of which may be NULL for any.
 * libmount's own searches would resolve paths, and so wait for disks that do not answer.
 */
static struct libmnt_fs *find_entry(struct libmnt_table *table, const char *store,
				    const char *point)
{
	CLEANUP(mnt_free_iterp) struct libmnt_iter *position = mnt_new_iter(MNT_ITER_BACKWARD);
	struct libmnt_fs *entry;

	while (position && mnt_table_next_fs(table, position, &entry) == 0) {
		const char *source = mnt_fs_get_srcpath(entry);

		if (mnt_fs_match_fstype(entry, FS_MOUNT_TYPE) && source && source[0] == '/' &&
		    !mnt_fs_streq_target(entry, source) &&
		    (!store || mnt_fs_streq_srcpath(entry, store)) &&
		    (!point || mnt_fs_streq_target(entry, point)))
			return entry;
	}
	return NULL;
}

int history_last_store(const char *point, char **ret)
{
	CLEANUP(mnt_unref_tablep) struct libmnt_table *history = mnt_new_table();
	CLEANUP(mnt_unref_tablep) struct libmnt_table *fstab = mnt_new_table();
	struct libmnt_fs *entry = NULL;
	const char *store;

	if (!history || !fstab)
		return -ENOMEM;

	if (parse_history(history) == 0)
		entry = find_entry(history, NULL, point);
	if (!entry && mnt_table_parse_fstab(fstab, NULL) == 0)
		entry = find_entry(fstab, NULL, point);
	if (!entry)
		return 0;

	store = mnt_fs_get_srcpath(entry);
	if (fs_path_canonical(store, ret) < 0)
		*ret = strdup(store);
	return *ret ? 1 : -ENOMEM;
}

/* Of the directory that the first `size` bytes of `path` name. */
static bool is_mount_point(const char *path, size_t size)
{
	char prefix[PATH_MAX];
	struct statx status;

	snprintf(prefix, sizeof(prefix), "%.*s", (int)MIN(size, sizeof(prefix)), path);
	return statx(AT_FDCWD, prefix, 0, 0, &status) == 0 &&
	       (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* How many bytes of the path name the mount point of the store's disk; 0 for the root's. */
static size_t disk_prefix(const char *store)
{
	size_t size = strlen(store);

	while (size > 0 && ((store[size] && store[size] != '/') || !is_mount_point(store, size)))
		size--;
	return size;
}

enum fs_absence fs_history_explain_absence(const char *store)
{
	CLEANUP(mnt_unref_tablep) struct libmnt_table *table = mnt_new_table();
	struct libmnt_fs *entry =
		table && parse_history(table) == 0 ? find_entry(table, store, NULL) : NULL;
	char *value = NULL;
	size_t size;

	if (!entry)
		return FS_STORE_UNKNOWN;

	mnt_fs_get_option(entry, DISK_OPTION, &value, NULL);
	size = value ? strtoul(value, NULL, 10) : 0;
	return size == 0 || is_mount_point(store, size) ? FS_STORE_DELETED : FS_STORE_UNPLUGGED;
}

static void drop_excess(struct libmnt_table *table)
{
	CLEANUP(mnt_free_iterp) struct libmnt_iter *position = mnt_new_iter(MNT_ITER_FORWARD);
	struct libmnt_fs *entry;

	while (position && mnt_table_get_nents(table) >= ENTRIES_KEPT &&
	       mnt_table_next_fs(table, position, &entry) == 0)
		if (access(mnt_fs_get_srcpath(entry) ?: "", F_OK) < 0)
			mnt_table_remove_fs(table, entry);
}

/* Returns 1, or 0 if the table said so already. */
static int add_entry(struct libmnt_table *table, const char *store, const char *point)
{
	CLEANUP(mnt_unref_fsp) struct libmnt_fs *entry = mnt_new_fs();
	struct libmnt_fs *old = find_entry(table, store, point);
	char options[64];

	snprintf(options, sizeof(options), DISK_OPTION "=%zu", disk_prefix(store));
	if (old && old == find_entry(table, NULL, point) && old == find_entry(table, store, NULL) &&
	    strcmp(mnt_fs_get_options(old) ?: "", options) == 0)
		return 0;

	if (old)
		mnt_table_remove_fs(table, old);
	drop_excess(table);
	if (!entry || mnt_fs_set_source(entry, store) < 0 || mnt_fs_set_target(entry, point) < 0 ||
	    mnt_fs_set_fstype(entry, FS_MOUNT_TYPE) < 0 || mnt_fs_set_options(entry, options) < 0 ||
	    mnt_table_add_fs(table, entry) < 0)
		return -ENOMEM;
	return 1;
}

/* The file stays its directory's owner's, also when root writes it. */
static int write_temporary(struct libmnt_table *table, int home)
{
	CLEANUP(fclosep) FILE *stream = NULL;
	int fd = openat(home, TEMPORARY_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct stat owner;

	if (fd < 0)
		return -errno;

	stream = fdopen(fd, "w");
	if (!stream) {
		close(fd);
		return -ENOMEM;
	}
	if (fstat(home, &owner) < 0 ||
	    (geteuid() == 0 && owner.st_uid != 0 && fchown(fd, owner.st_uid, owner.st_gid) < 0) ||
	    mnt_table_write_file(table, stream) < 0 || fflush(stream) != 0 || fsync(fd) < 0)
		return errno > 0 ? -errno : -EIO;
	return 0;
}

static int replace_history(struct libmnt_table *table, int home)
{
	int r;

	unlinkat(home, TEMPORARY_NAME, 0);
	r = write_temporary(table, home);
	if (r == 0 &&
	    (renameat(home, TEMPORARY_NAME, home, FS_HISTORY_NAME) < 0 || fsync(home) < 0))
		r = -errno;
	if (r < 0)
		unlinkat(home, TEMPORARY_NAME, 0);
	return r;
}

/* The wait is bounded, so that a stopped process which has the lock cannot hang a mount. */
static int lock_home(int home)
{
	for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
		if (flock(home, LOCK_EX | LOCK_NB) == 0)
			return 0;
		if (errno != EWOULDBLOCK)
			return -errno;
		usleep(LOCK_PAUSE_US);
	}
	return -EBUSY;
}

int fs_history_add(const char *store, const char *point)
{
	CLEANUP(mnt_unref_tablep) struct libmnt_table *table = mnt_new_table();
	CLEANUP(closedirp) DIR *directory = NULL;
	CLEANUP(freep) char *home = NULL;
	int r = table ? fs_store_home(&home) : -ENOMEM;

	if (r < 0)
		return r;

	fs_path_make_parents(home);
	if (mkdir(home, 0700) < 0 && errno != EEXIST)
		return -errno;

	directory = opendir(home);
	if (!directory)
		return -errno;

	r = lock_home(dirfd(directory));
	if (r == 0)
		r = parse_history(table);
	if (r == 0)
		r = add_entry(table, store, point);
	return r > 0 ? replace_history(table, dirfd(directory)) : r;
}
