/* By lsmfs-format(5). */
#include "pieces.h"

#include "format/checksum_private.h"
#include "log/pack.h"
#include "log/record.h"

#define HEAD_SIZE 52
#define UNIT_TRAILER 26

struct scan {
	struct pieces *pieces;
	struct file_name name;
	struct buffer file;
	struct file_header header;
};

static void add(struct scan *scan, enum piece_kind kind, uint64_t position, uint64_t size,
		struct seal_place place)
{
	struct pieces *pieces = scan->pieces;

	assert_ok(ARRAY_RESERVE(pieces->items, pieces->capacity, pieces->count + 1));
	pieces->items[pieces->count++] = (struct piece){ kind, scan->name, position, size, place };
}

static void add_units(struct scan *scan, uint64_t position, uint64_t size, struct seal_place place)
{
	while (size > 0) {
		uint64_t unit = load_le16(scan->file.data + position + size - 10) + UNIT_TRAILER;

		assert_true(unit <= size);
		size -= unit;
		add(scan, PIECE_UNIT, position + size, unit,
		    (struct seal_place){ place.salt, place.offset + size });
	}
}

static void add_records(struct scan *scan)
{
	const struct file_header *header = &scan->header;
	uint64_t salt = file_id_salt(&header->id);
	uint64_t marks = file_id_salt(&header->store) ^
			 (header->kind == FILE_SEGMENT ? header->number : salt);

	for (uint64_t at = FILE_HEADER_SIZE; at < scan->file.size;) {
		const uint8_t *head = scan->file.data + at;
		uint64_t size = HEAD_SIZE + load_le32(head + 20), frames = load_le32(head + 24);

		add(scan, PIECE_RECORD, at, size,
		    (struct seal_place){ head[19] == 'M' ? marks : salt, at });
		add_units(scan, at + size, frames, (struct seal_place){ salt, at + size });
		at += size + frames;
	}
}

static void add_page(struct scan *scan, const struct value_file_info *pack, struct slice contents,
		     uint64_t *position)
{
	struct decoder page = { .rest = contents };
	struct address_range range = { 0 };

	while (page.rest.size > 0) {
		const struct pack_member *member = pack->members;

		assert_true(address_page_next(&page, &range));
		while (member->segment != address_segment(range.start))
			member++;
		add_units(scan, *position, range.end - range.start,
			  (struct seal_place){ member->salt, address_offset(range.start) });
		*position += range.end - range.start;
	}
}

static struct slice payload_at(const struct scan *scan, uint64_t at)
{
	return slice_of(scan->file.data + at + BLOCK_HEADER_SIZE,
			load_le32(scan->file.data + at + 2));
}

static void add_blocks(struct scan *scan)
{
	uint64_t end = scan->file.size - FOOTER_SIZE, position = FILE_HEADER_SIZE;
	struct value_file_info pack = { 0 };
	struct block_header block;

	if (scan->header.kind == FILE_PACK)
		assert_ok(pack_root_decode(payload_at(scan, end - load_le32(scan->file.data + end)),
					   &pack));

	for (uint64_t at = FILE_HEADER_SIZE + pack.payload; at < end; at += block.size) {
		assert_true(block_header_decode(scan->file.data + at, &block));
		add(scan, PIECE_BLOCK, at, block.size,
		    (struct seal_place){ file_id_salt(&scan->header.id), at });
		if (pack.members && block.kind == BLOCK_ADDRESS_PAGE)
			add_page(scan, &pack, payload_at(scan, at), &position);
	}
	free(pack.members);
}

static void add_file(struct lsm_storage *storage, struct file_name name, struct pieces *pieces)
{
	struct scan scan = { pieces, .name = name };

	assert_ok(memory_storage_get(storage, name.text, &scan.file));
	assert_ok(file_header_decode(buffer_slice(&scan.file), &scan.header));
	add(&scan, PIECE_HEADER, 0, FILE_HEADER_SIZE, (struct seal_place){ 0 });
	if (scan.header.kind == FILE_SEGMENT || scan.header.kind == FILE_MANIFEST)
		add_records(&scan);
	else
		add_blocks(&scan);
	buffer_release(&scan.file);
}

struct pieces pieces_of(struct lsm_storage *storage)
{
	struct pieces pieces = { 0 };

	for (enum file_kind kind = FILE_SEGMENT; kind <= FILE_PACK; kind++)
		for (size_t i = 0; i < file_count(storage, kind); i++)
			add_file(storage, file_at(storage, kind, (int)i), &pieces);
	add_file(storage, file_name_of(FILE_MANIFEST, 0), &pieces);
	add_file(storage, file_name_of(FILE_MANIFEST, 1), &pieces);
	return pieces;
}

void pieces_release(struct pieces *pieces)
{
	free(pieces->items);
}

void piece_get(struct lsm_storage *storage, const struct piece *piece, struct buffer *ret)
{
	CLEANUP(buffer_release) struct buffer file = { 0 };

	assert_ok(memory_storage_get(storage, piece->file.text, &file));
	assert_ok(buffer_assign(ret, slice_of(file.data + piece->position, piece->size)));
}

static void reseal(const struct piece *piece, uint8_t *bytes)
{
	uint64_t salt = piece->place.salt, offset = piece->place.offset, hash;
	size_t size = piece->size, checked = size - CHECKSUM_SIZE;

	switch (piece->kind) {
	case PIECE_HEADER:
		store_le64(bytes + checked, hash_bytes(slice_of(bytes, checked)));
		break;
	case PIECE_RECORD:
		hash = checksum_of(slice_of(bytes + 12, HEAD_SIZE - 12), salt, offset);
		store_le32(bytes, (uint32_t)hash);
		store_le64(bytes + 4, checksum_of(slice_of(bytes + HEAD_SIZE, size - HEAD_SIZE),
						  hash, offset));
		break;
	case PIECE_UNIT:
		hash = hash_bytes(slice_of(bytes, size - UNIT_TRAILER)) ^
		       hash_bytes(slice_of(bytes + size - UNIT_TRAILER, 18));
		store_le64(bytes + checked, checksum_bind(hash, salt, offset));
		break;
	default:
		store_le64(bytes + checked, checksum_of(slice_of(bytes, checked), salt, offset));
	}
}

void piece_put(struct lsm_storage *storage, const struct piece *piece, struct slice bytes)
{
	CLEANUP(buffer_release) struct buffer file = { 0 };

	assert_int_equal(bytes.size, piece->size);
	assert_ok(memory_storage_get(storage, piece->file.text, &file));
	slice_copy_to(bytes, file.data + piece->position);
	reseal(piece, file.data + piece->position);
	assert_ok(memory_storage_put(storage, piece->file.text, buffer_slice(&file)));
}
