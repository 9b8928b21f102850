#include "table/tally.h"

void tally_release(struct tally *tally)
{
	buffer_release(&tally->first_key);
	buffer_release(&tally->last_key);
	buffer_release(&tally->fragments_start);
	buffer_release(&tally->fragments_end);
	buffer_release(&tally->end);
	free(tally->ranges);
	for (size_t i = 0; i < ARRAY_SIZE(tally->samples); i++)
		buffer_release(&tally->samples[i].key);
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

static int add_range(struct tally *tally, struct address_range range)
{
	size_t count = tally->range_count;

	/* A file written in order is one range, however many frames it has. */
	if (count > 0 && tally->ranges[count - 1].end == range.start) {
		tally->ranges[count - 1].end = range.end;
		return 0;
	}
	if (ARRAY_RESERVE(tally->ranges, tally->range_capacity, count + 1) < 0)
		return -ENOMEM;

	tally->ranges[tally->range_count++] = range;
	return 0;
}

static int add_ref(struct tally *tally, struct slice ref)
{
	struct ref_reader reader;
	struct span span;
	int r;

	r = ref_reader_init(&reader, ref);
	if (r < 0)
		return r;

	while ((r = ref_reader_next(&reader, &span)) > 0) {
		struct address_range range = span_range(&span);

		tally->counts.ref_bytes += range.end - range.start;
		r = add_range(tally, range);
		if (r < 0)
			return r;
	}
	return r;
}

static uint64_t strides_in(const struct tally *tally, uint64_t start, uint64_t end)
{
	return (end >> tally->stride_shift) - (start >> tally->stride_shift);
}

/* Between two samples that go there is one that stays, so at least half do. */
static void double_stride(struct tally *tally)
{
	size_t kept = 0;

	tally->stride_shift++;
	for (size_t i = 0; i < tally->sample_count; i++) {
		struct tally_sample sample = tally->samples[i];

		if (strides_in(tally, sample.start, sample.end) > 0) {
			tally->samples[i] = tally->samples[kept];
			tally->samples[kept++] = sample;
		}
	}
	tally->sample_count = kept;
}

static int weigh(struct tally *tally, struct slice key, const struct entry *entry, uint64_t weight)
{
	struct tally_sample *sample = &tally->samples[tally->sample_count];
	uint64_t start = tally->weight;

	tally->weight += MAX(weight, 1);
	if (strides_in(tally, start, tally->weight) == 0)
		return 0;

	if (buffer_assign(&sample->key, key) < 0)
		return -ENOMEM;
	sample->seq = entry->seq;
	sample->kind = entry->kind;
	sample->start = start;
	sample->end = tally->weight;

	tally->sample_count++;
	while (tally->sample_count > SAMPLES_MAX)
		double_stride(tally);
	return 0;
}

int tally_add(struct tally *tally, const struct entry *versions, size_t count)
{
	struct table_summary *counts = &tally->counts;
	struct slice key = versions[0].key;
	int r;

	begin_if_empty(counts);
	if (counts->entries == 0 && buffer_assign(&tally->first_key, key) < 0)
		return -ENOMEM;

	for (const struct entry *entry = versions; entry < versions + count; entry++) {
		uint64_t size = key.size + entry->value.size, ref_bytes = counts->ref_bytes;

		note_seq(counts, entry->seq);
		counts->entries++;
		counts->deletes += entry->kind == ENTRY_DELETE;
		counts->raw_bytes += size;
		if (entry->kind == ENTRY_REF) {
			r = add_ref(tally, entry->value);
			if (r < 0)
				return r;
		}

		r = weigh(tally, key, entry, size + counts->ref_bytes - ref_bytes);
		if (r < 0)
			return r;
	}
	return buffer_assign(&tally->last_key, key);
}

int tally_add_fragment(struct tally *tally, const struct fragment *fragment)
{
	struct table_summary *counts = &tally->counts;

	begin_if_empty(counts);
	if (counts->fragments++ == 0 && buffer_assign(&tally->fragments_start, fragment->start) < 0)
		return -ENOMEM;

	if (fragment->lost_seq > 0)
		note_seq(counts, fragment->lost_seq);
	for (size_t i = 0; i < fragment->delete_count; i++)
		note_seq(counts, fragment->delete_seqs[i]);
	return buffer_assign(&tally->fragments_end, fragment->end);
}

int tally_finish(struct tally *tally, struct table_summary *ret)
{
	struct table_summary summary = tally->counts;
	uint8_t *key_end;

	tally->range_count = address_ranges_normalize(tally->ranges, tally->range_count);

	buffer_clear(&tally->end);
	key_end = buffer_extend(&tally->end, tally->last_key.size + 1);
	if (!key_end)
		return -ENOMEM;
	slice_copy_to(buffer_slice(&tally->last_key), key_end);
	key_end[tally->last_key.size] = 0;

	summary.start = buffer_slice(&tally->first_key);
	summary.end = buffer_slice(&tally->end);
	if (summary.fragments > 0) {
		struct slice start = buffer_slice(&tally->fragments_start);
		struct slice end = buffer_slice(&tally->fragments_end);

		if (summary.entries == 0 || slice_compare(start, summary.start) < 0)
			summary.start = start;
		if (summary.entries == 0 || slice_compare(end, summary.end) > 0)
			summary.end = end;
	}
	*ret = summary;
	return 0;
}

void tally_encode_samples(const struct tally *tally, struct buffer *out)
{
	for (size_t i = 0; i < tally->sample_count; i++) {
		const struct tally_sample *sample = &tally->samples[i];

		encode_bytes(out, buffer_slice(&sample->key));
		encode_varint(out, sample->seq);
		encode_u8(out, (uint8_t)sample->kind);
		encode_varint(out, strides_in(tally, sample->start, sample->end)
					   << tally->stride_shift);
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
