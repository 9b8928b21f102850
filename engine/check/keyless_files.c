/* Walks the framing that encryption leaves readable, and verifies each checksum on the way. */
#include "check/keyless.h"
#include "log/pack.h"

/* More than the largest unit. */
#define WINDOW_SIZE MIB

void keyless_walk_release(struct keyless_walk *walk)
{
	buffer_release(&walk->bytes);
	buffer_release(&walk->contents);
}

/* Takes damage for a fault at `offset`, and passes other errors on. */
static int note_fault(struct keyless_walk *walk, uint64_t offset, int r)
{
	if (!error_is_damage(r))
		return r;

	if (walk->error == 0) {
		walk->error = r;
		walk->fault = offset;
	}
	return 0;
}

static uint8_t *room_for(struct buffer *buffer, size_t size)
{
	buffer_clear(buffer);
	return buffer_extend(buffer, size);
}

/* Fills `contents` too, unless the block is encrypted. */
static int read_block(struct keyless_walk *walk, uint64_t offset, struct block_header *header)
{
	uint8_t start[BLOCK_HEADER_SIZE], *stored;
	struct sealed_ref ref;
	int r;

	if (!block_ref_fits((struct block_ref){ offset, BLOCK_OVERHEAD }, walk->file))
		return -EUCLEAN;

	r = store_file_read(walk->file, offset, start, sizeof(start));
	if (r != 0)
		return r;
	if (!block_header_decode(start, header) ||
	    !block_ref_fits((struct block_ref){ offset, header->size }, walk->file))
		return -EUCLEAN;

	ref = sealed_ref_of(walk->file, offset, header->size);
	stored = room_for(&walk->bytes, ref.size);
	r = stored ? unseal_read(&ref, stored) : -ENOMEM;
	buffer_clear(&walk->contents);
	if (r != 0 || header->protection == CODEC_ENCRYPTED)
		return r;
	if (!room_for(&walk->contents, header->raw_size))
		return -ENOMEM;
	return unseal_expand(header->codec,
			     slice_of(stored + BLOCK_HEADER_SIZE, header->payload_size),
			     walk->contents.data, header->raw_size);
}

static uint64_t footer_offset(const struct keyless_walk *walk)
{
	return minus_or_zero(store_file_size(walk->file), FOOTER_SIZE);
}

int keyless_walk_table(struct keyless_walk *walk)
{
	struct block_header header = { 0 };
	struct block_ref root;

	for (uint64_t at = FILE_HEADER_SIZE; at < footer_offset(walk); at += header.size) {
		int r = read_block(walk, at, &header);

		if (r != 0)
			return note_fault(walk, at, r);
	}
	return note_fault(walk, footer_offset(walk), root_block_locate(walk->file, &root));
}

/* Verifies the units in the last `size` bytes of a run, and gives how much of the run is left. */
static bool walk_window(const uint8_t *window, size_t size, struct seal_place run, uint64_t *left)
{
	const size_t trailer_size = unit_trailer_size(true);
	bool has_start = size == *left;

	while (size > 0) {
		const uint8_t *trailer = window + minus_or_zero(size, trailer_size);
		size_t stored = size >= trailer_size ? unit_claimed_size(trailer) : 0;
		size_t whole = stored + trailer_size;

		if (whole > size)
			return !has_start;
		if (!unit_holds(slice_of(trailer - stored, stored), trailer, true,
				(struct seal_place){ run.salt, run.offset + *left - whole }))
			return false;

		size -= whole;
		*left -= whole;
	}
	return true;
}

