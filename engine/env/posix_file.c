#include "env/posix_file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAT_BLOCK_BYTES 512
/* Btrfs frees an extent only as a whole, so a file that is to shrink needs small ones. */
#define ALLOCATION_PIECE_BYTES ((off_t)MIB)

struct posix_file {
	struct file file;
	int fd;
	void *mapping;
	size_t mapped_size;
};

int posix_file_fd(struct file *file)
{
	return container_of(file, struct posix_file, file)->fd;
}

/* One system call, from `skip` bytes into the first vector. */
static ssize_t transfer_some(int fd, bool writing, off_t at, const struct iovec *vectors,
			     size_t count, size_t skip)
{
	if (skip > 0 || count == 1) {
		char *bytes = (char *)vectors->iov_base + skip;
		size_t size = vectors->iov_len - skip;

		return writing ? pwrite(fd, bytes, size, at) : pread(fd, bytes, size, at);
	}
	return (writing ? pwritev : preadv)(fd, vectors, (int)MIN(count, IOV_MAX), at);
}

/* Transfers all but the first `done` bytes of the vectors. */
static int transfer(int fd, bool writing, uint64_t offset, const struct iovec *vectors,
		    size_t count, size_t done)
{
	if (offset > INT64_MAX)
		return writing ? -EFBIG : -EUCLEAN;

	for (;;) {
		ssize_t n;

		for (; count > 0 && done >= vectors->iov_len; vectors++, count--) {
			done -= vectors->iov_len;
			offset += vectors->iov_len;
		}
		if (count == 0)
			return 0;

		n = transfer_some(fd, writing, (off_t)(offset + done), vectors, count, done);
		if (n > 0)
			done += (size_t)n;
		else if (n == 0)
			return writing ? -EIO : -EUCLEAN;
		else if (errno != EINTR)
			return posix_error();
	}
}

static int posix_read(struct file *file, uint64_t offset, const struct iovec *vectors, size_t count)
{
	return transfer(posix_file_fd(file), false, offset, vectors, count, 0);
}

int posix_file_finish_read(const struct read_request *request, size_t done)
{
	return transfer(posix_file_fd(request->file), false, request->offset, request->vectors,
			request->vector_count, done);
}

static int posix_write(struct file *file, uint64_t offset, const struct iovec *vectors,
		       size_t count)
{
	return transfer(posix_file_fd(file), true, offset, vectors, count, 0);
}

static int posix_sync(struct file *file)
{
	return fdatasync(posix_file_fd(file)) < 0 ? posix_error() : 0;
}

static void posix_write_back(struct file *file, uint64_t offset, uint64_t size)
{
	/* With a WAIT flag this would consume an error that the next sync must see. */
	(void)sync_file_range(posix_file_fd(file), (off_t)offset, (off_t)size,
			      SYNC_FILE_RANGE_WRITE);
}

static void posix_drop_cache(struct file *file, uint64_t offset)
{
	/* Linux keeps a folio that is only partly in the range, and caches in folios this large. */
	offset -= offset % (2 * MIB);
	(void)posix_fadvise(posix_file_fd(file), (off_t)offset, 0, POSIX_FADV_DONTNEED);
}

static void posix_prefetch(struct file *file, uint64_t offset, uint64_t size)
{
	(void)posix_fadvise(posix_file_fd(file), (off_t)offset, (off_t)size, POSIX_FADV_WILLNEED);
}

static bool is_sparse(const struct stat *status)
{
	return status->st_blocks * STAT_BLOCK_BYTES < status->st_size;
}

static int allocate_range(int fd, off_t start, off_t end)
{
	for (; start < end; start += ALLOCATION_PIECE_BYTES) {
		off_t size = MIN(end - start, ALLOCATION_PIECE_BYTES);

		if (TEMP_FAILURE_RETRY(fallocate(fd, 0, start, size)) < 0)
			return errno == ENOSYS ? -EOPNOTSUPP : posix_error();
	}
	return 0;
}

static int posix_allocate(struct file *file, uint64_t size)
{
	int fd = posix_file_fd(file);
	struct stat before, after;
	off_t start;
	int r;

	if (size > INT64_MAX)
		return -EFBIG;
	if (fstat(fd, &before) < 0)
		return posix_error();

	/* XFS wants free space even for what is allocated, so go back only if there are holes. */
	start = is_sparse(&before) ? 0 : before.st_size;
	if ((off_t)size <= start)
		return 0;

	r = allocate_range(fd, start, (off_t)size);
	if (fstat(fd, &after) < 0)
		return posix_error();
	if (!is_sparse(&after) || (r < 0 && after.st_size == before.st_size))
		return r;

	/* ZFS and some FUSE file systems report success, and only change the size. */
	return TEMP_FAILURE_RETRY(ftruncate(fd, before.st_size)) < 0 ? posix_error() : -EOPNOTSUPP;
}

static int posix_truncate(struct file *file, uint64_t size)
{
	return TEMP_FAILURE_RETRY(ftruncate(posix_file_fd(file), (off_t)size)) < 0 ? posix_error()
										   : 0;
}

/* Once its times are asked for, Linux 6.13 gives the next write new ones, for a sync to store. */
static int posix_size(struct file *file, uint64_t *ret)
{
	struct statx status;

	if (statx(posix_file_fd(file), "", AT_EMPTY_PATH, STATX_SIZE, &status) < 0)
		return posix_error();

	*ret = status.stx_size;
	return 0;
}

/* A reader's pin counts as a name (posix_pinned.c). */
static int posix_has_one_name(struct file *file)
{
	struct stat status;

	if (flock(posix_file_fd(file), LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return 0;

	flock(posix_file_fd(file), LOCK_UN);
	return fstat(posix_file_fd(file), &status) < 0 ? posix_error() : status.st_nlink == 1;
}

static void *posix_map(struct file *base, uint64_t size)
{
	struct posix_file *file = container_of(base, struct posix_file, file);
	void *mapping = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);

	if (mapping == MAP_FAILED)
		return NULL;

	file->mapped_size = (size_t)size;
	return file->mapping = mapping;
}

static void posix_close(struct file *base)
{
	struct posix_file *file = container_of(base, struct posix_file, file);

	if (file->mapping)
		munmap(file->mapping, file->mapped_size);
	close(file->fd);
	free(file);
}

int posix_file_new(int fd, struct file **ret)
{
	static const struct file_ops ops = {
		.read = posix_read,
		.write = posix_write,
		.sync = posix_sync,
		.write_back = posix_write_back,
		.drop_cache = posix_drop_cache,
		.prefetch = posix_prefetch,
		.allocate = posix_allocate,
		.truncate = posix_truncate,
		.size = posix_size,
		.has_one_name = posix_has_one_name,
		.map = posix_map,
		.close = posix_close,
	};
	struct posix_file *file = malloc(sizeof(*file));

	if (!file)
		return -ENOMEM;

	*file = (struct posix_file){ .file.ops = &ops, .fd = fd };
	*ret = &file->file;
	return 0;
}
