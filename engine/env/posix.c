/* The storage over a directory of the host. */
#include "env/posix_file.h"
#include "env/posix_lock.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct posix_storage {
	struct lsm_storage storage;
	int fd;
	char *path; /* canonical, or NULL if that cannot be told */
	struct posix_lock lock;
	struct ring_pool *rings; /* NULL without io_uring */
	bool gives_away;         /* root is working in another user's directory */
	uid_t owner;
	gid_t group;
};

DEFINE_CLEANUP(DIR, closedir)

static struct posix_storage *posix_of(struct lsm_storage *st)
{
	return container_of(st, struct posix_storage, storage);
}

static int prepare_descriptor(const struct posix_storage *posix, int fd, enum open_mode mode)
{
	struct stat status;

	if (mode != OPEN_CREATE) {
		if (fstat(fd, &status) < 0)
			return posix_error();
		if (!S_ISREG(status.st_mode))
			return -EUCLEAN;
	} else if (posix->gives_away && fchown(fd, posix->owner, posix->group) < 0) {
		/* Some file systems have no owners, or do not trust root. */
		if (errno != EPERM && errno != EINVAL && errno != EOPNOTSUPP)
			return posix_error();
	}

	/* Either call clears O_NONBLOCK. O_NOATIME is only for the file's owner. */
	if (fcntl(fd, F_SETFL, O_NOATIME) < 0 && fcntl(fd, F_SETFL, 0) < 0)
		return posix_error();
	return 0;
}

static int posix_open(struct lsm_storage *st, const char *name, enum open_mode mode,
		      struct file **ret)
{
	static const int access_flags[] = {
		[OPEN_READ] = O_RDONLY,
		[OPEN_WRITE] = O_RDWR,
		[OPEN_CREATE] = O_RDWR | O_CREAT | O_EXCL,
	};
	struct posix_storage *posix = posix_of(st);
	/* Without O_NONBLOCK, a FIFO under a store file's name would hang the open. */
	int flags = access_flags[mode] | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK;
	int fd, r;

	fd = (int)TEMP_FAILURE_RETRY(openat(posix->fd, name, flags, 0600));
	/* Only a directory that was deleted gives this. */
	if (fd < 0 && errno == ENOENT && mode == OPEN_CREATE)
		return -ESTALE;
	if (fd < 0)
		return posix_error();

	if (mode != OPEN_READ)
		posix->lock.used = true;

	r = prepare_descriptor(posix, fd, mode);
	if (r == 0)
		r = posix_file_new(fd, ret);
	if (r < 0) {
		close(fd);
		if (mode == OPEN_CREATE)
			unlinkat(posix->fd, name, 0);
	}
	return r;
}

static int posix_remove(struct lsm_storage *st, const char *name)
{
	return unlinkat(posix_of(st)->fd, name, 0) < 0 ? posix_error() : 0;
}

static int posix_rename(struct lsm_storage *st, const char *from, const char *to)
{
	int fd = posix_of(st)->fd;

	return renameat(fd, from, fd, to) < 0 ? posix_error() : 0;
}

static int posix_link(struct lsm_storage *st, const char *name, struct lsm_storage *other)
{
	if (other->ops != st->ops)
		return -EXDEV;
	if (linkat(posix_of(st)->fd, name, posix_of(other)->fd, name, 0) == 0)
		return 0;
	return errno == EPERM || errno == EMLINK || errno == EOPNOTSUPP ? -EXDEV : posix_error();
}

static int posix_list(struct lsm_storage *st, storage_list_fn fn, void *context)
{
	CLEANUP(closedirp) DIR *directory = NULL;
	/* Opened anew, since a duplicate would share its position with other listings. */
	int fd = openat(posix_of(st)->fd, ".", DIRECTORY_FLAGS);
	int r;

	if (fd < 0)
		return posix_error();

	directory = fdopendir(fd);
	if (!directory) {
		r = posix_error();
		close(fd);
		return r;
	}

	for (;;) {
		struct dirent *entry;

		errno = 0;
		entry = readdir(directory);
		if (!entry)
			return -errno;
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
		    strcmp(entry->d_name, LOCK_FILE_NAME) == 0)
			continue;

		r = fn(context, entry->d_name);
		if (r < 0)
			return r;
	}
}

static int sync_directory(int fd)
{
	/* EINVAL comes from file systems that have no such operation, and need none. */
	return fsync(fd) < 0 && errno != EINVAL ? posix_error() : 0;
}

static int posix_sync(struct lsm_storage *st)
{
	return sync_directory(posix_of(st)->fd);
}

