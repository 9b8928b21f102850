#include "compaction/loss_builder.h"

#include "read/run_cursor.h"
#include "table/filter.h"

#include <assert.h>

void loss_builder_release(struct loss_builder *builder)
{
	buffer_release(&builder->ranges);
	free(builder->sound);
}

int loss_builder_add_sound(struct loss_builder *builder, const struct entry *versions, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct ref_reader reader;
		struct span span;

		if (versions[i].kind != ENTRY_REF ||
		    ref_reader_init(&reader, versions[i].value) < 0)
			continue;

		while (ref_reader_next(&reader, &span) > 0) {
			if (ARRAY_RESERVE(builder->sound, builder->sound_capacity,
					  builder->sound_count + 1) < 0)
				return -ENOMEM;
			builder->sound[builder->sound_count++] = span_range(&span);
		}
	}
	return 0;
}

int loss_builder_add_range(struct loss_builder *builder, struct key_range range, uint64_t seq_max,
			   struct table *table)
{
	CLEANUP(block_unrefp) struct block *filter = NULL;
	int r = table ? table_filter_of(table, range.start, &filter) : 0;

	if (r < 0 && !error_is_damage(r))
		return r;

	encode_bytes(&builder->ranges, range.start);
	encode_bytes(&builder->ranges, range.end);
	encode_varint(&builder->ranges, seq_max);
	encode_bytes(&builder->ranges, filter ? block_bytes(filter) : slice_of(NULL, 0));
	builder->range_count++;
	builder->table = table;
	return buffer_status(&builder->ranges);
}

void loss_builder_forget_ranges(struct loss_builder *builder)
{
	buffer_clear(&builder->ranges);
	builder->range_count = 0;
}

/* The loss while it is put together. */
struct draft {
	const struct merge_job *job;
	struct loss loss;
	size_t range_capacity, address_capacity;

	/* Stretches with a bound on what was lost there: (start:bytes end:bytes seq_max:varint)* */
	struct buffer bounds;
	size_t bound_count;
	struct fragments *pieces; /* for each range that was found; the loss's keys lie in these */
	size_t piece_count;
};

static void draft_release(struct draft *draft)
{
	for (size_t i = 0; i < draft->piece_count; i++)
		fragments_release(&draft->pieces[i]);
	free(draft->pieces);
	buffer_release(&draft->bounds);
	free(draft->loss.ranges);
	free(draft->loss.addresses);
}

static void add_bound(struct draft *draft, const struct lost_keys *range, struct key_range part,
		      uint64_t seq_max)
{
	encode_bytes(&draft->bounds,
		     slice_compare(part.start, range->start) > 0 ? part.start : range->start);
	encode_bytes(&draft->bounds,
		     slice_compare(part.end, range->end) < 0 ? part.end : range->end);
	encode_varint(&draft->bounds, seq_max);
	draft->bound_count++;
}

static int pass_damage(void *context, const struct table_damage *damage)
{
	return error_is_damage(damage->error) ? 0 : damage->error;
}

static int bound_by_key(struct draft *draft, const struct lost_keys *range, struct cursor *cursor)
{
	CLEANUP(buffer_release) struct buffer after = { 0 };
	struct slice key = cursor->entry.key;
	int r;

	while ((r = cursor->ops->older(cursor)) > 0)
		;
	if (r < 0 || cursor->entry.seq > range->seq_max ||
	    !filter_may_hold(range->filter, draft->loss.filter_probes, filter_hash(key)))
		return r;

	buffer_append(&after, key);
	encode_u8(&after, 0);
	add_bound(draft, range, (struct key_range){ key, buffer_slice(&after) },
		  cursor->entry.seq - 1);
	return buffer_status(&after);
}

static int bound_by_range_tombstones(struct draft *draft, const struct lost_keys *range,
				     struct table_handle *handle)
{
	const struct fragments *fragments;
	struct table *table;
	int r = table_handle_open(handle, &table);

	if (r < 0)
		return error_is_damage(r) ? 0 : r;

	fragments = table_fragments(table);
	for (size_t i = fragments_search(fragments, range->start);
	     i < fragments->count && slice_compare(fragments->items[i].start, range->end) < 0;
	     i++) {
		const struct fragment *f = &fragments->items[i];

		if (f->delete_count > 0)
			add_bound(draft, range, (struct key_range){ f->start, f->end },
				  f->delete_seqs[f->delete_count - 1] - 1);
	}
	return 0;
}

/*
 * What a newer run holds of a key is newer than what was lost of it, though its number may be
 * below that of other lost keys. Only the order of the runs says so, and compaction erases that.
 */
static int bound_by_newer_run(struct draft *draft, const struct lost_keys *range,
			      const struct run *run)
{
	struct run part = run_overlap(run, (struct key_range){ range->start, range->end });
	struct table_cursor_options options = { .on_damage = pass_damage };
	struct run_cursor reader;
	struct cursor *cursor = &reader.cursor;
	int r;

	run_cursor_init(&reader, &part, &options, slice_of(NULL, 0));
	for (r = cursor->ops->seek(cursor, range->start);
	     r > 0 && slice_compare(cursor->entry.key, range->end) < 0;)
		r = bound_by_key(draft, range, cursor) ?: cursor->ops->next(cursor);
	cursor->ops->release(cursor);

	for (size_t t = 0; t < part.count && r >= 0; t++)
		r = bound_by_range_tombstones(draft, range, part.tables[t].handle);
	return MIN(r, 0);
}

/*
 * Cuts the bounds into disjoint pieces, each with the lowest bound on it. Fragments keep the
 * highest sequence number, so the bounds go in subtracted from SEQ_MAX.
 */
