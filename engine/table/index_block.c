#include "table/index_block.h"

#include "table/data_block.h"
#include "table/key_head.h"

#define END_SIZE ((size_t)4)
#define CACHE_LINE_SIZE 64
#define PREFETCH_SIZE_MAX (2 * KIB)
#define BOUND_SIZE_MAX (LSM_KEY_MAX + 1)

int index_block_parse(struct slice bytes, struct index_block *ret)
{
	struct decoder d = { .rest = bytes };
	struct index_block index;

	index.count = decode_le32(&d);
	index.prefix = decode_raw(&d, decode_le32(&d));
	index.heads = decode_raw(&d, ((uint64_t)index.count + 1) * KEY_HEAD_SIZE).data;
	index.ends = decode_raw(&d, ((uint64_t)index.count + 1) * END_SIZE).data;
	index.records = d.rest;
	if (d.failed || index.count == 0 || index.prefix.size > BOUND_SIZE_MAX)
		return -EUCLEAN;

	*ret = index;
	return 0;
}

void index_block_prefetch(struct slice bytes)
{
	for (size_t at = 0; at < MIN(bytes.size, PREFETCH_SIZE_MAX); at += CACHE_LINE_SIZE)
		__builtin_prefetch(bytes.data + at, 0, 2);
}

/* Returns a bound's suffix, and leaves `d` at its child. */
static inline struct slice open_record(const struct index_block *index, uint32_t number,
				       struct decoder *d)
{
	uint32_t start = number > 0 ? load_le32(index->ends + (number - 1) * END_SIZE) : 0;
	uint32_t end = load_le32(index->ends + number * END_SIZE);

	*d = (struct decoder){ .rest = slice_of(index->records.data, 0) };
	if (start < end && end <= index->records.size)
		d->rest = slice_of(index->records.data + start, end - start);
	return decode_raw(d, decode_bounded(d, BOUND_SIZE_MAX - index->prefix.size));
}

static uint64_t head_at(const struct index_block *index, size_t number)
{
	return load_be64(index->heads + number * KEY_HEAD_SIZE);
}

static uint32_t heads_below(const struct index_block *index, uint64_t head)
{
	size_t base = 0;

	/* Arithmetic in place of a branch that no predictor could guess. */
	for (size_t span = (size_t)index->count + 1; span > 1; span -= span / 2)
		base += -(size_t)(head_at(index, base + span / 2 - 1) < head) & span / 2;
	return (uint32_t)base + (head_at(index, base) < head);
}

static struct slice without_prefix(struct slice key, size_t size)
{
	return size > 0 ? slice_of(key.data + size, key.size - size) : key;
}

int index_block_rank(const struct index_block *index, struct slice key, bool or_equal,
		     uint32_t *ret)
{
	int order =
		slice_compare(slice_of(key.data, MIN(key.size, index->prefix.size)), index->prefix);
	uint32_t low, high;
	uint64_t head;

	if (order != 0) {
		*ret = order < 0 ? 0 : index->count + 1;
		return 0;
	}

	key = without_prefix(key, index->prefix.size);
	head = key_head(key);
	low = high = heads_below(index, head);
	if (low <= index->count && head_at(index, low) == head)
		high = head < UINT64_MAX ? heads_below(index, head + 1) : index->count + 1;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		struct decoder d;

		order = slice_compare(open_record(index, middle, &d), key);
		if (d.failed)
			return -EUCLEAN;

		if (order < 0 || (order == 0 && or_equal))
			low = middle + 1;
		else
			high = middle;
	}
	*ret = low;
	return 0;
}

/* block_ref_decode(), but inline: this is on the path of every get. */
static inline struct block_ref decode_ref(struct decoder *d)
{
	uint64_t offset = decode_varint(d);

	return (struct block_ref){ offset, (uint32_t)decode_bounded(d, UINT32_MAX) };
}

