/*
 * The map from the source's addresses to the copied bytes.
 *
 * A piece is a compressed frame of the source, or a run of its raw chunks. Pieces never overlap.
 * Each is a large value of the stage, so the first key past an address finds the piece with it:
 *
 * key := end:be64 start:be64 hash:be64    the source's addresses, and the hash of the copied bytes
 */
#pragma once

#include "convert/convert.h"

#define PIECE_SIZE_MAX ((uint32_t)MIB)

/* The raw bytes in `distance` addresses of whole chunks, in a run like `span`. */
static inline uint64_t span_bytes_in(const struct span *span, uint64_t distance)
{
	return distance / span_stride(span) * CHUNK_SIZE;
}

/* Of a span of whole units: the size of its bytes as they are copied, compressed if they are. */
static inline uint32_t piece_size(const struct span *span)
{
	return span->codec == LSM_CODEC_NONE ? span->raw_size : span->stored_size;
}

/* The first span of a reference. */
MUST_CHECK int piece_decode(struct slice ref, struct span *ret);

/* Adds the bytes of a span of the source. They are borrowed until the write. */
void piece_put(struct lsm_batch *batch, const struct span *span, const uint8_t *bytes);

/* Reads all pieces back: -EUCLEAN unless each has its hash. */
MUST_CHECK int pieces_check(struct conversion *c);

/* Zero-initialise it. */
struct piece_map {
	struct lsm_iter *iter;
	struct buffer part;
};

MUST_CHECK int piece_map_open(struct piece_map *map, struct lsm *stage);
void piece_map_close(struct piece_map *map);

/* Appends the reference to the copy of the bytes at `ref`. Equal references get equal results. */
MUST_CHECK int piece_map_translate(struct piece_map *map, struct slice ref, struct buffer *out);
