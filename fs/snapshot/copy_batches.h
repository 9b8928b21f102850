/*
 * What copy_writer.h has gathered between two flushes: a batch for each of one or two copies.
 *
 * Each copy has a batch of its own, since a memtable takes keys fastest in their order. Small files
 * lie in the tables, where two copies would be flushed and compacted twice. So with two, the first
 * puts such data in the log, and the second refers to it there.
 */
#pragma once

#include "core/context.h"

struct copy_batch {
	uint64_t offset; /* what this copy adds to a number */
	struct lsm_batch *batch;
};

/* Zero-initialise it. */
struct copy_batches {
	struct copy_batch copies[2];
	unsigned count;

	/* These are for each copy. */
	size_t keys, copied_bytes;
	struct counters added;
	uint64_t orphans;

	struct buffer small_data; /* which the first batch borrows */
	struct fs_key *extents;   /* that the second is to take from the first */
	size_t extent_count, extent_capacity;
};

MUST_CHECK int copy_batches_add_copy(struct copy_batches *batches, struct fs *fs, uint64_t offset);
void copy_batches_release(struct copy_batches *batches);

/* Writes them in turn, and empties them. After a failure they can only be released. */
MUST_CHECK int copy_batches_write(struct copy_batches *batches, struct fs *fs);

static inline void copy_batch_share(const struct copy_batch *copy, struct fs_key key,
				    const struct lsm_value *value)
{
	lsm_batch_put_part(copy->batch, key.tree, key.bytes, key.size, value, 0, value->size);
}