static int lowest_bounds(struct draft *draft, struct fragments *ret)
{
	CLEANUP(freep)
	struct range_tombstone *tombstones = calloc(draft->bound_count, sizeof(*tombstones));
	struct decoder d = { .rest = buffer_slice(&draft->bounds) };

	if (!tombstones || draft->bounds.failed)
		return -ENOMEM;

	assert(draft->bound_count > 0 && d.rest.data);
	for (size_t i = 0; i < draft->bound_count; i++) {
		tombstones[i].start = decode_bytes(&d);
		tombstones[i].end = decode_bytes(&d);
		tombstones[i].seq = SEQ_MAX - decode_varint(&d);
	}
	return fragments_build(tombstones, draft->bound_count, NULL, 0, ret);
}

static int add_range(struct draft *draft, const struct lost_keys *range)
{
	const struct merge_job *job = draft->job;
	struct fragments *pieces = &draft->pieces[draft->piece_count++];
	struct loss *loss = &draft->loss;
	int r = 0;

	buffer_clear(&draft->bounds);
	draft->bound_count = 0;
	add_bound(draft, range, (struct key_range){ range->start, range->end },
		  MIN(range->seq_max, loss->table.summary.seq_max));
	for (size_t i = 0; i < job->newer_count && r == 0; i++)
		r = bound_by_newer_run(draft, range, &job->newer[i]);
	if (r == 0)
		r = lowest_bounds(draft, pieces);
	if (r == 0)
		r = ARRAY_RESERVE(loss->ranges, draft->range_capacity,
				  loss->range_count + pieces->count);

	for (size_t i = 0; i < pieces->count && r == 0; i++) {
		const struct fragment *piece = &pieces->items[i];
		uint64_t seq_max = SEQ_MAX - piece->delete_seqs[0];

		if (seq_max > 0)
			loss->ranges[loss->range_count++] =
				(struct lost_keys){ piece->start, piece->end, seq_max,
						    range->filter };
	}
	return r;
}

static int add_addresses(struct draft *draft, uint64_t start, uint64_t end)
{
	struct loss *loss = &draft->loss;
	int r = ARRAY_RESERVE(loss->addresses, draft->address_capacity, loss->address_count + 1);

	if (r == 0 && start < end && address_segment(start) > 0)
		loss->addresses[loss->address_count++] = (struct address_range){ start, end };
	return r;
}

/* The table's list of addresses, less those of its sound entries. */
static int find_lost_addresses(struct draft *draft, struct loss_builder *builder)
{
	CLEANUP(address_reader_freep) struct address_reader *reader = NULL;
	const struct address_range *sound = builder->sound;
	size_t count = sound ? address_ranges_normalize(builder->sound, builder->sound_count) : 0;
	struct address_range listed;
	size_t next = 0;
	int r = address_reader_new(table_file(builder->table), table_addresses(builder->table), 0,
				   &reader);

	while (r == 0 && (r = address_reader_next(reader, &listed)) > 0) {
		for (r = 0; r == 0 && next < count && sound[next].start < listed.end; next++) {
			r = add_addresses(draft, listed.start, sound[next].start);
			listed.start = MAX(listed.start, sound[next].end);
		}
		r = r ?: add_addresses(draft, listed.start, listed.end);
	}
	return r;
}

/*
 * Keeps alive the values that lost entries may refer to: by the table's list of addresses, else by
 * its bounds on the segments, else every segment so far.
 */
static int pin_values(struct draft *draft, struct loss_builder *builder)
{
	struct table_info *table = &draft->loss.table;
	int r = builder->table ? find_lost_addresses(draft, builder) : -EUCLEAN;

	if (r == 0 || table->summary.ref_bytes == 0)
		table->segments = (struct segment_bounds){ 0 };
	else if (table->segments.last == 0)
		table->segments = (struct segment_bounds){ 1, draft->job->replay_segment - 1 };
	if (r < 0)
		draft->loss.address_count = 0;
	return error_is_damage(r) ? 0 : r;
}

int loss_builder_finish(struct loss_builder *builder, struct merge_job *job)
{
	CLEANUP(draft_release) struct draft draft = { .job = job };
	CLEANUP(loss_unrefp) struct loss *made = NULL;
	struct decoder d = { .rest = buffer_slice(&builder->ranges) };
	struct loss *loss = &draft.loss;
	struct table_summary *summary = &loss->table.summary;
	int r = 0;

	if (builder->range_count == 0)
		return 0;
	draft.pieces = calloc(builder->range_count, sizeof(*draft.pieces));
	if (!draft.pieces)
		return -ENOMEM;

	loss->table = placed_table_info(&job->inputs[0].tables[0]);
	/* A lost range in a table holds for every snapshot. */
	loss->seq_min = loss->table.flags & TABLE_HAS_LOST ? 0 : summary->seq_min;
	if (job->drop_from > 0) {
		summary->seq_max = MIN(summary->seq_max, job->drop_from - 1);
		summary->seq_min = MIN(summary->seq_min, summary->seq_max);
	}
	if (builder->table)
		table_filter_shape(builder->table, &loss->prefix_size, &loss->filter_probes);

	while (d.rest.size > 0 && r == 0) {
		struct lost_keys range;

		range.start = decode_bytes(&d);
		range.end = decode_bytes(&d);
		range.seq_max = decode_varint(&d);
		range.filter = decode_bytes(&d);
		r = add_range(&draft, &range);
	}
	if (r < 0 || loss->range_count == 0)
		return r;
	r = pin_values(&draft, builder) ?: loss_new(loss, &made);
	return r ?: loss_list_put(&job->losses, made);
}
