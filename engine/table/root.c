#include "table/root.h"

#include "table/filter.h"

void table_summary_encode(const struct table_summary *summary, struct buffer *out)
{
	encode_bytes(out, summary->start);
	encode_bytes(out, summary->end);
	encode_varint(out, summary->seq_min);
	encode_varint(out, summary->seq_max);
	encode_varint(out, summary->entries);
	encode_varint(out, summary->deletes);
	encode_varint(out, summary->fragments);
	encode_varint(out, summary->ref_bytes);
	encode_varint(out, summary->raw_bytes);
}

void table_summary_decode(struct decoder *d, struct table_summary *ret)
{
	ret->start = decode_raw(d, decode_bounded(d, LSM_KEY_MAX + 1));
	ret->end = decode_raw(d, decode_bounded(d, LSM_KEY_MAX + 1));
	ret->seq_min = decode_varint(d);
	ret->seq_max = decode_bounded(d, SEQ_MAX);
	ret->entries = decode_varint(d);
	ret->deletes = decode_bounded(d, ret->entries);
	ret->fragments = decode_varint(d);
	ret->ref_bytes = decode_varint(d);
	ret->raw_bytes = decode_varint(d);

	if (slice_compare(ret->start, ret->end) >= 0 || ret->seq_min > ret->seq_max ||
	    (ret->entries == 0 && ret->fragments == 0))
		decoder_fail(d);
}

static void encode_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
	encode_varint(out, count);
	for (size_t i = 0; i < count; i++)
		encode_varint(out, numbers[i]);
}

static int decode_numbers(struct decoder *d, uint64_t **numbers, size_t *count)
{
	*count = (size_t)decode_bounded(d, d->rest.size);
	if (*count == 0)
		return 0;

	*numbers = calloc(*count, sizeof(**numbers));
	if (!*numbers)
		return -ENOMEM;

	for (size_t i = 0; i < *count; i++)
		(*numbers)[i] = decode_varint(d);
	return 0;
}

void table_root_encode(const struct table_root *root, struct slice top, struct buffer *out)
{
	table_summary_encode(&root->summary, out);
	encode_varint(out, root->origin.tree);
	encode_varint(out, root->origin.replay_segment);
	encode_numbers(out, root->origin.inputs, root->origin.input_count);
	encode_numbers(out, root->origin.retired, root->origin.retired_count);
	encode_varint(out, root->prefix_size);
	encode_varint(out, root->filter_probes);
	block_ref_encode(root->fragments, out);
	block_ref_encode(root->addresses, out);
	block_ref_encode(root->samples, out);
	encode_bytes(out, top);
}

int table_root_decode(struct table_root *root)
{
	struct decoder d = { .rest = buffer_slice(&root->bytes) };
	struct slice top;

	table_summary_decode(&d, &root->summary);
	root->origin.tree = (unsigned)decode_bounded(&d, UINT32_MAX);
	root->origin.replay_segment = decode_varint(&d);
	if (decode_numbers(&d, &root->inputs, &root->origin.input_count) < 0 ||
	    decode_numbers(&d, &root->retired, &root->origin.retired_count) < 0)
		return -ENOMEM;
	root->origin.inputs = root->inputs;
	root->origin.retired = root->retired;

	root->prefix_size = (size_t)decode_bounded(&d, LSM_KEY_MAX);
	root->filter_probes = (unsigned)decode_bounded(&d, FILTER_PROBES_MAX);
	root->fragments = block_ref_decode(&d);
	root->addresses = block_ref_decode(&d);
	root->samples = block_ref_decode(&d);
	top = decode_bytes(&d);
	if (d.failed || (top.size == 0) != (root->summary.entries == 0))
		return -EUCLEAN;
	if (top.size == 0)
		return 0;

	if (index_block_parse(top, &root->top) < 0 || !index_block_is_sound(&root->top))
		return -EUCLEAN;
	return 0;
}

void table_root_release(struct table_root *root)
{
	buffer_release(&root->bytes);
	free(root->inputs);
	free(root->retired);
}
