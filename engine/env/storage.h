/*
 * The one way from the engine to the outside: a flat directory of files.
 *
 * Every call may be made from any thread. Written bytes are durable only after
 * file_sync(); a create, link, rename or remove only after storage_sync().
 */
#pragma once

#include "base/macros.h"
#include "base/slice.h"
#include "lsm.h"

#include <sys/uio.h>

struct file {
	const struct file_ops *ops;
};

#define DIRECT_ALIGNMENT (4 * KIB)
#define BOUNCE_SLACK (3 * DIRECT_ALIGNMENT)

/* Reads exactly the vectors' bytes; the file ending early is -EUCLEAN. */
struct read_request {
	struct file *file;
	uint64_t offset;
	const struct iovec *vectors;
	size_t vector_count; /* any number */
	int result;
	/*
	 * NULL, or room for the bytes and BOUNCE_SLACK more, through which they may go round the
	 * host's cache. Only for bytes that have been synced. Requests may share it.
	 */
	uint8_t *bounce;
};

/* Where the request's first byte lands in `bounce`. A vector that starts there needs no copy. */
static inline uint8_t *bounce_start(const struct read_request *request)
{
	return request->bounce + (-(uintptr_t)request->bounce % DIRECT_ALIGNMENT) +
	       request->offset % DIRECT_ALIGNMENT;
}

struct file_ops {
	int (*read)(struct file *file, uint64_t offset, const struct iovec *vectors, size_t count);
	/* Writes all or fails. After a failure any leading part may have been written. */
	int (*write)(struct file *file, uint64_t offset, const struct iovec *vectors, size_t count);
	int (*sync)(struct file *file);
	/* Starts writing a range out, and promises nothing. */
	void (*write_back)(struct file *file, uint64_t offset, uint64_t size);
	/*
	 * Makes reads from `offset` on come from the disk, except for unsynced writes. Bytes
	 * that a failed sync gave up on stay in the host's cache, where they pass for durable.
	 */
	void (*drop_cache)(struct file *file, uint64_t offset);
	/* A hint that the range will be read. It does not wait, and may be NULL. */
	void (*prefetch)(struct file *file, uint64_t offset, uint64_t size);
	/*
	 * Grows the file to `size`, with space set aside for all of it. A failure may keep part.
	 * -EOPNOTSUPP, with the size unchanged, if the host sets nothing aside.
	 */
	int (*allocate)(struct file *file, uint64_t size);
	int (*truncate)(struct file *file, uint64_t size);
	int (*size)(struct file *file, uint64_t *ret);
	/* For a file that was opened for writing: 1, or 0 if it may have hard links. */
	int (*has_one_name)(struct file *file);
	/* Optional, and once: maps the first `size` bytes for writing until close, or gives NULL.
	 */
	void *(*map)(struct file *file, uint64_t size);
	void (*close)(struct file *file);
};

enum open_mode {
	OPEN_READ,
	OPEN_WRITE,  /* an existing file, for reading too */
	OPEN_CREATE, /* a new file, for reading too; -EEXIST if the name is taken */
};

struct host_space {
	uint64_t total, available;
};

/* A negative result ends the listing and is returned from it. */
typedef int (*storage_list_fn)(void *context, const char *name);

struct storage_ops {
	/* Follows no symbolic link, and refuses whatever is not a regular file. */
	int (*open)(struct lsm_storage *st, const char *name, enum open_mode mode,
		    struct file **ret);
	int (*remove)(struct lsm_storage *st, const char *name);
	/* Atomically replaces `to`. */
	int (*rename)(struct lsm_storage *st, const char *from, const char *to);
	/* Gives a file the same name in `other` too; -EXDEV where it must be copied instead. */
	int (*link)(struct lsm_storage *st, const char *name, struct lsm_storage *other);
	int (*list)(struct lsm_storage *st, storage_list_fn fn, void *context);
	int (*sync)(struct lsm_storage *st);
	/* Sets each request's result. */
	void (*read_batch)(struct lsm_storage *st, struct read_request *requests, size_t count);
	int (*space)(struct lsm_storage *st, struct host_space *ret);
	/* Does not wait: -EBUSY if another holder is in the way. */
	int (*lock)(struct lsm_storage *st, bool exclusive);
	void (*unlock)(struct lsm_storage *st);
	/* Optional: -ESTALE if the directory, or any `file` open as `name`, is gone or replaced. */
	int (*check_in_place)(struct lsm_storage *st, const char *name, struct file *file);
	void (*free)(struct lsm_storage *st);
};

struct lsm_storage {
	const struct storage_ops *ops;
};

