#include "format/value_ref.h"

#include <assert.h>

uint32_t span_padded_size(const struct span *span)
{
	uint32_t tail = span->raw_size % CHUNK_SIZE;

	if (span->codec == LSM_CODEC_NONE)
		return span->raw_size - tail +
		       (span->encrypted ? (uint32_t)padded_size(tail) : tail);
	if (!span->encrypted)
		return span->stored_size;

	/* Large files are made of whole chunks, and must stay about as small as in a plain store.
	 */
	return (uint32_t)(tail == 0 ? round_up_to_step(span->stored_size, PADDING_STEP_FINE)
				    : padded_size(span->stored_size));
}

struct address_range span_range(const struct span *span)
{
	uint64_t units = span->codec == LSM_CODEC_NONE
				 ? ((uint64_t)span->raw_size + CHUNK_SIZE - 1) / CHUNK_SIZE
				 : 1;
	uint64_t size = span_padded_size(span) + units * span_trailer_size(span);

	return (struct address_range){ span->address, span->address + size };
}

struct span span_cut(struct span span, uint32_t offset, uint32_t length)
{
	assert(length > 0 && offset <= span.length && length <= span.length - offset);

	span.skip += offset;
	span.length = length;
	if (span.codec == LSM_CODEC_NONE) {
		uint32_t first = span.skip / CHUNK_SIZE;
		uint32_t end = (span.skip + length + CHUNK_SIZE - 1) / CHUNK_SIZE * CHUNK_SIZE;

		span.address += (uint64_t)first * span_stride(&span);
		span.nonce.index += first;
		span.raw_size = MIN(span.raw_size, end) - first * CHUNK_SIZE;
		span.skip -= first * CHUNK_SIZE;
	}
	return span;
}

void span_encode_codec(const struct span *span, struct buffer *out)
{
	encode_u8(out, (uint8_t)(span->codec | (span->encrypted ? CODEC_ENCRYPTED : 0)));
}

void span_encode_nonce(const struct span *span, struct buffer *out)
{
	if (span->encrypted) {
		buffer_append(out, slice_of(span->nonce.random, NONCE_RANDOM_SIZE));
		encode_varint(out, span->nonce.index);
	}
}

void span_decode_codec(struct decoder *d, struct span *span)
{
	uint8_t byte = decode_u8(d);

	span->encrypted = byte & CODEC_ENCRYPTED;
	span->codec = (enum lsm_codec)(byte & ~CODEC_ENCRYPTED);
	if (span->codec > CODEC_LAST)
		decoder_fail(d);
}

void span_decode_nonce(struct decoder *d, struct span *span)
{
	if (span->encrypted) {
		slice_copy_to(decode_raw(d, NONCE_RANDOM_SIZE), span->nonce.random);
		span->nonce.index = (uint32_t)decode_bounded(d, UINT32_MAX);
	}
}

void span_encode(const struct span *span, struct buffer *out)
{
	encode_varint(out, address_segment(span->address));
	encode_varint(out, address_offset(span->address));
	span_encode_codec(span, out);
	encode_varint(out, span->raw_size);
	if (span->codec != LSM_CODEC_NONE)
		encode_varint(out, span->stored_size);
	encode_varint(out, span->skip);
	encode_varint(out, span->length);
	span_encode_nonce(span, out);
}

int ref_reader_init(struct ref_reader *reader, struct slice ref)
{
	reader->decoder = (struct decoder){ .rest = ref };
	reader->size = reader->remaining = decode_bounded(&reader->decoder, LSM_VALUE_MAX);
	return reader->size > 0 ? 0 : -EUCLEAN;
}

int ref_reader_next(struct ref_reader *reader, struct span *ret)
{
	struct decoder *d = &reader->decoder;
	struct span span = { 0 };
	uint64_t segment;
	bool raw;

	if (reader->remaining == 0)
		return decoder_done(d) ? 0 : -EUCLEAN;

	segment = decode_bounded(d, UINT32_MAX - 1);
	span.address = address_of(segment, decode_bounded(d, UINT32_MAX));
	span_decode_codec(d, &span);
	raw = span.codec == LSM_CODEC_NONE;
	span.raw_size = (uint32_t)decode_bounded(d, raw ? LSM_VALUE_MAX : FRAME_SIZE);
	if (!raw)
		span.stored_size = (uint32_t)decode_bounded(d, span.raw_size);
	span.skip = (uint32_t)decode_bounded(d, span.raw_size);
	span.length = (uint32_t)decode_bounded(d, span.raw_size - span.skip);
	span_decode_nonce(d, &span);

	if (d->failed || span.length == 0 || span.length > reader->remaining ||
	    address_segment(span_range(&span).end) != segment)
		return -EUCLEAN;

	reader->remaining -= span.length;
	*ret = span;
	return 1;
}

int ref_cut(struct slice ref, uint64_t offset, uint64_t size, struct buffer *out)
{
	struct ref_reader reader;
	struct span span;
	int r;

	r = ref_reader_init(&reader, ref);
	if (r < 0)
		return r;

	encode_varint(out, size);
	while (size > 0) {
		r = ref_reader_next(&reader, &span);
		if (r <= 0)
			return -EUCLEAN;

		if (offset >= span.length) {
			offset -= span.length;
			continue;
		}
		span = span_cut(span, (uint32_t)offset, (uint32_t)MIN(size, span.length - offset));
		span_encode(&span, out);
		size -= span.length;
		offset = 0;
	}
	return buffer_status(out);
}

int ref_stored_size(struct slice ref, uint64_t *ret)
{
	struct ref_reader reader;
	struct span span;
	uint64_t sum = 0;
	int r;

	r = ref_reader_init(&reader, ref);
	if (r < 0)
		return r;

	while ((r = ref_reader_next(&reader, &span)) > 0)
		sum += span_range(&span).end - span.address;
	if (r < 0)
		return r;

	*ret = sum;
	return 0;
}
