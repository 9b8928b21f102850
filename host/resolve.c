/* Which store a user means. */
#include "fs_store.h"

#include "base/escape.h"
#include "failure.h"
#include "history.h"
#include "lsm_directory.h"

#include <dirent.h>
#include <err.h>
#include <unistd.h>

struct store_names {
	bool numbered;      /* a segment or a table */
	bool manifest_copy; /* which nothing else is called */
	bool fixed;         /* MANIFEST or RESERVE */
};

/* By names alone: a damaged store must be found too. */
static struct store_names read_names(const char *path)
{
	DIR *directory = opendir(path);
	struct store_names found = { 0 };
	const struct dirent *entry;

	if (!directory)
		return found;

	while (!found.manifest_copy && (entry = readdir(directory))) {
		const char *name = entry->d_name, *suffix = name + strspn(name, "0123456789");

		found.numbered |= suffix != name &&
				  (strcmp(suffix, ".log") == 0 || strcmp(suffix, ".sst") == 0);
		found.manifest_copy |= strcmp(name, "MANIFEST.copy") == 0;
		found.fixed |= strcmp(name, "MANIFEST") == 0 || strcmp(name, "RESERVE") == 0;
	}
	closedir(directory);
	return found;
}

bool fs_store_exists(const char *path)
{
	struct store_names found = read_names(path);

	return found.manifest_copy || found.numbered;
}

bool fs_store_is_certain(const char *path)
{
	struct store_names found = read_names(path);

	return found.manifest_copy || (found.numbered && found.fixed);
}

static const char *cause_of(int r)
{
	switch (r) {
	case -ENOENT:
		return "no such store, and no mount point that has one";
	case -EREMOTE:
		return "a bucket is mounted there, not a store; give its URL, or pull it";
	case -EROFS:
		return "a snapshot is mounted there, not a store; `lsmctl list` shows whose it is";
	case -EMEDIUMTYPE:
		return "that is a backup, not a store; `lsmctl pull` makes a store of it";
	default:
		return strerror(-r);
	}
}

static int explain(struct lsm_error *error, const char *path, int r)
{
	return fail_with(error, r, "%.400s: %s", escape(path).text, cause_of(r));
}

static int explain_loss(struct lsm_error *error, const char *point, const char *store)
{
	return fail_with(error, -ENOMEDIUM,
			 "%.180s last had the store %.180s, %s, or name the store",
			 escape(point).text, escape(store).text,
			 fs_history_explain_absence(store) == FS_STORE_UNPLUGGED
				 ? "whose disk is not mounted; mount that"
				 : "which is gone or cannot be read; bring it back");
}

int fs_store_of_point(const char *point, char **ret, struct lsm_error *error)
{
	CLEANUP(freep) char *standard = NULL;
	CLEANUP(freep) char *last = NULL;
	bool had_another;

	if (fs_store_default(point, &standard) == -ENOMEM || history_last_store(point, &last) < 0)
		return explain(error, point, -ENOMEM);

	had_another = last && !(standard && strcmp(last, standard) == 0);
	if (had_another && !(standard && fs_store_exists(standard))) {
		if (!fs_store_exists(last))
			return explain_loss(error, point, last);

		*ret = TAKE(last);
		return 1;
	}
	if (!standard || access(standard, F_OK) < 0)
		return 0;

	if (had_another)
		warnx("warning: %s means its default store %s, but last had %s; name that store if "
		      "you mean it",
		      escape(point).text, escape(standard).text, escape(last).text);
	*ret = TAKE(standard);
	return 1;
}

/* Returns 1 with the store of the mount on `point`, or 0 if there is none. */
static int mounted_store(const char *point, char **ret)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	const struct fs_mount *mount;
	int r = fs_mounts_read(&mounts);

	if (r < 0)
		return r;

	mount = fs_mounts_at(&mounts, point);
	if (!mount)
		return 0;
	if (fs_mount_snapshot(mount) && !fs_store_exists(mount->store))
		return -EROFS;
	if (strncmp(mount->store, "s3://", 5) == 0)
		return -EREMOTE;
	if (mount->read_only && lsm_directory_is_backup(mount->store))
		return -EMEDIUMTYPE;
	return fs_path_canonical(mount->store, ret) ?: 1;
}

int fs_store_resolve(const char *argument, char **ret, struct lsm_error *error)
{
	CLEANUP(freep) char *path = NULL;
	int r = fs_path_canonical(argument, &path);

	if (r == 0)
		r = mounted_store(path, ret);
	if (r == 0 && lsm_directory_is_backup(path))
		r = -EMEDIUMTYPE;
	if (r < 0)
		return explain(error, argument, r);

	if (r == 0 && !fs_store_exists(path))
		r = fs_store_of_point(path, ret, error);
	if (r != 0)
		return MIN(r, 0);
	if (access(path, F_OK) < 0)
		return explain(error, argument, -errno);

	*ret = TAKE(path);
	return 0;
}
