#include "convert/pieces.h"

#include "format/hash.h"

/* Where the fields of a key are. */
enum {
	KEY_END = 0,
	KEY_START = 8,
	KEY_HASH = 16,
	KEY_SIZE = 24,
};

int piece_decode(struct slice ref, struct span *ret)
{
	struct ref_reader reader;
	int r = ref_reader_init(&reader, ref) ?: ref_reader_next(&reader, ret);

	return r > 0 ? 0 : -EUCLEAN;
}

void piece_put(struct lsm_batch *batch, const struct span *span, const uint8_t *bytes)
{
	uint8_t key[KEY_SIZE];

	store_be64(key + KEY_END, span_range(span).end);
	store_be64(key + KEY_START, span->address);
	store_be64(key + KEY_HASH, hash_bytes(slice_of(bytes, piece_size(span))));
	if (span->codec == LSM_CODEC_NONE)
		lsm_batch_put_borrowed(batch, STAGE_PIECES, key, sizeof(key), bytes,
				       span->raw_size);
	else
		batch_put_compressed(batch, STAGE_PIECES, slice_of(key, sizeof(key)), span, bytes);
}

static uint64_t key_field(const struct lsm_iter *iter, size_t field)
{
	size_t size;

	return load_be64((const uint8_t *)lsm_iter_key(iter, &size) + field);
}

static int check_piece(struct conversion *c, const struct lsm_iter *iter, struct gather *gather,
		       uint8_t *bytes)
{
	const struct lsm_value *value = lsm_iter_value(iter);
	struct span span = { 0 };
	int r = value->size > PIECE_SIZE_MAX ? -EUCLEAN : piece_decode(value_ref(value), &span);

	if (r == 0)
		r = gather_add_ref(gather, db_values(c->stage), value_ref(value), 0, value->size,
				   bytes)
			    ?: gather_run(gather);
	if (r != 0)
		return r;

	/* The raw frames of an encrypted value may have a span each. */
	if (span.codec == LSM_CODEC_NONE)
		span.raw_size = (uint32_t)value->size;
	if (hash_bytes(slice_of(bytes, piece_size(&span))) != key_field(iter, KEY_HASH))
		return -EUCLEAN;
	return conversion_advance(c, piece_size(&span));
}

int pieces_check(struct conversion *c)
{
	CLEANUP(gather_release) struct gather gather = conversion_gather(c->stage);
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	CLEANUP(freep) uint8_t *bytes = malloc(PIECE_SIZE_MAX);
	int r = bytes ? lsm_iter_new(c->stage, STAGE_PIECES, NULL, &iter) : -ENOMEM;

	if (r < 0)
		return r;

	for (r = lsm_iter_first(iter); r > 0; r = lsm_iter_next(iter)) {
		r = check_piece(c, iter, &gather, bytes);
		if (r < 0)
			break;
	}
	return r;
}

int piece_map_open(struct piece_map *map, struct lsm *stage)
{
	return lsm_iter_new(stage, STAGE_PIECES, NULL, &map->iter);
}

void piece_map_close(struct piece_map *map)
{
	lsm_iter_free(map->iter);
	buffer_release(&map->part);
}

static int append_spans(struct slice ref, struct buffer *out)
{
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, ref);

	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
		span_encode(&span, out);
	return r;
}

/* Translates as much of the span as its first piece has, and returns that length. */
static int translate_start(struct piece_map *map, const struct span *span, struct buffer *out)
{
	const struct lsm_value *piece;
	uint64_t start, offset, length;
	uint8_t key[sizeof(uint64_t)];
	int r;

	store_be64(key, span->address + 1);
	r = lsm_iter_seek(map->iter, key, sizeof(key));
	if (r <= 0)
		return r < 0 ? r : -EUCLEAN;

	piece = lsm_iter_value(map->iter);
	start = key_field(map->iter, KEY_START);
	offset = span_bytes_in(span, span->address - start) + span->skip;
	if (start > span->address || offset >= piece->size)
		return -EUCLEAN;

	length = MIN(span->length, piece->size - offset);
	buffer_clear(&map->part);
	return ref_cut(value_ref(piece), offset, length, &map->part)
		       ?: append_spans(buffer_slice(&map->part), out) ?: (int)length;
}

static int translate_span(struct piece_map *map, struct span span, struct buffer *out)
{
	if (span_is_lost(&span)) {
		span_encode(&span, out);
		return 0;
	}

	for (uint32_t done = 0; done < span.length;) {
		struct span rest = span_cut(span, done, span.length - done);
		int length = translate_start(map, &rest, out);

		if (length < 0)
			return length;
		done += (uint32_t)length;
	}
	return 0;
}

int piece_map_translate(struct piece_map *map, struct slice ref, struct buffer *out)
{
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, ref);

	encode_varint(out, reader.size);
	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
		r = translate_span(map, span, out);
	return r < 0 ? r : buffer_status(out);
}
