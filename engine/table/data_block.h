/*
 * The contents of a data block: sorted keys, each with all of its versions.
 *
 * data    := count:le32 slot_count:le16 end_size:u8 slot:u8[slot_count] end[count] record[count]
 * record  := shared:varint suffix:bytes version+
 * version := (seq * 8 + more * 4 + kind):varint [value_size:varint, if more] value
 *
 * An `end`, le16 or le32, is where a record ends, counted from the first one. The
 * value of the last, oldest version fills the rest of its record.
 *
 * Every 16th record is a restart point and holds its whole key. The others share
 * leading bytes with their restart point, not with their neighbour, so any key
 * is two loads away and a step back costs the same as a step forward.
 *
 * The slots are a hash table with linear probing, absent above 255 keys. A search
 * starts at (bits 8..23 of filter_hash()) * slot_count / 65536. A slot is 0, or
 * holds a record's number plus 1 in as many low bits as `count` has, and the
 * hash's own bits above them.
 */
#pragma once

#include "base/codec.h"
#include "format/entry.h"
#include "lsm.h"

#define RESTART_INTERVAL 16

/* Borrows its bytes. They are checked as they are used. */
struct data_block {
	const uint8_t *slots, *ends;
	struct slice records;
	uint32_t count;
	uint16_t slot_count;
	bool wide_ends;
};

/* The key is `prefix` followed by `suffix`, and is no longer than LSM_KEY_MAX. */
struct data_record {
	struct slice prefix, suffix;
	struct slice versions;
};

MUST_CHECK int data_block_parse(struct slice bytes, struct data_block *ret);

/* Finds `key` by its filter_hash(): 1, 0 or -EUCLEAN. */
MUST_CHECK int data_block_find(const struct data_block *block, struct slice key, uint64_t hash,
			       struct slice *versions);

/* How many keys are below `key`. */
MUST_CHECK int data_block_rank(const struct data_block *block, struct slice key, uint32_t *ret);

/* The rest of this file's readers are inline because a scan runs them for every key. */

static inline uint32_t data_block_end(const struct data_block *block, size_t index)
{
	return block->wide_ends ? load_le32(block->ends + 4 * index)
				: load_le16(block->ends + 2 * index);
}

/* Leaves the prefix without its bytes. */
static inline bool data_block_split(const struct data_block *block, uint32_t index,
				    struct data_record *ret)
{
	uint32_t start = index > 0 ? data_block_end(block, index - 1) : 0;
	uint32_t end = data_block_end(block, index);
	struct decoder d;

	if (start >= end || end > block->records.size)
		return false;

	d = (struct decoder){ .rest = slice_of(block->records.data + start, end - start) };
	if (d.rest.size > 2 && (d.rest.data[0] | d.rest.data[1]) < 0x80) {
		ret->prefix.size = decode_u8(&d);
		ret->suffix = decode_raw(&d, decode_u8(&d));
	} else {
		ret->prefix.size = (size_t)decode_bounded(&d, LSM_KEY_MAX);
		ret->suffix = decode_raw(&d, decode_bounded(&d, LSM_KEY_MAX - ret->prefix.size));
	}
	ret->versions = d.rest;
	return d.rest.size > 0;
}

/* False if the record is malformed. `index` is below the count. */
static inline bool data_block_record(const struct data_block *block, uint32_t index,
				     struct data_record *ret)
{
	struct data_record restart;

	if (!data_block_split(block, index, ret) ||
	    !data_block_split(block, index - index % RESTART_INTERVAL, &restart))
		return false;

	ret->prefix.data = restart.suffix.data;
	return restart.prefix.size == 0 && ret->prefix.size <= restart.suffix.size;
}

/* Takes the next of a record's versions, and sets all of `entry` but its key: 1, 0 or -EUCLEAN. */
MUST_CHECK static inline int version_decode(struct decoder *versions, struct entry *entry)
{
	struct decoder d = *versions;
	struct slice value;
	uint64_t tag;

	if (d.rest.size == 0)
		return 0;

	tag = decode_bounded(&d, SEQ_MAX << 3 | 7);
	value = tag & 4 ? decode_bytes(&d) : decode_raw(&d, d.rest.size);
	if (d.failed || (tag & 4 && d.rest.size == 0))
		return -EUCLEAN;

	*versions = d;
	entry->value = value;
	entry->seq = tag >> 3;
	entry->kind = (enum entry_kind)(tag & 3);
	return 1;
}

#define HASHED_KEYS_MAX 255

/* Zero-initialise it. */
struct data_builder {
	struct buffer records, ends;         /* the ends as le32 */
	size_t restart_offset, restart_size; /* of the last restart point's key, in `records` */
	uint32_t count;
	uint32_t hashes[HASHED_KEYS_MAX];
};

void data_builder_release(struct data_builder *builder);

/* Adds one key, with its filter_hash(). */
MUST_CHECK int data_builder_add(struct data_builder *builder, const struct entry *versions,
				size_t count, uint64_t hash);

/* About the size of the block so far. */
static inline size_t data_builder_size(const struct data_builder *builder)
{
	return builder->records.size + (size_t)builder->count * 4;
}

/* Appends the block, which has at least one key, and starts a new one. */
void data_builder_finish(struct data_builder *builder, struct buffer *out);

size_t common_prefix_size(struct slice a, struct slice b);