static void posix_read_batch(struct lsm_storage *st, struct read_request *requests, size_t count)
{
	posix_file_read_batch(posix_of(st)->rings, requests, count);
}

static int posix_space(struct lsm_storage *st, struct host_space *ret)
{
	struct statvfs status;

	if (TEMP_FAILURE_RETRY(fstatvfs(posix_of(st)->fd, &status)) < 0)
		return posix_error();

	ret->total = (uint64_t)status.f_blocks * status.f_frsize;
	ret->available = (uint64_t)status.f_bavail * status.f_frsize;
	return 0;
}

static int posix_lock(struct lsm_storage *st, bool exclusive)
{
	struct posix_storage *posix = posix_of(st);
	int r = posix_lock_acquire(&posix->lock, posix->fd, exclusive);

	if (r < 0 || !posix->lock.created)
		return r;

	r = prepare_descriptor(posix, posix->lock.file, OPEN_CREATE);
	if (r < 0)
		posix_lock_release(&posix->lock, posix->fd);
	return r;
}

void posix_storage_locks(struct lsm_storage *st, int ret[2])
{
	ret[0] = posix_of(st)->fd;
	ret[1] = posix_of(st)->lock.file;
}

static void posix_unlock(struct lsm_storage *st)
{
	posix_lock_release(&posix_of(st)->lock, posix_of(st)->fd);
}

static int posix_check_in_place(struct lsm_storage *st, const char *name, struct file *file)
{
	const struct posix_storage *posix = posix_of(st);
	int r = file ? posix_is_same_file(posix->fd, name, posix_file_fd(file)) : 1;

	if (r > 0 && posix->lock.file >= 0)
		r = posix_is_same_file(posix->fd, LOCK_FILE_NAME, posix->lock.file);
	/* A directory that was only moved is still the store; not once another has its path. */
	if (r > 0 && posix->path && posix_is_same_file(AT_FDCWD, posix->path, posix->fd) == 0)
		r = 0;
	return r == 0 || r == -ENOENT ? -ESTALE : MIN(r, 0);
}

static void posix_free(struct lsm_storage *st)
{
	struct posix_storage *posix = posix_of(st);

	if (posix->rings)
		ring_pool_free(posix->rings);
	if (posix->lock.file >= 0)
		close(posix->lock.file);
	if (posix->fd >= 0)
		close(posix->fd);
	free(posix->path);
	free(posix);
}

static int sync_parent(int fd)
{
	int parent = openat(fd, "..", DIRECTORY_FLAGS);
	int r;

	/* A parent may be writable and yet not readable. */
	if (parent < 0)
		return syncfs(fd) < 0 ? posix_error() : 0;

	r = sync_directory(parent);
	close(parent);
	return r;
}

static int open_directory(struct posix_storage *posix, const char *path, bool create)
{
	struct stat status;
	bool missing;

	posix->fd = open(path, DIRECTORY_FLAGS);
	missing = posix->fd < 0 && errno == ENOENT;
	if (missing && create) {
		if (mkdir(path, 0700) < 0 && errno != EEXIST)
			return posix_error();
		posix->fd = open(path, DIRECTORY_FLAGS);
	}
	if (posix->fd < 0 || fstat(posix->fd, &status) < 0)
		return posix_error();

	posix->path = realpath(path, NULL);
	posix->gives_away = geteuid() == 0 && status.st_uid != 0;
	posix->owner = status.st_uid;
	posix->group = status.st_gid;
	return missing ? sync_parent(posix->fd) : 0;
}

int posix_storage_new(const char *path, bool create, bool io_uring, struct lsm_storage **ret)
{
	static const struct storage_ops ops = {
		.open = posix_open,
		.remove = posix_remove,
		.rename = posix_rename,
		.link = posix_link,
		.list = posix_list,
		.sync = posix_sync,
		.read_batch = posix_read_batch,
		.space = posix_space,
		.lock = posix_lock,
		.unlock = posix_unlock,
		.check_in_place = posix_check_in_place,
		.free = posix_free,
	};
	struct posix_storage *posix = malloc(sizeof(*posix));
	int r;

	if (!posix)
		return -ENOMEM;

	*posix = (struct posix_storage){ .storage.ops = &ops, .fd = -1, .lock.file = -1 };
	r = io_uring ? ring_pool_new(&posix->rings) : 0;
	if (r == 0)
		r = open_directory(posix, path, create);
	if (r < 0) {
		posix_free(&posix->storage);
		return r;
	}
	*ret = &posix->storage;
	return 0;
}