/* `place` is where the run of `size` bytes at `position` was first written. */
static int walk_units(struct keyless_walk *walk, uint64_t position, uint64_t size,
		      struct seal_place place)
{
	while (size > 0 && walk->error == 0 && !walk->quick) {
		size_t part = (size_t)MIN(size, WINDOW_SIZE);
		uint8_t *window = room_for(&walk->bytes, part);
		int r = window ? store_file_read(walk->file, position + size - part, window, part)
			       : -ENOMEM;

		if (r == 0 && !walk_window(window, part, place, &size))
			r = -EUCLEAN;
		if (r != 0)
			return note_fault(
				walk, position + minus_or_zero(size, unit_trailer_size(true)), r);
	}
	return 0;
}

/* The units of the ranges in the page that was just read. */
static int walk_page(struct keyless_walk *walk, const struct value_file_info *pack,
		     uint64_t *position)
{
	struct decoder page = { .rest = buffer_slice(&walk->contents) };
	struct address_range range = { 0 };
	int r = 0;

	while (r == 0 && page.rest.size > 0) {
		const struct pack_member *member;

		if (!address_page_next(&page, &range))
			return -EUCLEAN;

		member = pack_member_at(pack, range.start);
		if (!member || range.end - range.start > footer_offset(walk) - *position)
			return -EUCLEAN;

		r = walk_units(walk, *position, range.end - range.start,
			       (struct seal_place){ member->salt, address_offset(range.start) });
		*position += range.end - range.start;
	}
	return r;
}

static int walk_map(struct keyless_walk *walk, const struct value_file_info *pack, uint64_t end)
{
	uint64_t position = FILE_HEADER_SIZE;
	struct block_header header = { 0 };

	for (uint64_t at = FILE_HEADER_SIZE + pack->payload; at < end; at += header.size) {
		int r = read_block(walk, at, &header);

		if (r == 0 && header.kind == BLOCK_ADDRESS_PAGE)
			r = walk_page(walk, pack, &position);
		if (r != 0)
			return note_fault(walk, at, r);
	}
	return 0;
}

int keyless_walk_pack(struct keyless_walk *walk)
{
	struct value_file_info pack = { 0 };
	struct block_header header;
	struct block_ref root;
	int r = root_block_locate(walk->file, &root);

	if (r != 0)
		return note_fault(walk, footer_offset(walk), r);

	r = read_block(walk, root.offset, &header)
		    ?: pack_root_decode(buffer_slice(&walk->contents), &pack);
	if (r != 0)
		return note_fault(walk, root.offset, r);

	r = walk_map(walk, &pack, root.offset);
	free(pack.members);
	return r;
}

static int walk_records(struct keyless_walk *walk, struct record_reader *reader)
{
	struct record record;
	int r;

	walk->records_end = FILE_HEADER_SIZE;
	while ((r = record_search(reader, walk->records_end, &record)) > 0) {
		uint64_t frames = record_frames_offset(&record);

		r = record.offset > walk->records_end
			    ? note_fault(walk, walk->records_end, -EUCLEAN)
			    : walk_units(walk, frames, record.frames_size,
					 (struct seal_place){ reader->salt, frames });
		if (r < 0)
			return r;

		if (record.type == RECORD_SYNC_MARKER)
			walk->durable = MAX(walk->durable, sync_marker_durable(&record));
		walk->records_end = record_end(&record);
	}
	return r ?: note_fault(walk, walk->records_end, -EUCLEAN);
}

int keyless_walk_segment(struct keyless_walk *walk)
{
	const struct file_identity *identity = store_file_identity(walk->file);
	CLEANUP(record_reader_release)
	struct record_reader reader = {
		.size = MIN(store_file_size(walk->file), UINT32_MAX),
		.salt = file_id_salt(&identity->id),
		.sync_marker_salt = sync_marker_salt(&walk->store, identity->number),
		.lacks_key = true,
		.tolerant = true,
	};
	int r = store_file_pin(walk->file, &reader.file);

	if (r < 0)
		return note_fault(walk, 0, r);

	r = walk_records(walk, &reader);
	store_file_unpin(walk->file);
	if (reader.unreadable_end > 0 && walk->fault < reader.unreadable_end)
		walk->error = -EIO;
	return r;
}