int index_block_child(const struct index_block *index, uint32_t number, struct index_child *ret)
{
	struct block_ref block, filter = { 0 };
	struct decoder d;
	uint64_t seq_max;

	open_record(index, number, &d);
	block = decode_ref(&d);
	seq_max = decode_bounded(&d, SEQ_MAX);
	if (d.rest.size > 0)
		filter = decode_ref(&d);
	if (!decoder_done(&d))
		return -EUCLEAN;

	/* By fields: a copy of a whole struct would wait for the narrower stores that filled it. */
	ret->block = block;
	ret->filter = filter;
	ret->seq_max = seq_max;
	return 0;
}

int index_block_bound(const struct index_block *index, uint32_t number, struct buffer *ret)
{
	struct decoder d;
	struct slice suffix = open_record(index, number, &d);

	if (d.failed)
		return -EUCLEAN;

	buffer_clear(ret);
	buffer_append(ret, index->prefix);
	buffer_append(ret, suffix);
	return buffer_status(ret);
}

int index_block_bound_starts_with(const struct index_block *index, uint32_t number,
				  struct slice prefix)
{
	struct decoder d;
	struct slice suffix = open_record(index, number, &d);

	if (d.failed)
		return -EUCLEAN;
	if (prefix.size <= index->prefix.size)
		return slice_starts_with(index->prefix, prefix);

	return slice_starts_with(prefix, index->prefix) &&
	       slice_starts_with(suffix, without_prefix(prefix, index->prefix.size));
}

bool index_block_is_sound(const struct index_block *index)
{
	struct slice previous = { 0 };
	struct index_child child;

	for (uint32_t i = 0; i <= index->count; i++) {
		struct decoder d;
		struct slice suffix = open_record(index, i, &d);

		if (d.failed || head_at(index, i) != key_head(suffix) ||
		    (i > 0 && slice_compare(previous, suffix) >= 0) ||
		    (i < index->count ? index_block_child(index, i, &child) < 0 : d.rest.size > 0))
			return false;
		previous = suffix;
	}
	return load_le32(index->ends + index->count * END_SIZE) == index->records.size;
}

void index_builder_release(struct index_builder *builder)
{
	buffer_release(&builder->children);
}

void index_builder_add(struct index_builder *builder, struct slice start,
		       const struct index_child *child)
{
	struct buffer *out = &builder->children;
	size_t child_start;

	encode_bytes(out, start);
	encode_u8(out, 0); /* the child's size, which always fits one byte of a varint */
	child_start = out->size;
	block_ref_encode(child->block, out);
	encode_varint(out, child->seq_max);
	if (child->filter.size > 0)
		block_ref_encode(child->filter, out);
	if (!out->failed)
		out->data[child_start - 1] = (uint8_t)(out->size - child_start);

	builder->count++;
	builder->seq_max = MAX(builder->seq_max, child->seq_max);
}

struct slice index_builder_start(const struct index_builder *builder)
{
	struct decoder d = { .rest = buffer_slice(&builder->children) };

	return decode_bytes(&d);
}

int index_builder_finish(const struct index_builder *builder, struct slice end, struct buffer *out)
{
	struct decoder d = { .rest = buffer_slice(&builder->children) };
	size_t shared = common_prefix_size(index_builder_start(builder), end);
	size_t bounds = (size_t)builder->count + 1, heads, ends, records;

	if (builder->children.failed)
		return -ENOMEM;

	encode_le32(out, builder->count);
	encode_le32(out, (uint32_t)shared);
	buffer_append(out, slice_of(end.data, shared));
	heads = out->size;
	ends = heads + bounds * KEY_HEAD_SIZE;
	records = ends + bounds * END_SIZE;
	if (!buffer_extend(out, records - heads))
		return -ENOMEM;

	for (size_t i = 0; i < bounds; i++) {
		bool last = i == builder->count;
		struct slice suffix = without_prefix(last ? end : decode_bytes(&d), shared);

		encode_bytes(out, suffix);
		if (!last)
			buffer_append(out, decode_bytes(&d));
		store_be64(out->data + heads + i * KEY_HEAD_SIZE, key_head(suffix));
		store_le32(out->data + ends + i * END_SIZE, (uint32_t)(out->size - records));
	}
	return buffer_status(out);
}

void index_builder_reset(struct index_builder *builder)
{
	buffer_clear(&builder->children);
	builder->count = 0;
	builder->seq_max = 0;
}
