#include "lsmctl/target.h"

#include "fs_snapshot.h"
#include "lsmctl/output.h"
#include "lsmctl/snapshot_list.h"

#include <fcntl.h>
#include <unistd.h>

int refuse_stranger(const char *what)
{
	return fail(-EPERM, "%s: permission denied; only the store's owner or root may manage it",
		    escape(what).text);
}

static int fail_to_reach(const char *path, int r)
{
	if (r == -ENOTCONN)
		return fail(r, "%s: its daemon is gone; mount it again", escape(path).text);
	return fail(r, "%s: %s%s", escape(path).text, strerror(-r),
		    r == -EIO ? "; if it is on an lsmfs mount, unmount that and run lsmfsck" : "");
}

int read_mounts(struct fs_mounts *ret)
{
	int r = fs_mounts_read(ret);

	return r < 0 ? fail(r, "cannot read the table of mounts: %s", strerror(-r)) : 0;
}

const struct fs_mount *mount_above(const struct fs_mounts *mounts, const char *path)
{
	const struct fs_mount *found = NULL;

	for (size_t i = 0; i < mounts->count; i++) {
		const struct fs_mount *mount = &mounts->items[i];

		if (fs_path_within(path, mount->point) &&
		    (!found || strlen(mount->point) >= strlen(found->point)))
			found = mount;
	}
	return found;
}

static int open_existing(struct target *target, const char *path)
{
	CLEANUP(freep) char *canonical = NULL;
	const struct fs_mount *mount;
	struct stat root;
	int r = stat(path, &target->status) < 0 ? -errno : fs_path_canonical(path, &canonical);

	if (r < 0 || !canonical)
		return fail_to_reach(path, r < 0 ? r : -EIO);

	r = read_mounts(&target->mounts);
	if (r < 0)
		return r;

	mount = mount_above(&target->mounts, canonical);
	if (!mount || stat(mount->point, &root) < 0 || root.st_dev != target->status.st_dev)
		return fail(-ENODEV, "%s is not on an lsmfs mount; `lsmctl list` shows those",
			    escape(path).text);

	target->root = open(mount->point, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (target->root < 0)
		return fail_to_reach(mount->point, errno > 0 ? -errno : -EIO);

	target->mount = mount;
	target->path = path;
	return 0;
}

/* For a path that is absent: fails if that is for lack of the snapshot that it names. */
static int check_snapshot_in(const char *path)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(snapshot_list_free) struct snapshot_list list = { 0 };
	CLEANUP(freep) char *canonical = NULL;
	struct stat status;
	char *name = fs_path_canonical(path, &canonical) < 0
			     ? NULL
			     : strstr(canonical, "/" FS_SNAPSHOTS_NAME "/");
	int r;

	if (!name)
		return 0;

	name += strlen("/" FS_SNAPSHOTS_NAME);
	*name++ = '\0';
	*strchrnul(name, '/') = '\0';
	if (stat(canonical, &status) < 0 || status.st_ino != FS_SNAPSHOTS_INO)
		return 0;

	r = open_existing(&target, canonical) ?: snapshot_list_fetch(&list, &target);
	if (r == 0 && snapshot_list_find(&list, &target, name) < 0)
		return -ENOENT;
	return r;
}

int target_open(struct target *target, const char *path)
{
	int r = access(path, F_OK) < 0 && errno == ENOENT ? check_snapshot_in(path) : 0;

	return r < 0 ? r : open_existing(target, path);
}

int target_open_root(struct target *target, const char *path)
{
	struct stat root;
	int r = target_open(target, path);

	if (r < 0)
		return r;
	if (fstat(target->root, &root) < 0 || root.st_ino != FS_ROOT_INO)
		return fail(-EINVAL, "%s shows only a part of the file system; use a full mount",
			    escape(target->mount->point).text);
	return 0;
}

