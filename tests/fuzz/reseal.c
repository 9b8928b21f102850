/* Recomputes checksums, so that changed bytes reach the decoders behind them. */
#include "format/checksum_private.h"
#include "fuzz/fuzz.h"
#include "log/op.h"
#include "table/block_io.h"

static void seal(uint8_t *file, uint64_t offset, size_t size, uint64_t salt)
{
	store_le64(file + offset + size, checksum_of(slice_of(file + offset, size), salt, offset));
}

static void reseal_blocks(struct buffer *file, uint64_t salt, bool encrypted)
{
	size_t end = file->size - FOOTER_SIZE;

	/* In a pack, and after a header that was changed, the next block must be searched for. */
	for (size_t offset = FILE_HEADER_SIZE; offset + BLOCK_OVERHEAD <= end;) {
		struct block_header header;

		if (block_header_decode(file->data + offset, &header) &&
		    header.size <= end - offset && (header.protection != 0) == encrypted) {
			seal(file->data, offset, header.size - CHECKSUM_SIZE, salt);
			offset += header.size;
		} else {
			offset++;
		}
	}
	seal(file->data, end, FOOTER_SIZE - CHECKSUM_SIZE, salt);
}

static void reseal_span(uint8_t *file, const struct span *span, uint64_t salt)
{
	uint64_t offset = address_offset(span->address);

	if (span->codec != LSM_CODEC_NONE) {
		seal(file, offset, span->stored_size, salt);
		return;
	}
	for (uint32_t done = 0; done < span->raw_size;
	     done += CHUNK_SIZE, offset += CHUNK_SIZE + CHECKSUM_SIZE)
		seal(file, offset, MIN(span->raw_size - done, CHUNK_SIZE), salt);
}

static void reseal_frames(uint8_t *file, const struct record *record, uint64_t salt)
{
	CLEANUP(op_reader_release) struct op_reader ops = { 0 };
	struct ref_reader reader;
	struct span span;
	struct op op;

	op_reader_start(&ops, record, 1);
	while (op_reader_next(&ops, &op) > 0)
		if (op.kind == OP_FRAMES && ref_reader_init(&reader, op.value) == 0)
			while (ref_reader_next(&reader, &span) > 0)
				reseal_span(file, &span, salt);
}

/* From the last to the first, since each ends with its size. */
static void reseal_encrypted_units(uint8_t *file, const struct record *record, uint64_t salt)
{
	uint64_t start = record_frames_offset(record), end = record_end(record);

	while (end - start >= unit_trailer_size(true)) {
		uint8_t *trailer = file + end - unit_trailer_size(true);
		uint32_t size = unit_claimed_size(trailer);
		uint64_t hash;

		if (size > end - start - unit_trailer_size(true))
			return;

		end -= size + unit_trailer_size(true);
		hash = hash_bytes(slice_of(file + end, size)) ^
		       hash_bytes(slice_of(trailer, UNIT_TAG_SIZE));
		store_le64(trailer + UNIT_TAG_SIZE, checksum_bind(hash, salt, end));
	}
}

/* A link and a MAC stay as they are. */
static void reseal_head(const struct record *record, uint64_t salt, uint8_t *head)
{
	const uint8_t *fields = head + SHORT_CHECKSUM_SIZE + CHECKSUM_SIZE;
	struct seal_place place = seal_head(slice_of(fields, (size_t)(record->body.data - fields)),
					    (struct seal_place){ salt, record->offset }, head);

	seal_finish(seal_begin(record->body), place, head + SHORT_CHECKSUM_SIZE);
}

static void reseal_records(struct buffer *file, const struct file_header *header)
{
	uint64_t salt = file_id_salt(&header->id);
	uint64_t marks = sync_marker_salt(&header->store,
					  header->kind == FILE_SEGMENT ? header->number : salt);
	size_t head_size = record_head_size(header->key_id != 0);

	for (size_t offset = FILE_HEADER_SIZE; offset + head_size <= file->size;) {
		uint8_t *head = file->data + offset;
		struct record record = {
			.type = head[19],
			.offset = offset,
			.seq = load_le64(head + 12) & SEQ_MAX,
			.body = slice_of(head + head_size, load_le32(head + 20)),
			.frames_size = load_le32(head + 24),
			.overhead = (uint32_t)(head_size - RECORD_HEAD_SIZE),
		};

		if (record_end(&record) > file->size ||
		    (record.type != RECORD_BATCH && record.type != RECORD_EDIT &&
		     record.type != RECORD_SYNC_MARKER)) {
			offset++;
			continue;
		}
		if (header->key_id != 0)
			reseal_encrypted_units(file->data, &record, salt);
		else if (record.type == RECORD_BATCH)
			reseal_frames(file->data, &record, salt);
		reseal_head(&record, record.type == RECORD_SYNC_MARKER ? marks : salt, head);
		offset = record_end(&record);
	}
}

void put_resealed(struct lsm_storage *storage, const char *name, struct slice file)
{
	const size_t checked = FILE_HEADER_SIZE - CHECKSUM_SIZE;
	CLEANUP(buffer_release) struct buffer copy = { 0 };
	struct file_header header;

	REQUIRE(buffer_assign(&copy, file) == 0);
	if (copy.size >= FILE_HEADER_SIZE)
		store_le64(copy.data + checked, hash_bytes(slice_of(copy.data, checked)));

	if (file_header_decode(buffer_slice(&copy), &header) == 0) {
		if (header.kind == FILE_SEGMENT || header.kind == FILE_MANIFEST)
			reseal_records(&copy, &header);
		else if (copy.size >= FILE_HEADER_SIZE + FOOTER_SIZE)
			reseal_blocks(&copy, file_id_salt(&header.id), header.key_id != 0);
	}
	REQUIRE(memory_storage_put(storage, name, buffer_slice(&copy)) == 0);
}
