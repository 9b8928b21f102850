/*
 * Finds the values in a pack whose map is damaged or cut off.
 *
 * The payload is in address order, and the manifest says how long it is. The pages of the map
 * follow it and describe themselves, so they can be read without the top level. For the spans
 * that no page covers, the references give the address and size of each unit, and a unit's
 * checksum is bound to its address: it holds only where the unit is. A span lies after the one
 * before it, and no further from it than in the log.
 */
#include "check/check.h"

#define WINDOW_SIZE MIB
/* A search hashes a unit at every position, so those that fail get this many passes in all. */
#define FAILED_PASSES_MAX 4

struct pack_salvage {
	struct check *check;
	struct value_file *pack;
	uint64_t payload_end; /* in the file, and no further than the file goes */

	struct span *spans; /* that refer to the pack */
	size_t span_count, span_capacity;
	struct found_range *found;
	size_t found_count, found_capacity;

	struct found_range last; /* the last span that has a place */
	uint64_t patience;       /* positions that failing searches may still try */
	struct buffer window;
};

static void pack_salvage_release(struct pack_salvage *s)
{
	free(s->spans);
	free(s->found);
	buffer_release(&s->window);
}

static uint64_t range_size(struct address_range range)
{
	return range.end - range.start;
}

static int add_found(struct pack_salvage *s, struct found_range found)
{
	struct found_range *last = s->found_count > 0 ? &s->found[s->found_count - 1] : NULL;

	if (last && found.range.start <= last->range.end) {
		last->range.end = MAX(last->range.end, found.range.end);
		return 0;
	}
	if (ARRAY_RESERVE(s->found, s->found_capacity, s->found_count + 1) < 0)
		return -ENOMEM;

	s->found[s->found_count++] = found;
	return 0;
}

/* ---- The pages that are left ---- */

/* Reads the page at `offset` into the window, and moves past it. */
static int read_page(struct pack_salvage *s, uint64_t *offset)
{
	struct block_ref ref = { .offset = *offset };
	uint8_t bytes[BLOCK_HEADER_SIZE];
	struct block_header header;
	int r = store_file_read(s->pack->file, ref.offset, bytes, sizeof(bytes));

	if (r != 0)
		return r;
	if (!block_header_decode(bytes, &header))
		return -EUCLEAN;

	ref.size = header.size;
	*offset += ref.size;
	return block_read(s->pack->file, ref, BLOCK_ADDRESS_PAGE, &s->window);
}

/* Up to the first that is damaged, since a position is the sum of all sizes before it. */
static int read_pages(struct pack_salvage *s)
{
	uint64_t offset = FILE_HEADER_SIZE + s->pack->info.payload, position = FILE_HEADER_SIZE;
	int r = 0;

	while (r == 0 && offset < s->pack->info.map.offset && (r = read_page(s, &offset)) == 0) {
		struct decoder page = { .rest = buffer_slice(&s->window) };
		struct address_range range = { 0 };

		while (r == 0 && page.rest.size > 0) {
			r = address_page_next(&page, &range)
				    ? add_found(s, (struct found_range){ range, position })
				    : -EUCLEAN;
			position += range_size(range);
		}
	}
	if (s->found_count > 0)
		s->last = s->found[s->found_count - 1];
	return error_is_damage(r) ? 0 : r;
}

/* ---- The spans that refer to the pack ---- */

static int collect_spans(void *context, const struct entry *entry)
{
	struct pack_salvage *s = context;
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, entry->value);

	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0) {
		if (span.address < s->last.range.end ||
		    !pack_member_at(&s->pack->info, span.address))
			continue;
		if (ARRAY_RESERVE(s->spans, s->span_capacity, s->span_count + 1) < 0)
			return -ENOMEM;
		s->spans[s->span_count++] = span;
	}
	return r;
}

static int collect_from_table(struct pack_salvage *s, const struct table_handle *handle)
{
	struct table_cursor_options options = { true, .on_damage = check_pass_damage };
	CLEANUP(table_closep) struct table *table = NULL;
	struct table_cursor cursor;
	int r = table_open(handle->file, NULL, &table);

	if (r != 0)
		return error_is_damage(r) ? 0 : r;

	table_cursor_init(&cursor, table, &options);
	r = check_each_ref(&cursor.cursor, collect_spans, s);
	cursor.cursor.ops->release(&cursor.cursor);
	return r;
}

static int collect_all(struct pack_salvage *s, const struct read_state *read_state)
{
	const struct memtable_set *replayed = read_state->memtable_sets[0];
	const struct version *version = read_state->version;
	int r = 0;

	for (size_t i = 0; i < version->table_count && r == 0; i++)
		if (version->tables[i].handle->summary.ref_bytes > 0)
			r = collect_from_table(s, version->tables[i].handle);

	for (unsigned tree = 0; tree < replayed->tree_count && r == 0; tree++) {
		struct memtable_cursor cursor;

		memtable_cursor_init(&cursor, replayed->trees[tree]);
		r = check_each_ref(&cursor.cursor, collect_spans, s);
	}
	if (s->span_count > 0)
		qsort(s->spans, s->span_count, sizeof(*s->spans), compare_spans);
	return r;
}

