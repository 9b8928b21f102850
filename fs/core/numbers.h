/*
 * Inode numbers. NFS clients keep them across a power loss, so none is given
 * out until a durable lease covers it. Thread-safe.
 */
#pragma once

#include "core/view.h"

#include <pthread.h>

#define LEASE_STEP_MIN 1024
#define LEASE_STEP_MAX 65536

/* Zero-initialise all but the mutex. */
struct numbers {
	pthread_mutex_t mutex;
	uint64_t next; /* 0 until the lease has been read */
	uint64_t limit;
	uint64_t step;
};

MUST_CHECK int numbers_take(struct numbers *numbers, const struct fs_view *live, uint64_t *ret);

/* Gives back the rest of the lease if it can, so that numbers stay small over many mounts. */
void numbers_return_unused(struct numbers *numbers, const struct fs_view *live);
