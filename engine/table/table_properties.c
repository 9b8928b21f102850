#include "table/table_properties.h"

void table_properties_release(struct table_properties *properties)
{
	buffer_release(&properties->first_key);
	buffer_release(&properties->last_key);
	buffer_release(&properties->fragments_start);
	buffer_release(&properties->fragments_end);
	buffer_release(&properties->end);
	free(properties->ranges);
	for (size_t i = 0; i < ARRAY_SIZE(properties->samples); i++)
		buffer_release(&properties->samples[i].key);
}

static void note_seq(struct table_summary *counts, uint64_t seq)
{
	counts->seq_min = MIN(counts->seq_min, seq);
	counts->seq_max = MAX(counts->seq_max, seq);
}

static void begin_if_empty(struct table_summary *counts)
{
	if (counts->entries == 0 && counts->fragments == 0)
		counts->seq_min = SEQ_MAX;
}

static int add_range(struct table_properties *properties, struct address_range range)
{
	size_t count = properties->range_count;

	/* A file written in order is one range, however many frames it has. */
	if (count > 0 && properties->ranges[count - 1].end == range.start) {
		properties->ranges[count - 1].end = range.end;
		return 0;
	}
	if (ARRAY_RESERVE(properties->ranges, properties->range_capacity, count + 1) < 0)
		return -ENOMEM;

	properties->ranges[properties->range_count++] = range;
	return 0;
}

static int add_ref(struct table_properties *properties, struct slice ref)
{
	struct ref_reader reader;
	struct span span;
	int r;

	r = ref_reader_init(&reader, ref);
	if (r < 0)
		return r;

	while ((r = ref_reader_next(&reader, &span)) > 0) {
		struct address_range range = span_range(&span);

		properties->counts.ref_bytes += range.end - range.start;
		r = add_range(properties, range);
		if (r < 0)
			return r;
	}
	return r;
}

static uint64_t strides_in(const struct table_properties *properties, uint64_t start, uint64_t end)
{
	return (end >> properties->stride_shift) - (start >> properties->stride_shift);
}

/* Between two samples that go there is one that stays, so at least half do. */
static void double_stride(struct table_properties *properties)
{
	size_t kept = 0;

	properties->stride_shift++;
	for (size_t i = 0; i < properties->sample_count; i++) {
		struct sampled_entry sample = properties->samples[i];

		if (strides_in(properties, sample.start, sample.end) > 0) {
			properties->samples[i] = properties->samples[kept];
			properties->samples[kept++] = sample;
		}
	}
	properties->sample_count = kept;
}

static int weigh(struct table_properties *properties, struct slice key, const struct entry *entry,
		 uint64_t weight)
{
	struct sampled_entry *sample = &properties->samples[properties->sample_count];
	uint64_t start = properties->weight;

	properties->weight += MAX(weight, 1);
	if (strides_in(properties, start, properties->weight) == 0)
		return 0;

	if (buffer_assign(&sample->key, key) < 0)
		return -ENOMEM;
	sample->seq = entry->seq;
	sample->kind = entry->kind;
	sample->start = start;
	sample->end = properties->weight;

	properties->sample_count++;
	while (properties->sample_count > SAMPLES_MAX)
		double_stride(properties);
	return 0;
}

int table_properties_add(struct table_properties *properties, const struct entry *versions,
			 size_t count)
{
	struct table_summary *counts = &properties->counts;
	struct slice key = versions[0].key;
	int r;

	begin_if_empty(counts);
	if (counts->entries == 0 && buffer_assign(&properties->first_key, key) < 0)
		return -ENOMEM;

	for (const struct entry *entry = versions; entry < versions + count; entry++) {
		uint64_t size = key.size + entry->value.size, ref_bytes = counts->ref_bytes;

		note_seq(counts, entry->seq);
		counts->entries++;
		counts->deletes += entry->kind == ENTRY_DELETE;
		counts->raw_bytes += size;
		if (entry->kind == ENTRY_REF) {
			r = add_ref(properties, entry->value);
			if (r < 0)
				return r;
		}

		r = weigh(properties, key, entry, size + counts->ref_bytes - ref_bytes);
		if (r < 0)
			return r;
	}
	return buffer_assign(&properties->last_key, key);
}

int table_properties_add_fragment(struct table_properties *properties,
				  const struct fragment *fragment)
{
	struct table_summary *counts = &properties->counts;

	begin_if_empty(counts);
	if (counts->fragments++ == 0 &&
	    buffer_assign(&properties->fragments_start, fragment->start) < 0)
		return -ENOMEM;

	if (fragment->lost_seq > 0)
		note_seq(counts, fragment->lost_seq);
	for (size_t i = 0; i < fragment->delete_count; i++)
		note_seq(counts, fragment->delete_seqs[i]);
	return buffer_assign(&properties->fragments_end, fragment->end);
}

int table_properties_finish(struct table_properties *properties, struct table_summary *ret)
{
	struct table_summary summary = properties->counts;
	uint8_t *key_end;

	properties->range_count =
		address_ranges_normalize(properties->ranges, properties->range_count);

	buffer_clear(&properties->end);
	key_end = buffer_extend(&properties->end, properties->last_key.size + 1);
	if (!key_end)
		return -ENOMEM;
	slice_copy_to(buffer_slice(&properties->last_key), key_end);
	key_end[properties->last_key.size] = 0;

	summary.start = buffer_slice(&properties->first_key);
	summary.end = buffer_slice(&properties->end);
	if (summary.fragments > 0) {
		struct slice start = buffer_slice(&properties->fragments_start);
		struct slice end = buffer_slice(&properties->fragments_end);

		if (summary.entries == 0 || slice_compare(start, summary.start) < 0)
			summary.start = start;
		if (summary.entries == 0 || slice_compare(end, summary.end) > 0)
			summary.end = end;
	}
	*ret = summary;
	return 0;
}

void table_properties_encode_samples(const struct table_properties *properties, struct buffer *out)
{
	for (size_t i = 0; i < properties->sample_count; i++) {
		const struct sampled_entry *sample = &properties->samples[i];

		encode_bytes(out, buffer_slice(&sample->key));
		encode_varint(out, sample->seq);
		encode_u8(out, (uint8_t)sample->kind);
		encode_varint(out, strides_in(properties, sample->start, sample->end)
					   << properties->stride_shift);
	}
}

struct table_sample table_sample_decode(struct decoder *d)
{
	struct table_sample sample;

	sample.key = decode_raw(d, decode_bounded(d, LSM_KEY_MAX));
	sample.seq = decode_bounded(d, SEQ_MAX);
	sample.kind = (enum entry_kind)decode_bounded_u8(d, ENTRY_MERGE);
	sample.weight = decode_varint(d);
	return sample;
}
