/*
 * Where a large value's bytes are in the log.
 *
 * The log stores them as units, each followed by its own checksum: a
 * compressed frame is one unit, and a raw frame is one unit per 4 KiB chunk. A
 * reference lists spans of them, and holds all that is needed to fetch and
 * check a unit without reading anything around it.
 *
 * ref  := size:varint span+
 * span := segment:varint offset:varint codec:u8 raw_size:varint
 *         [stored_size:varint, unless raw] skip:varint length:varint
 *         [random:20 index:varint, if encrypted]
 *
 * In an encrypted store, CODEC_ENCRYPTED is added to `codec`, and the span ends with the nonce of
 * its first unit. Each further unit has the next index. The sizes in a span leave out the padding
 * of its last unit, which follows from them.
 */
#pragma once

#include "format/padding.h"
#include "format/unit.h"

#define FRAME_SIZE ((uint32_t)64 << 10)
#define CHUNK_SIZE ((uint32_t)4 << 10)

/* An address is a segment's number and an offset in it. It never changes. */
static inline uint64_t address_of(uint64_t segment, uint64_t offset)
{
	return segment << 32 | offset;
}

static inline uint32_t address_segment(uint64_t address)
{
	return (uint32_t)(address >> 32);
}

static inline uint32_t address_offset(uint64_t address)
{
	return (uint32_t)address;
}

/* The addresses [start, end), all in one segment. */
struct address_range {
	uint64_t start, end;
};

/* One compressed frame, or a run of raw chunks of which only the last may be short. */
struct span {
	uint64_t address; /* of the first unit */
	enum lsm_codec codec;
	uint32_t raw_size;     /* of all the units */
	uint32_t stored_size;  /* of a compressed frame, without its padding and trailer */
	uint32_t skip, length; /* the part of the raw bytes that belongs to the value */
	bool encrypted;
	struct nonce nonce; /* of the first unit */
};

static inline uint32_t span_trailer_size(const struct span *span)
{
	return unit_trailer_size(span->encrypted);
}

/* From one raw chunk to the next. */
static inline uint32_t span_stride(const struct span *span)
{
	return CHUNK_SIZE + span_trailer_size(span);
}

/* The parts that a span and a frame of log/op.h have in common. */
void span_encode_codec(const struct span *span, struct buffer *out);
void span_encode_nonce(const struct span *span, struct buffer *out);
void span_decode_codec(struct decoder *d, struct span *span);
void span_decode_nonce(struct decoder *d, struct span *span);

/* Segments count from 1. A span in segment 0 records that its bytes are lost, and cannot be read.
 */
static inline struct span span_lost(uint32_t length)
{
	return (struct span){ .raw_size = length, .length = length };
}

static inline bool span_is_lost(const struct span *span)
{
	return address_segment(span->address) == 0;
}

/* What the span's units take, with padding and without trailers. */
uint32_t span_padded_size(const struct span *span);

/* The bytes of the log that the span keeps alive, trailers included. */
struct address_range span_range(const struct span *span);

/* Narrows the span to part of its bytes, and lets go of the chunks outside that part. */
struct span span_cut(struct span span, uint32_t offset, uint32_t length);

void span_encode(const struct span *span, struct buffer *out);

struct ref_reader {
	struct decoder decoder;
	uint64_t size;      /* of the whole value */
	uint64_t remaining; /* in the spans not yet read */
};

MUST_CHECK int ref_reader_init(struct ref_reader *reader, struct slice ref);

/* 1, 0 after the last span, or -EUCLEAN. */
MUST_CHECK int ref_reader_next(struct ref_reader *reader, struct span *ret);

/* Appends a reference to the non-empty part [offset, offset + size) of the value at `ref`. */
MUST_CHECK int ref_cut(struct slice ref, uint64_t offset, uint64_t size, struct buffer *out);

/* The sum of its spans' ranges. */
MUST_CHECK int ref_stored_size(struct slice ref, uint64_t *ret);
