#include "table/table_builder.h"

#include "table/filter.h"
#include "table/root.h"
#include "table/table_properties.h"

#include <assert.h>

/* Small partitions keep a miss in the cache cheap; large ones keep the top level small. */
#define PARTITION_BLOCKS_MAX 64
#define PARTITION_FILTER_BITS_MAX (4 * KIB * 8)
/* After this many data blocks in a row that did not compress, only one in as many is tried. */
#define TRY_INTERVAL 16

struct table_builder {
	struct writer *writer;
	struct table_options options;
	struct table_properties properties;
	struct buffer fragments;

	struct data_builder data;
	struct buffer data_start; /* the lower bound of the block in `data` */
	uint64_t data_seq_max;
	unsigned raw_streak; /* data blocks since the last that was compressed */

	struct index_builder partition, top;
	uint64_t *hashes; /* for the partition's filter */
	size_t hash_count, hash_capacity;

	struct buffer raw, scratch;
};

int table_builder_new(struct writer *writer, const struct table_options *options,
		      struct table_builder **ret)
{
	struct table_builder *builder = calloc(1, sizeof(*builder));

	if (!builder)
		return -ENOMEM;

	builder->writer = writer;
	builder->options = *options;
	if (options->bloom_bits == 0 || options->prefix_size > LSM_KEY_MAX)
		builder->options.prefix_size = 0;
	*ret = builder;
	return 0;
}

void table_builder_free(struct table_builder *builder)
{
	if (!builder)
		return;

	table_properties_release(&builder->properties);
	buffer_release(&builder->fragments);
	data_builder_release(&builder->data);
	buffer_release(&builder->data_start);
	index_builder_release(&builder->partition);
	index_builder_release(&builder->top);
	free(builder->hashes);
	buffer_release(&builder->raw);
	buffer_release(&builder->scratch);
	free(builder);
}

static enum lsm_codec codec_for(const struct table_builder *builder, enum block_kind kind)
{
	unsigned streak = builder->raw_streak;

	/* Filters do not compress, and an index is loaded too often to pay for expanding it. */
	if (kind == BLOCK_FILTER || kind == BLOCK_INDEX)
		return LSM_CODEC_NONE;
	if (kind == BLOCK_DATA && streak >= TRY_INTERVAL && streak % TRY_INTERVAL != 0)
		return LSM_CODEC_NONE;
	return builder->options.codec;
}

/* Writes `contents` as a block, and empties it. */
static int emit(struct table_builder *builder, enum block_kind kind, struct buffer *contents,
		struct block_ref *ret)
{
	enum lsm_codec codec = codec_for(builder, kind);
	int r;

	if (contents->failed)
		return -ENOMEM;

	r = block_write(builder->writer, kind, codec, buffer_slice(contents), &builder->scratch,
			ret);
	if (r == 0 && kind == BLOCK_DATA)
		builder->raw_streak =
			ret->size - BLOCK_OVERHEAD < contents->size ? 0 : builder->raw_streak + 1;
	buffer_clear(contents);
	return r;
}

static int end_partition(struct table_builder *builder, struct slice end)
{
	struct index_child child = { .seq_max = builder->partition.seq_max };
	int r;

	if (builder->hash_count > 0) {
		filter_build(builder->hashes, builder->hash_count, builder->options.bloom_bits,
			     &builder->raw);
		builder->hash_count = 0;
		r = emit(builder, BLOCK_FILTER, &builder->raw, &child.filter);
		if (r < 0)
			return r;
	}

	r = index_builder_finish(&builder->partition, end, &builder->raw);
	if (r < 0)
		return r;

	r = emit(builder, BLOCK_INDEX, &builder->raw, &child.block);
	if (r < 0)
		return r;

	index_builder_add(&builder->top, index_builder_start(&builder->partition), &child);
	index_builder_reset(&builder->partition);
	return 0;
}

static int end_block(struct table_builder *builder)
{
	struct index_child child = { .seq_max = builder->data_seq_max };
	int r;

	data_builder_finish(&builder->data, &builder->raw);
	r = emit(builder, BLOCK_DATA, &builder->raw, &child.block);
	if (r < 0)
		return r;

	index_builder_add(&builder->partition, buffer_slice(&builder->data_start), &child);
	builder->data_seq_max = 0;
	return 0;
}

/* Ends the block before `key`, at the shortest bound that is above the last key. */
static int cut_before(struct table_builder *builder, struct slice key)
{
	size_t shared = common_prefix_size(buffer_slice(&builder->properties.last_key), key);
	struct slice bound = slice_of(key.data, shared + 1);
	int r;

	r = end_block(builder);
	if (r < 0)
		return r;

	if (builder->partition.count >= PARTITION_BLOCKS_MAX ||
	    (uint64_t)builder->hash_count * builder->options.bloom_bits >=
		    PARTITION_FILTER_BITS_MAX) {
		r = end_partition(builder, bound);
		if (r < 0)
			return r;
	}
	return buffer_assign(&builder->data_start, bound);
}

