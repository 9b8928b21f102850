/*
 * An index: `count` children between `count + 1` ascending bounds. Child i holds
 * only keys in [bound i, bound i + 1). An index partition's children are data
 * blocks, and the top level's are partitions.
 *
 * index  := count:le32 prefix_size:le32 prefix head:8[count + 1] end:le32[count + 1]
 *           (suffix:bytes child)[count] suffix:bytes
 * child  := block:ref seq_max:varint [filter:ref]
 *
 * A bound is the prefix followed by its suffix. A `head` is the first 8 bytes of a
 * suffix, padded with zeros, so that a search compares integers. An `end` is where
 * a suffix and its child end, counted from the first suffix.
 */
#pragma once

#include "table/block_io.h"

/* Borrows its bytes. They are checked as they are used. */
struct index_block {
	struct slice prefix, records;
	const uint8_t *heads, *ends;
	uint32_t count;
};

struct index_child {
	struct block_ref block;
	struct block_ref filter; /* of size 0 for none */
	uint64_t seq_max;
};

MUST_CHECK int index_block_parse(struct slice bytes, struct index_block *ret);

/* For a block that is about to be searched, and may be far from the processor. */
void index_block_prefetch(struct slice bytes);

/*
 * How many bounds are below `key`, or with `or_equal` at or below it. In the
 * latter case child rank - 1, if there is one, is the one for the key.
 */
MUST_CHECK int index_block_rank(const struct index_block *index, struct slice key, bool or_equal,
				uint32_t *ret);

MUST_CHECK int index_block_child(const struct index_block *index, uint32_t number,
				 struct index_child *ret);

/* Replaces the contents of `ret` with a bound, of up to LSM_KEY_MAX + 1 bytes. */
MUST_CHECK int index_block_bound(const struct index_block *index, uint32_t number,
				 struct buffer *ret);

/* 1, 0 or -EUCLEAN. */
MUST_CHECK int index_block_bound_starts_with(const struct index_block *index, uint32_t number,
					     struct slice prefix);

/* Checks every record, the heads and the order of the bounds. */
bool index_block_is_sound(const struct index_block *index);

/* Zero-initialise it. */
struct index_builder {
	struct buffer children; /* each is start:bytes child:bytes */
	uint32_t count;
	uint64_t seq_max;
};

void index_builder_release(struct index_builder *builder);

/* A lack of memory shows in index_builder_finish(). */
void index_builder_add(struct index_builder *builder, struct slice start,
		       const struct index_child *child);

/* The first bound, valid until the next call on the builder. */
struct slice index_builder_start(const struct index_builder *builder);

/* Appends the index, which has at least one child. */
MUST_CHECK int index_builder_finish(const struct index_builder *builder, struct slice end,
				    struct buffer *out);

void index_builder_reset(struct index_builder *builder);
