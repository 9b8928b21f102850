#include "log/op.h"

void op_reader_start(struct op_reader *reader, const struct record *record, uint64_t segment)
{
	reader->decoder = (struct decoder){ .rest = record->body };
	reader->seq = record->seq;
	reader->address = address_of(segment, record_frames_offset(record));
	reader->frames_end = reader->address + record->frames_size;
}

void op_reader_release(struct op_reader *reader)
{
	buffer_release(&reader->ref);
}

/* Raw frames that follow one another are one run of chunks, if their nonces do too. */
static bool continues(const struct span *run, const struct span *frame)
{
	struct nonce next = nonce_after(run->nonce, run->raw_size / CHUNK_SIZE);

	return run->length > 0 && run->codec == LSM_CODEC_NONE && frame->codec == run->codec &&
	       frame->encrypted == run->encrypted &&
	       (!run->encrypted || memcmp(&next, &frame->nonce, sizeof(next)) == 0);
}

static int read_frames(struct op_reader *reader, struct slice *ret)
{
	struct decoder *d = &reader->decoder;
	uint32_t left = (uint32_t)decode_bounded(d, LSM_VALUE_MAX);
	struct span open = { 0 };

	if (left == 0)
		return -EUCLEAN;

	buffer_clear(&reader->ref);
	encode_varint(&reader->ref, left);
	while (left > 0) {
		struct span frame = { .address = reader->address };

		frame.raw_size = frame.length = MIN(left, FRAME_SIZE);
		span_decode_codec(d, &frame);
		if (frame.codec != LSM_CODEC_NONE)
			frame.stored_size = (uint32_t)decode_bounded(d, frame.raw_size);
		span_decode_nonce(d, &frame);

		reader->address = span_range(&frame).end;
		if (d->failed || reader->address > reader->frames_end)
			return -EUCLEAN;
		left -= frame.raw_size;

		if (continues(&open, &frame)) {
			open.raw_size = open.length = open.length + frame.length;
			continue;
		}
		if (open.length > 0)
			span_encode(&open, &reader->ref);
		open = frame;
	}
	span_encode(&open, &reader->ref);

	*ret = buffer_slice(&reader->ref);
	return buffer_status(&reader->ref);
}

static int check_value(const struct op *op)
{
	uint64_t stored_size;

	switch (op->kind) {
	case OP_SHARE:
		return ref_stored_size(op->value, &stored_size);
	case OP_DELETE_RANGE:
		if (op->value.size > LSM_KEY_MAX + 1 || slice_compare(op->key, op->value) >= 0)
			return -EUCLEAN;
		return 0;
	default:
		return op->value.size <= LSM_INLINE_MAX ? 0 : -EUCLEAN;
	}
}

int op_reader_next(struct op_reader *reader, struct op *ret)
{
	struct decoder *d = &reader->decoder;
	struct op op = { .seq = reader->seq };
	int r = 0;

	if (d->rest.size == 0)
		return !d->failed && reader->address == reader->frames_end ? 0 : -EUCLEAN;

	op.kind = (enum op_kind)decode_bounded_u8(d, OP_FRAMES);
	op.tree = decode_bounded_u8(d, LSM_TREES_MAX - 1);
	op.key = decode_bytes(d);
	if (op.kind == OP_FRAMES) {
		r = read_frames(reader, &op.value);
	} else if (op.kind != OP_DELETE) {
		op.value = decode_bytes(d);
		r = check_value(&op);
	}
	if (r < 0)
		return r;
	if (d->failed || op.key.size > LSM_KEY_MAX + (op.kind == OP_DELETE_RANGE) || op.seq == 0 ||
	    op.seq >= SEQ_MAX)
		return -EUCLEAN;

	reader->seq++;
	*ret = op;
	return 1;
}
