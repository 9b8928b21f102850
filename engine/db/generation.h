/*
 * The memtables of all trees over one stretch of the log. They are filled and
 * flushed together, which gives the store a single replay point.
 */
#pragma once

#include "log/op.h"
#include "memtable/memtable.h"

#include <pthread.h>
#include <stdatomic.h>

struct generation {
	atomic_uint refs;
	struct memtable *trees[LSM_TREES_MAX];
	unsigned tree_count;
	uint64_t first_segment;
	_Atomic uint64_t end_segment; /* UINT64_MAX while it is written to */

	/* Written by the one writer, and final once end_segment is set. */
	uint64_t last_seq; /* 0 while it is empty */
	uint64_t log_bytes;
	uint64_t paced_bytes; /* `bytes`, when a writer was last paced */
	uint64_t last_segment;
	_Atomic uint64_t bytes;
	struct op_reader ops;

	/* What its entries share of earlier segments, which must stay until it is gone. */
	pthread_mutex_t shared_mutex;
	struct address_range *shared;
	size_t shared_count, shared_capacity;
	uint64_t shared_bytes;
};

MUST_CHECK int generation_new(unsigned tree_count, uint64_t size_hint, uint64_t first_segment,
			      struct generation **ret);
struct generation *generation_ref(struct generation *generation);
void generation_unref(struct generation *generation);
DEFINE_CLEANUP(struct generation, generation_unref)

/* Adds a batch that lies in `segment`. A failure may leave part of it in, past last_seq. */
MUST_CHECK int generation_apply(struct generation *generation, const struct record *record,
				uint64_t segment);
