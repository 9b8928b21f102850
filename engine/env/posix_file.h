/* An open file of the POSIX storage. */
#pragma once

#include "env/storage.h"
#include "env/uring.h"

#include <errno.h>

/* The failure of the last system call. To the engine, a quota is one more way to be full. */
static inline int posix_error(void)
{
	int error = errno;

	if (error <= 0)
		return -EIO;
	return error == EDQUOT ? -ENOSPC : -error;
}

/* Takes over `fd`, on success only. */
MUST_CHECK int posix_file_new(int fd, struct file **ret);

/* The descriptor, which stays the file's. */
int posix_file_fd(struct file *file);

/* Reads all but the first `done` bytes of the request. */
MUST_CHECK int posix_file_finish_read(const struct read_request *request, size_t done);

/* `rings` may be NULL. */
void posix_file_read_batch(struct ring_pool *rings, struct read_request *requests, size_t count);
