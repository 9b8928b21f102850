/*
 * The SPANS tree holds a reference to the whole units of each span, under a key that puts the
 * longest first among those that start together:
 *
 * key := start:be64 ~end:be64
 */
#include "convert/pieces.h"

#define BATCH_SPANS_MAX 256
/* Room for a batch that is nearly full, and one more piece. */
#define BATCH_BYTES_MAX (2 * PIECE_SIZE_MAX)

struct copier {
	struct conversion *conversion;
	struct lsm_batch *batch;
	struct buffer ref;

	struct gather gather;
	uint64_t copied_end;                /* no address before it is left to copy */
	struct span spans[BATCH_SPANS_MAX]; /* those that the gather is to read */
	size_t span_count;
	uint8_t *bytes;
	size_t byte_count;
};

static void copier_release(struct copier *copier)
{
	lsm_batch_free(copier->batch);
	gather_release(&copier->gather);
	buffer_release(&copier->ref);
	free(copier->bytes);
}

/* The stage has no threads, so its background work is done here. */
static int write_batch(struct copier *copier)
{
	struct lsm *stage = copier->conversion->stage;
	int r = lsm_write(stage, copier->batch, NULL);

	while (r >= 0 && (r = lsm_step(stage)) > 0)
		continue;
	return r;
}

static int list_span(struct copier *copier, struct span span)
{
	uint8_t key[2 * sizeof(uint64_t)];

	span.skip = 0;
	span.length = span.raw_size;
	buffer_clear(&copier->ref);
	encode_varint(&copier->ref, span.length);
	span_encode(&span, &copier->ref);
	if (copier->ref.failed)
		return -ENOMEM;

	store_be64(key, span.address);
	store_be64(key + sizeof(uint64_t), ~span_range(&span).end);
	lsm_batch_put(copier->batch, STAGE_SPANS, key, sizeof(key), copier->ref.data,
		      copier->ref.size);
	return lsm_batch_count(copier->batch) < BATCH_SPANS_MAX ? 0 : write_batch(copier);
}

static int list_value(struct copier *copier, struct slice ref)
{
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, ref);

	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
		if (!span_is_lost(&span))
			r = list_span(copier, span);
	return r;
}

static int list_tree(struct copier *copier, unsigned tree)
{
	CLEANUP(lsm_history_freep) struct lsm_history *history = NULL;
	struct lsm_lifetime lifetime;
	int r = lsm_history_new(copier->conversion->source, tree, &history);

	while (r >= 0 && (r = conversion_next(copier->conversion, history, &lifetime)) > 0)
		if (value_ref(lifetime.value).size > 0)
			r = list_value(copier, value_ref(lifetime.value));
	return r;
}

static int write_pieces(struct copier *copier)
{
	const uint8_t *bytes = copier->bytes;
	size_t size = copier->byte_count;
	int r = gather_run(&copier->gather);

	if (r < 0)
		return r;

	for (size_t i = 0; i < copier->span_count; i++) {
		piece_put(copier->batch, &copier->spans[i], bytes);
		bytes += piece_size(&copier->spans[i]);
	}
	copier->span_count = copier->byte_count = 0;
	return write_batch(copier) ?: conversion_advance(copier->conversion, size);
}

static int add_piece(struct copier *copier, struct span piece)
{
	struct value_location location;
	int r = value_store_locate(db_values(copier->conversion->source), span_range(&piece),
				   &location);

	if (r == 0)
		r = gather_add_span(&copier->gather, &piece, location,
				    copier->bytes + copier->byte_count);
	if (r < 0)
		return r;

	copier->spans[copier->span_count++] = piece;
	copier->byte_count += piece_size(&piece);
	if (copier->span_count < BATCH_SPANS_MAX && copier->byte_count < PIECE_SIZE_MAX)
		return 0;
	return write_pieces(copier);
}

/* Copies those units of a listed span that no earlier one had. */
static int copy_span(struct copier *copier, const struct lsm_value *listed)
{
	struct span span;
	uint64_t done = 0;
	int r = piece_decode(value_as_stored(listed), &span);

	if (r != 0 || span_range(&span).end <= copier->copied_end)
		return r;

	if (span.address < copier->copied_end)
		done = span_bytes_in(&span, copier->copied_end - span.address);
	copier->copied_end = span_range(&span).end;

	for (; r >= 0 && done < span.length; done += PIECE_SIZE_MAX)
		r = add_piece(copier, span_cut(span, (uint32_t)done,
					       (uint32_t)MIN(span.length - done, PIECE_SIZE_MAX)));
	return r;
}

static int copy_spans(struct copier *copier)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	int r = lsm_iter_new(copier->conversion->stage, STAGE_SPANS,
			     &(struct lsm_iter_options){ .bypass_cache = true }, &iter);

	if (r < 0)
		return r;

	for (r = lsm_iter_first(iter); r > 0; r = lsm_iter_next(iter)) {
		r = copy_span(copier, lsm_iter_value(iter));
		if (r < 0)
			break;
	}
	return r < 0 ? r : write_pieces(copier);
}

int copy_values(struct conversion *c)
{
	CLEANUP(copier_release)
	struct copier copier = { .conversion = c,
				 .gather = conversion_gather(c->source),
				 .bytes = malloc(BATCH_BYTES_MAX) };
	int r = copier.bytes ? lsm_batch_new(c->stage, &copier.batch) : -ENOMEM;

	for (unsigned tree = 0; tree < lsm_tree_count(c->source) && r == 0; tree++)
		r = list_tree(&copier, tree);

	/* The flush between them keeps the list out of the segments that are to stay. */
	if (r == 0)
		r = write_batch(&copier) ?: lsm_flush(c->stage);
	if (r == 0)
		r = copy_spans(&copier) ?: lsm_flush(c->stage);
	if (r < 0)
		return r;

	c->checking = true;
	r = pieces_check(c);
	c->checking = r < 0;
	return r;
}