static int add_to_filter(struct table_builder *builder, struct slice key, uint64_t hash)
{
	struct slice prefix = slice_of(key.data, builder->options.prefix_size);

	if (ARRAY_RESERVE(builder->hashes, builder->hash_capacity, builder->hash_count + 2) < 0)
		return -ENOMEM;

	/* A key that is all prefix stands for both. Each partition needs the prefix anew. */
	if (prefix.size > 0 && key.size > prefix.size &&
	    (builder->hash_count == 0 ||
	     !slice_starts_with(buffer_slice(&builder->properties.last_key), prefix)))
		builder->hashes[builder->hash_count++] = filter_hash(prefix);
	builder->hashes[builder->hash_count++] = hash;
	return 0;
}

int table_builder_add(struct table_builder *builder, const struct entry *versions, size_t count)
{
	struct slice key = versions[0].key;
	uint64_t hash = filter_hash(key), size = key.size;
	int r = 0;

	assert(count > 0 && key.size <= LSM_KEY_MAX);

	/* The entries may come from a file, so disorder is damage and not a caller's slip. */
	if (builder->data.count > 0 &&
	    slice_compare(buffer_slice(&builder->properties.last_key), key) >= 0)
		return -EUCLEAN;
	for (size_t i = 0; i < count; i++) {
		if (i > 0 && versions[i].seq >= versions[i - 1].seq)
			return -EUCLEAN;
		size += versions[i].value.size;
	}
	if (size > BLOCK_RAW_MAX)
		return -EFBIG;

	if (builder->data.count == 0)
		r = buffer_assign(&builder->data_start, key);
	else if (data_builder_size(&builder->data) + size > builder->options.block_size)
		r = cut_before(builder, key);
	if (r < 0)
		return r;

	if (builder->options.bloom_bits > 0) {
		r = add_to_filter(builder, key, hash);
		if (r < 0)
			return r;
	}

	r = data_builder_add(&builder->data, versions, count, hash);
	if (r < 0)
		return r;

	builder->data_seq_max = MAX(builder->data_seq_max, versions[0].seq);
	return table_properties_add(&builder->properties, versions, count);
}

int table_builder_add_fragment(struct table_builder *builder, const struct fragment *fragment)
{
	fragment_encode(fragment, &builder->fragments);
	if (builder->fragments.failed)
		return -ENOMEM;

	return table_properties_add_fragment(&builder->properties, fragment);
}

uint64_t table_builder_size(const struct table_builder *builder)
{
	return writer_offset(builder->writer) + data_builder_size(&builder->data) +
	       builder->partition.children.size + builder->top.children.size +
	       (uint64_t)builder->hash_count * builder->options.bloom_bits / 8 +
	       builder->fragments.size + (uint64_t)builder->properties.range_count * 4;
}

/* Writes what is left of the entries, and appends the top index to `top`. */
static int end_entries(struct table_builder *builder, struct buffer *top)
{
	struct slice end = buffer_slice(&builder->properties.end);
	int r;

	if (builder->data.count == 0)
		return 0;

	r = end_block(builder);
	if (r < 0)
		return r;

	r = end_partition(builder, end);
	if (r < 0)
		return r;

	return index_builder_finish(&builder->top, end, top);
}

int table_builder_finish(struct table_builder *builder, const struct table_origin *origin,
			 struct table_summary *ret)
{
	CLEANUP(buffer_release) struct buffer top = { 0 };
	struct table_properties *properties = &builder->properties;
	struct table_root root = {
		.origin = *origin,
		.prefix_size = builder->options.prefix_size,
		.filter_probes = filter_probes(builder->options.bloom_bits),
	};
	int r;

	assert(properties->counts.entries > 0 || properties->counts.fragments > 0);

	r = table_properties_finish(properties, &root.summary);
	if (r < 0)
		return r;

	r = end_entries(builder, &top);
	if (r < 0)
		return r;

	r = emit(builder, BLOCK_FRAGMENTS, &builder->fragments, &root.fragments);
	if (r < 0)
		return r;

	r = address_list_write(builder->writer, properties->ranges, properties->range_count,
			       &root.addresses);
	if (r < 0)
		return r;

	table_properties_encode_samples(properties, &builder->raw);
	r = emit(builder, BLOCK_SAMPLES, &builder->raw, &root.samples);
	if (r < 0)
		return r;

	table_root_encode(&root, buffer_slice(&top), &builder->raw);
	if (builder->raw.failed)
		return -ENOMEM;

	r = root_block_write(builder->writer, buffer_slice(&builder->raw));
	if (r < 0)
		return r;

	*ret = root.summary;
	return 0;
}

struct address_range table_builder_addresses(const struct table_builder *builder)
{
	const struct table_properties *properties = &builder->properties;

	if (properties->range_count == 0)
		return (struct address_range){ 0 };
	return (struct address_range){ properties->ranges[0].start,
				       properties->ranges[properties->range_count - 1].end };
}