/*
 * A directory of the host. With `create`, a missing one is made, durably and
 * private to its owner. New files are private too, and belong to the
 * directory's owner even when root makes them. The lock's file, which
 * posix_lock.h describes, is left out of listings.
 */
MUST_CHECK int posix_storage_new(const char *path, bool create, bool io_uring,
				 struct lsm_storage **ret);

/* The descriptors that hold the lock of such a storage; the second may be -1. */
void posix_storage_locks(struct lsm_storage *st, int ret[2]);

MUST_CHECK static inline int storage_open(struct lsm_storage *st, const char *name,
					  enum open_mode mode, struct file **ret)
{
	return st->ops->open(st, name, mode, ret);
}

MUST_CHECK static inline int storage_remove(struct lsm_storage *st, const char *name)
{
	return st->ops->remove(st, name);
}

MUST_CHECK static inline int storage_rename(struct lsm_storage *st, const char *from,
					    const char *to)
{
	return st->ops->rename(st, from, to);
}

MUST_CHECK static inline int storage_link(struct lsm_storage *st, const char *name,
					  struct lsm_storage *other)
{
	return st->ops->link(st, name, other);
}

MUST_CHECK static inline int storage_list(struct lsm_storage *st, storage_list_fn fn, void *context)
{
	return st->ops->list(st, fn, context);
}

MUST_CHECK static inline int storage_sync(struct lsm_storage *st)
{
	return st->ops->sync(st);
}

static inline void storage_read_batch(struct lsm_storage *st, struct read_request *requests,
				      size_t count)
{
	st->ops->read_batch(st, requests, count);
}

MUST_CHECK static inline int storage_space(struct lsm_storage *st, struct host_space *ret)
{
	return st->ops->space(st, ret);
}

MUST_CHECK static inline int storage_lock(struct lsm_storage *st, bool exclusive)
{
	return st->ops->lock(st, exclusive);
}

static inline void storage_unlock(struct lsm_storage *st)
{
	st->ops->unlock(st);
}

MUST_CHECK static inline int storage_check_in_place(struct lsm_storage *st, const char *name,
						    struct file *file)
{
	return st->ops->check_in_place ? st->ops->check_in_place(st, name, file) : 0;
}

static inline void storage_free(struct lsm_storage *st)
{
	st->ops->free(st);
}
DEFINE_CLEANUP(struct lsm_storage, storage_free)

MUST_CHECK static inline int file_readv(struct file *file, uint64_t offset,
					const struct iovec *vectors, size_t count)
{
	return file->ops->read(file, offset, vectors, count);
}

MUST_CHECK static inline int file_read(struct file *file, uint64_t offset, void *buffer,
				       size_t size)
{
	return file_readv(file, offset, &(struct iovec){ buffer, size }, 1);
}

MUST_CHECK static inline int file_writev(struct file *file, uint64_t offset,
					 const struct iovec *vectors, size_t count)
{
	return file->ops->write(file, offset, vectors, count);
}

static inline struct iovec iovec_of(struct slice bytes)
{
	return (struct iovec){ (void *)bytes.data, bytes.size };
}

static inline size_t iovec_total(const struct iovec *vectors, size_t count)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += vectors[i].iov_len;
	return total;
}

MUST_CHECK static inline int file_write(struct file *file, uint64_t offset, struct slice bytes)
{
	struct iovec vector = iovec_of(bytes);

	return file_writev(file, offset, &vector, 1);
}

MUST_CHECK static inline int file_sync(struct file *file)
{
	return file->ops->sync(file);
}

static inline void file_write_back(struct file *file, uint64_t offset, uint64_t size)
{
	file->ops->write_back(file, offset, size);
}

static inline void file_prefetch(struct file *file, uint64_t offset, uint64_t size)
{
	if (file->ops->prefetch)
		file->ops->prefetch(file, offset, size);
}

static inline void file_drop_cache(struct file *file, uint64_t offset)
{
	file->ops->drop_cache(file, offset);
}

MUST_CHECK static inline int file_allocate(struct file *file, uint64_t size)
{
	return file->ops->allocate(file, size);
}

MUST_CHECK static inline int file_truncate(struct file *file, uint64_t size)
{
	return file->ops->truncate(file, size);
}

MUST_CHECK static inline int file_size(struct file *file, uint64_t *ret)
{
	return file->ops->size(file, ret);
}

MUST_CHECK static inline int file_has_one_name(struct file *file)
{
	return file->ops->has_one_name(file);
}

static inline void *file_map(struct file *file, uint64_t size)
{
	return file->ops->map ? file->ops->map(file, size) : NULL;
}

static inline void file_close(struct file *file)
{
	file->ops->close(file);
}
DEFINE_CLEANUP(struct file, file_close)
