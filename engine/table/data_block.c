#include "table/data_block.h"

#define DATA_HEADER_SIZE 7

int data_block_parse(struct slice bytes, struct data_block *ret)
{
	struct decoder d = { .rest = bytes };
	uint32_t count = decode_le32(&d);
	uint16_t slot_count = decode_le16(&d);
	uint8_t end_size = decode_u8(&d);
	struct slice slots = decode_raw(&d, slot_count);
	struct slice ends = decode_raw(&d, (uint64_t)count * end_size);

	if (d.failed || count == 0 || (end_size != 2 && end_size != 4) ||
	    (slot_count > 0 && count > HASHED_KEYS_MAX))
		return -EUCLEAN;

	*ret = (struct data_block){
		.slots = slots.data,
		.ends = ends.data,
		.records = d.rest,
		.count = count,
		.slot_count = slot_count,
		.wide_ends = end_size == 4,
	};
	return 0;
}

static int record_compare(const struct data_record *record, struct slice key)
{
	size_t shared = MIN(record->prefix.size, key.size);
	int order = slice_compare(record->prefix, slice_of(key.data, shared));

	if (order != 0)
		return order;
	return slice_compare(record->suffix,
			     shared > 0 ? slice_of(key.data + shared, key.size - shared) : key);
}

int data_block_rank(const struct data_block *block, struct slice key, uint32_t *ret)
{
	uint32_t low = 0, high = block->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		struct data_record record;

		if (!data_block_record(block, middle, &record))
			return -EUCLEAN;

		if (record_compare(&record, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	*ret = low;
	return 0;
}

static int match(const struct data_block *block, uint32_t index, struct slice key,
		 struct slice *versions)
{
	struct data_record record;

	if (index >= block->count || !data_block_record(block, index, &record))
		return -EUCLEAN;
	if (record_compare(&record, key) != 0)
		return 0;

	*versions = record.versions;
	return 1;
}

static uint32_t first_slot(uint64_t hash, uint32_t slot_count)
{
	return (uint32_t)(hash >> 8 & 0xffff) * slot_count >> 16;
}

/* The bits of a slot that number a record. */
static uint32_t number_mask(uint32_t count)
{
	return UINT32_MAX >> __builtin_clz(count);
}

int data_block_find(const struct data_block *block, struct slice key, uint64_t hash,
		    struct slice *versions)
{
	uint32_t mask = number_mask(block->count), at = first_slot(hash, block->slot_count);
	int r;

	if (block->slot_count == 0) {
		r = data_block_rank(block, key, &at);
		return r < 0 || at == block->count ? r : match(block, at, key, versions);
	}

	for (uint32_t probes = 0; probes < block->slot_count; probes++) {
		uint32_t slot = block->slots[at];

		if (slot == 0)
			return 0;
		if ((slot ^ (uint8_t)hash) <= mask) {
			r = match(block, (slot & mask) - 1, key, versions);
			if (r != 0)
				return r;
		}
		at = at + 1 < block->slot_count ? at + 1 : 0;
	}
	return -EUCLEAN;
}

size_t common_prefix_size(struct slice a, struct slice b)
{
	size_t limit = MIN(a.size, b.size), size = 0;

	for (; size + 8 <= limit; size += 8) {
		uint64_t difference = load_le64(a.data + size) ^ load_le64(b.data + size);

		if (difference != 0)
			return size + (size_t)__builtin_ctzll(difference) / 8;
	}
	while (size < limit && a.data[size] == b.data[size])
		size++;
	return size;
}

void data_builder_release(struct data_builder *builder)
{
	buffer_release(&builder->records);
	buffer_release(&builder->ends);
}

int data_builder_add(struct data_builder *builder, const struct entry *versions, size_t count,
		     uint64_t hash)
{
	bool restart = builder->count % RESTART_INTERVAL == 0;
	struct buffer *out = &builder->records;
	struct slice suffix = versions[0].key;
	size_t shared = 0;

	if (!restart)
		shared = common_prefix_size(
			slice_of(out->data + builder->restart_offset, builder->restart_size),
			suffix);
	if (shared > 0)
		suffix = slice_of(suffix.data + shared, suffix.size - shared);

	encode_varint(out, shared);
	encode_bytes(out, suffix);
	if (restart) {
		builder->restart_offset = out->size - suffix.size;
		builder->restart_size = suffix.size;
	}

	for (size_t i = 0; i < count; i++) {
		bool more = i + 1 < count;

		encode_varint(out, versions[i].seq << 3 | (uint64_t)more << 2 | versions[i].kind);
		if (more)
			encode_varint(out, versions[i].value.size);
		buffer_append(out, versions[i].value);
	}

	encode_le32(&builder->ends, (uint32_t)out->size);
	if (out->failed || builder->ends.failed)
		return -ENOMEM;

	if (builder->count < HASHED_KEYS_MAX)
		builder->hashes[builder->count] = (uint32_t)hash;
	builder->count++;
	return 0;
}

static void fill_slots(const struct data_builder *builder, uint8_t *slots, uint32_t slot_count)
{
	uint32_t mask = number_mask(builder->count);

	memset(slots, 0, slot_count);
	for (uint32_t i = 0; i < builder->count; i++) {
		uint32_t at = first_slot(builder->hashes[i], slot_count);

		while (slots[at] != 0)
			at = at + 1 < slot_count ? at + 1 : 0;
		slots[at] = (uint8_t)((builder->hashes[i] & ~mask) | (i + 1));
	}
}

void data_builder_finish(struct data_builder *builder, struct buffer *out)
{
	uint32_t count = builder->count;
	uint32_t slot_count = count <= HASHED_KEYS_MAX ? count + count / 2 + 1 : 0;
	size_t end_size = builder->records.size <= UINT16_MAX ? 2 : 4;
	uint8_t *at = buffer_extend(out, DATA_HEADER_SIZE + slot_count + count * end_size);

	if (at) {
		store_le32(at, count);
		store_le16(at + 4, (uint16_t)slot_count);
		at[6] = (uint8_t)end_size;
		at += DATA_HEADER_SIZE;
		if (slot_count > 0)
			fill_slots(builder, at, slot_count);
		at += slot_count;

		if (end_size == 4)
			slice_copy_to(buffer_slice(&builder->ends), at);
		else
			for (size_t i = 0; i < count; i++)
				memcpy(at + 2 * i, builder->ends.data + 4 * i, 2);
	}
	buffer_append(out, buffer_slice(&builder->records));

	buffer_clear(&builder->records);
	buffer_clear(&builder->ends);
	builder->count = 0;
}
