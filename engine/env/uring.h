/* Reads that go to the kernel together, through a pool of io_uring rings. Thread-safe. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <sys/uio.h>

#define RING_READS_MAX 64

struct ring_read {
	int fd;
	unsigned vector_count; /* at most IOV_MAX */
	uint64_t offset;
	const struct iovec *vectors;
	size_t done; /* how many leading bytes were read */
};

struct ring_pool;

/* Makes no ring yet, so a process may still fork. */
MUST_CHECK int ring_pool_new(struct ring_pool **ret);
void ring_pool_free(struct ring_pool *pool);

/*
 * Reads what it can of at most RING_READS_MAX reads. Whatever goes wrong, from
 * a bad sector to a kernel that forbids io_uring, shows only as a `done` that
 * falls short: finish with plain reads, which also tell the cause.
 */
void ring_pool_read(struct ring_pool *pool, struct ring_read *reads, size_t count);