/* The size of the longest start of `path` that is a directory, and no link to one. */
static size_t find_directory(char *path)
{
	size_t size = strlen(path);
	struct stat status;

	while (size > 0 &&
	       (lstat(path, &status) == 0 ? !S_ISDIR(status.st_mode) : errno != ENOTCONN)) {
		while (size > 0 && path[size - 1] == '/')
			size--;
		while (size > 0 && path[size - 1] != '/')
			size--;
		path[size] = '\0';
	}
	return size;
}

int target_locate(struct target *target, const char *path, struct buffer *inner)
{
	CLEANUP(freep) char *start = strdup(path), *rest = strdup(path), *canonical = NULL;
	size_t size = start && rest ? find_directory(start) : 0;
	char *position;
	int r;

	/* As from a shell variable that is not set. */
	if (!*path)
		return fail(-ENOENT, "the path is empty; for the current directory, give '.'");

	r = start && rest ? target_open_root(target, size > 0 ? start : ".")
			  : fail(-ENOMEM, "out of memory");
	if (r < 0)
		return r;

	r = fs_path_canonical(TAKE(target->path), &canonical);
	if (r < 0)
		return fail(r, "%s: %s", escape(path).text, strerror(-r));

	buffer_printf(inner, "%s",
		      canonical + (target->mount->point[1] ? strlen(target->mount->point) : 0));
	for (char *name = strtok_r(rest + size, "/", &position); name;
	     name = strtok_r(NULL, "/", &position)) {
		if (strcmp(name, "..") == 0)
			return fail(-EINVAL,
				    "%s leads back out of a directory that is gone; name it "
				    "without '..'",
				    escape(path).text);
		if (strcmp(name, ".") != 0)
			buffer_printf(inner, "/%s", name);
	}
	if (inner->size >= PATH_MAX)
		return fail(-ENAMETOOLONG, "%s: %s", escape(path).text, strerror(ENAMETOOLONG));
	return inner->failed ? fail(-ENOMEM, "out of memory") : 0;
}

/* Any user can give a mount any source, and its daemon would be sent keys and credentials. */
static bool is_trusted(const struct fs_mount *mount)
{
	struct stat store;

	return mount->owner == 0 || mount->owner == geteuid() ||
	       (stat(mount->store, &store) == 0 && store.st_uid == mount->owner);
}

int target_open_mount(struct target *target, const struct fs_mount *mount)
{
	int r;

	if (!is_trusted(mount))
		return fail(-EPERM,
			    "%s seems to be mounted by user %u, who does not own it; have %s "
			    "unmounted first",
			    escape(mount->store).text, (unsigned)mount->owner,
			    escape(mount->point).text);

	r = target_open(target, mount->point);
	if (r == 0 && target->status.st_dev != mount->device)
		return fail(-EBUSY, "%s is hidden by another mount on %s; unmount that first",
			    escape(mount->store).text, escape(mount->point).text);
	return r;
}

static int open_if_whole(const struct target *target, const struct fs_mount *mount)
{
	struct stat status;
	int fd;

	if (!mount->whole || mount->device != target->status.st_dev)
		return -1;

	fd = open(mount->point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || (fstat(fd, &status) == 0 && status.st_dev == mount->device &&
		       status.st_ino == FS_ROOT_INO))
		return fd;

	close(fd);
	return -1;
}

int target_open_whole(const struct target *target)
{
	int fd = open_if_whole(target, target->mount);

	for (size_t i = 0; fd < 0 && i < target->mounts.count; i++)
		fd = open_if_whole(target, &target->mounts.items[i]);
	return fd;
}

void target_close(struct target *target)
{
	if (TAKE(target->mount))
		close(target->root);
	fs_mounts_release(&target->mounts);
}

int target_write_back(const struct target *target)
{
	int r = syncfs(target->root) < 0 ? -errno : 0;

	if (r < 0)
		complain("%s: cached writes were lost: %s; try again to go on without them",
			 escape(target->mount->point).text, strerror(-r));
	return r;
}

int call_at(const char *path, const struct call *call)
{
	CLEANUP(target_close) struct target target = { 0 };
	int r = target_open(&target, path);

	return r < 0 ? r : target_call(&target, call);
}
