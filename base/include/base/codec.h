/*
 * Integers and byte strings as they are stored. A varint is LEB128; "bytes"
 * is a varint length followed by that many bytes.
 */
#pragma once

#include "base/buffer.h"

#include <endian.h>

#define VARINT_SIZE_MAX 10

#define DEFINE_FIXED_CODEC(order, bits)                                                            \
	static inline uint##bits##_t load_##order##bits(const void *p)                             \
	{                                                                                          \
		uint##bits##_t v;                                                                  \
		memcpy(&v, p, sizeof(v));                                                          \
		return order##bits##toh(v);                                                        \
	}                                                                                          \
	static inline void store_##order##bits(void *p, uint##bits##_t v)                          \
	{                                                                                          \
		v = hto##order##bits(v);                                                           \
		memcpy(p, &v, sizeof(v));                                                          \
	}                                                                                          \
	static inline void encode_##order##bits(struct buffer *out, uint##bits##_t v)              \
	{                                                                                          \
		uint8_t *at = buffer_extend(out, sizeof(v));                                       \
		if (at)                                                                            \
			store_##order##bits(at, v);                                                \
	}                                                                                          \
	static inline uint##bits##_t decode_##order##bits(struct decoder *d)                       \
	{                                                                                          \
		struct slice s = decode_raw(d, (bits) / 8);                                        \
		return s.size > 0 ? load_##order##bits(s.data) : 0;                                \
	}

/* Reads untrusted bytes. A failure sticks, and every later read gives zero or an empty slice. */
struct decoder {
	struct slice rest;
	bool failed;
};

static inline void decoder_fail(struct decoder *d)
{
	d->failed = true;
	d->rest.size = 0;
}

/* True when every read succeeded and nothing is left over. */
static inline bool decoder_done(const struct decoder *d)
{
	return !d->failed && d->rest.size == 0;
}

static inline struct slice decode_raw(struct decoder *d, uint64_t size)
{
	struct slice s = { .data = d->rest.data };

	slice_assume_valid(d->rest);
	if (size > d->rest.size) {
		decoder_fail(d);
	} else if (size > 0) {
		s.size = (size_t)size;
		d->rest.data += size;
		d->rest.size -= s.size;
	}
	return s;
}

/* load_le16, store_le16, encode_le16, decode_le16, and likewise for the others. */
DEFINE_FIXED_CODEC(le, 16)
DEFINE_FIXED_CODEC(le, 32)
DEFINE_FIXED_CODEC(le, 64)
DEFINE_FIXED_CODEC(be, 32)
DEFINE_FIXED_CODEC(be, 64)

static inline void encode_u8(struct buffer *out, uint8_t v)
{
	buffer_append(out, slice_of(&v, 1));
}

static inline uint8_t decode_u8(struct decoder *d)
{
	struct slice s = decode_raw(d, 1);

	return s.size > 0 ? s.data[0] : 0;
}

/* A byte that fails the decoder when it is above `max`. */
static inline uint8_t decode_bounded_u8(struct decoder *d, uint8_t max)
{
	uint8_t v = decode_u8(d);

	if (v <= max)
		return v;
	decoder_fail(d);
	return 0;
}

/* Returns the number of bytes stored, at most VARINT_SIZE_MAX. */
static inline size_t store_varint(uint8_t *p, uint64_t v)
{
	size_t size = 0;

	for (; v >= 0x80; v >>= 7)
		p[size++] = (uint8_t)(v | 0x80);
	p[size++] = (uint8_t)v;
	return size;
}

static inline void encode_varint(struct buffer *out, uint64_t v)
{
	uint8_t *at = buffer_extend(out, VARINT_SIZE_MAX);

	if (at)
		out->size -= VARINT_SIZE_MAX - store_varint(at, v);
}

static inline uint64_t decode_varint(struct decoder *d)
{
	uint64_t v = 0;

	for (unsigned shift = 0; shift < 64 && d->rest.size > 0; shift += 7) {
		uint8_t byte = *d->rest.data++;

		d->rest.size--;
		if (shift == 63 && byte > 1)
			break;
		v |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return v;
	}
	decoder_fail(d);
	return 0;
}

/* A varint that fails the decoder when it is above `max`. */
static inline uint64_t decode_bounded(struct decoder *d, uint64_t max)
{
	uint64_t v = decode_varint(d);

	if (v <= max)
		return v;
	decoder_fail(d);
	return 0;
}

static inline void encode_bytes(struct buffer *out, struct slice bytes)
{
	encode_varint(out, bytes.size);
	buffer_append(out, bytes);
}

static inline struct slice decode_bytes(struct decoder *d)
{
	return decode_raw(d, decode_varint(d));
}