/* ---- The search ---- */

/* 1 with the position of `unit`, if that is in [first, last]; else 0. */
static int find_unit(struct pack_salvage *s, struct address_range unit, uint64_t first,
		     uint64_t last, uint64_t *ret)
{
	struct seal_place place = { pack_member_at(&s->pack->info, unit.start)->salt,
				    address_offset(unit.start) };
	size_t size = (size_t)range_size(unit);
	bool encrypted = store_file_key(s->pack->file);

	if (size > s->payload_end)
		return 0;

	last = MIN(last, s->payload_end - size);
	for (uint64_t start = first; start <= last; start += WINDOW_SIZE) {
		size_t count = (size_t)MIN(last - start + 1, WINDOW_SIZE);
		uint8_t *bytes;
		int r;

		buffer_clear(&s->window);
		bytes = buffer_extend(&s->window, count - 1 + size);
		r = bytes ? store_file_read(s->pack->file, start, bytes, count - 1 + size)
			  : -ENOMEM;
		if (r != 0 && !error_is_damage(r))
			return r;

		for (size_t i = 0; i < count && r == 0; i++) {
			struct slice stored =
				slice_of(bytes + i, size - unit_trailer_size(encrypted));

			if (unit_holds(stored, stored.data + stored.size, encrypted, place)) {
				*ret = start + i;
				return 1;
			}
		}
	}
	return 0;
}

/* As find_unit(), by the span's last unit, which is its shortest, or else by its first. */
static int find_span(struct pack_salvage *s, const struct span *span, uint64_t first, uint64_t last,
		     uint64_t *ret)
{
	struct address_range all = span_range(span);
	uint64_t before = span->codec == LSM_CODEC_NONE
				  ? (range_size(all) - 1) / span_stride(span) * span_stride(span)
				  : 0;
	int r = find_unit(s, (struct address_range){ all.start + before, all.end }, first + before,
			  last + before, ret);

	if (r > 0)
		*ret -= before;
	if (r != 0 || before == 0)
		return r;
	return find_unit(s, (struct address_range){ all.start, all.start + span_stride(span) },
			 first, last, ret);
}

/* 1 with the position of a span that no part of the map covers, or 0. */
static int search(struct pack_salvage *s, const struct span *span, uint64_t *ret)
{
	uint64_t first = s->last.position + range_size(s->last.range), last;
	int r;

	/* Bytes that touch in the log touch in the pack. */
	if (span->address <= s->last.range.end) {
		*ret = s->last.position + (span->address - s->last.range.start);
		return 1;
	}
	if (first >= s->payload_end)
		return 0;

	/* Most often all that lay between in the log was left out of the pack, or none of it. */
	last = first + MIN(span->address - s->last.range.end, s->payload_end - first);
	r = find_span(s, span, first, first, ret) ?: find_span(s, span, last, last, ret);
	if (r != 0 || s->patience == 0)
		return r;

	r = find_span(s, span, first, last, ret);
	if (r == 0)
		s->patience = minus_or_zero(s->patience, last - first);
	return r;
}

static int place_span(struct pack_salvage *s, const struct span *span)
{
	struct found_range found = { .range = span_range(span) };
	struct value_location location;
	int r = value_store_locate(db_values(s->check->db), found.range, &location);

	if (r == 0) {
		store_file_unref(location.file);
		found.position = location.position;
	} else {
		r = error_is_damage(r) ? search(s, span, &found.position) : r;
		if (r <= 0)
			return r;
		r = add_found(s, found);
	}
	if (found.range.end > s->last.range.end)
		s->last = found;
	return r ?: check_advance(s->check, 0);
}

int pack_salvage(struct check *check, const struct read_state *read_state, struct value_file *pack)
{
	CLEANUP(pack_salvage_release)
	struct pack_salvage s = {
		.check = check,
		.pack = pack,
		.payload_end =
			MIN(FILE_HEADER_SIZE + pack->info.payload, store_file_size(pack->file)),
		.last.position = FILE_HEADER_SIZE,
		.patience = FAILED_PASSES_MAX * pack->info.payload,
	};
	int r;

	if (s.payload_end <= FILE_HEADER_SIZE)
		return 0;

	r = read_pages(&s) ?: collect_all(&s, read_state);
	for (size_t i = 0; i < s.span_count && r == 0; i++)
		r = place_span(&s, &s.spans[i]);
	if (r != 0)
		return r;

	pack->found = TAKE(s.found);
	pack->found_count = s.found_count;
	return 0;
}
