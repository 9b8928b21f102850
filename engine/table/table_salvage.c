#include "table/table_salvage.h"

#include "table/table_layout.h"

struct walk {
	struct table_salvage *salvage;
	struct key_range bounds;
	uint64_t start, end; /* in the file */
	struct buffer next;  /* the least key that may follow those handed out */
	struct buffer floor, key;
	struct entry *versions;
	size_t count, capacity;
	bool in_gap, past_data;
};

static void walk_release(struct walk *walk)
{
	buffer_release(&walk->next);
	buffer_release(&walk->floor);
	buffer_release(&walk->key);
	free(walk->versions);
}

void table_salvage_release(struct table_salvage *salvage)
{
	fragments_release(&salvage->fragments);
}

static int close_gap(struct walk *walk, struct slice end)
{
	struct key_range range = { buffer_slice(&walk->next), end };
	bool was_open = walk->in_gap;

	walk->in_gap = false;
	if (!was_open || !walk->salvage->on_gap || slice_compare(range.start, range.end) >= 0)
		return 0;
	return walk->salvage->on_gap(walk->salvage->context, range);
}

static int decode_versions(struct walk *walk, struct slice versions)
{
	struct entry entry = { .key = buffer_slice(&walk->key) };
	struct decoder d = { .rest = versions };
	uint64_t stored_size;
	int r;

	for (walk->count = 0; (r = version_decode(&d, &entry)) > 0; walk->count++) {
		if ((walk->count > 0 && entry.seq >= walk->versions[walk->count - 1].seq) ||
		    (entry.kind == ENTRY_REF && ref_stored_size(entry.value, &stored_size) < 0))
			return -EUCLEAN;
		if (ARRAY_RESERVE(walk->versions, walk->capacity, walk->count + 1) < 0)
			return -ENOMEM;
		walk->versions[walk->count] = entry;
	}
	return r == 0 && walk->count == 0 ? -EUCLEAN : r;
}

/* The key must not be below `floor`. */
static int decode_record(struct walk *walk, const struct data_block *data, uint32_t number,
			 const struct buffer *floor)
{
	struct data_record record;

	if (!data_block_record(data, number, &record))
		return -EUCLEAN;

	buffer_clear(&walk->key);
	buffer_append(&walk->key, record.prefix);
	buffer_append(&walk->key, record.suffix);
	if (walk->key.failed)
		return -ENOMEM;
	if (slice_compare(buffer_slice(&walk->key), buffer_slice(floor)) < 0 ||
	    slice_compare(buffer_slice(&walk->key), walk->bounds.end) >= 0)
		return -EUCLEAN;
	return decode_versions(walk, record.versions);
}

static int set_past_key(struct walk *walk, struct buffer *bound)
{
	buffer_clear(bound);
	buffer_append(bound, buffer_slice(&walk->key));
	encode_u8(bound, 0);
	return buffer_status(bound);
}

static int read_data(struct walk *walk, struct slice contents)
{
	struct table_salvage *salvage = walk->salvage;
	struct data_block data = { 0 };
	int r = data_block_parse(contents, &data);

	if (r == 0)
		r = buffer_assign(&walk->floor, buffer_slice(&walk->next));
	for (uint32_t i = 0; i < data.count && r == 0; i++)
		r = decode_record(walk, &data, i, &walk->floor) ?: set_past_key(walk, &walk->floor);
	if (r == -EUCLEAN) {
		walk->in_gap = true;
		return 0;
	}

	for (uint32_t i = 0; i < data.count && r == 0; i++) {
		r = decode_record(walk, &data, i, &walk->next);
		if (r == 0)
			r = close_gap(walk, buffer_slice(&walk->key));
		if (r == 0 && salvage->on_key)
			r = salvage->on_key(salvage->context, walk->versions, walk->count);
		if (r == 0)
			r = set_past_key(walk, &walk->next);
		salvage->entries += walk->count;
	}
	return r;
}

static int read_fragments(struct walk *walk, struct slice contents)
{
	struct fragments *fragments = &walk->salvage->fragments;
	int r = fragments_decode(contents, fragments);

	if (r < 0)
		return r == -EUCLEAN ? 0 : r;

	walk->salvage->has_fragments =
		fragments->count == 0 ||
		(slice_compare(fragments->items[0].start, walk->bounds.start) >= 0 &&
		 slice_compare(fragments->items[fragments->count - 1].end, walk->bounds.end) <= 0);
	if (!walk->salvage->has_fragments)
		fragments_release(fragments);
	return 0;
}

static int read_extent(void *context, const struct table_extent *extent)
{
	struct walk *walk = context;
	int r;

	if (walk->past_data || extent->offset >= walk->end ||
	    extent->offset + extent->size <= walk->start)
		return 0;
	walk->in_gap |= !extent->intact;
	if (extent->intact && extent->header.kind == BLOCK_DATA)
		return read_data(walk, extent->contents);
	if (!extent->intact || extent->header.kind < BLOCK_FRAGMENTS)
		return 0;

	walk->past_data = true;
	r = close_gap(walk, walk->bounds.end);
	if (r == 0 && extent->header.kind == BLOCK_FRAGMENTS)
		r = read_fragments(walk, extent->contents);
	return r;
}

int table_salvage_read(struct table_salvage *salvage, struct store_file *file,
		       struct key_range bounds)
{
	CLEANUP(walk_release)
	struct walk walk = { .salvage = salvage, .bounds = bounds, .end = UINT64_MAX };
	int r = buffer_assign(&walk.next, walk.bounds.start);

	if (r == 0)
		r = table_for_each_extent(file, read_extent, &walk);
	if (r < 0 || walk.past_data)
		return r;

	walk.in_gap = true;
	return close_gap(&walk, walk.bounds.end);
}

int table_salvage_read_part(struct table_salvage *salvage, struct store_file *file,
			    struct key_range bounds, uint64_t start, uint64_t end)
{
	CLEANUP(walk_release) struct walk walk = { salvage, bounds, start, .end = end };
	int r = buffer_assign(&walk.next, bounds.start)
			?: table_for_each_extent(file, read_extent, &walk);

	walk.in_gap |= store_file_size(file) < end + FOOTER_SIZE;
	return r ?: close_gap(&walk, bounds.end);
}

static int keep_root(void *root, const struct table_extent *extent)
{
	if (!extent->intact || extent->header.kind != BLOCK_ROOT)
		return 0;
	return buffer_assign(root, extent->contents);
}

int table_salvage_read_root(struct store_file *file, struct buffer *ret)
{
	int r = root_block_read(file, ret);

	if (!error_is_damage(r))
		return r;

	buffer_clear(ret);
	r = table_for_each_extent(file, keep_root, ret);
	return r == 0 && ret->size == 0 ? -EUCLEAN : r;
}
