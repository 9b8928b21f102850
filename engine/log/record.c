#include "log/record.h"

#include "format/entry.h"
#include "format/unseal.h"

#define BODY_CHECK_OFFSET SHORT_CHECKSUM_SIZE
#define FIELDS_OFFSET (BODY_CHECK_OFFSET + CHECKSUM_SIZE)
#define TYPE_OFFSET 19
#define WINDOW_SIZE (64 * KIB)
#define PAGE_BYTES (4 * KIB)

static struct slice head_fields(const uint8_t *head)
{
	return slice_of(head + FIELDS_OFFSET, RECORD_HEAD_SIZE - FIELDS_OFFSET);
}

void record_head_finish(const struct record *record, struct half_seal body_seal, uint64_t salt,
			uint8_t out[RECORD_HEAD_SIZE])
{
	struct seal_place place = { salt, record->offset };

	store_le64(out + FIELDS_OFFSET, record->seq | (uint64_t)record->type << 56);
	store_le32(out + 20, (uint32_t)record->body.size);
	store_le32(out + 24, record->frames_size);

	seal_finish(body_seal, seal_head(head_fields(out), place, out), out + BODY_CHECK_OFFSET);
}

void record_head_encode(const struct record *record, uint64_t salt, uint8_t out[RECORD_HEAD_SIZE])
{
	record_head_finish(record, seal_begin(record->body), salt, out);
}

uint64_t sync_marker_salt(const struct file_id *store, uint64_t number)
{
	return file_id_salt(store) ^ number;
}

void sync_marker_encode(uint64_t seq, uint64_t durable, uint64_t salt, uint64_t offset,
			uint8_t out[SYNC_MARKER_SIZE])
{
	struct record marker = {
		.type = RECORD_SYNC_MARKER,
		.offset = offset,
		.seq = seq,
		.body = slice_of(out + RECORD_HEAD_SIZE, SYNC_MARKER_SIZE - RECORD_HEAD_SIZE),
	};

	store_le64(out + RECORD_HEAD_SIZE, durable);
	record_head_encode(&marker, salt, out);
}

int record_undo_append(struct file *file, uint64_t size)
{
	int r = file_truncate(file, size);

	return r < 0 ? r : file_sync(file);
}

void record_reader_release(struct record_reader *reader)
{
	buffer_release(&reader->window);
}

static int read_pages(struct record_reader *reader, uint64_t offset, size_t size, uint8_t *out)
{
	for (size_t done = 0, part; done < size; done += part) {
		int r;

		part = (size_t)MIN(size - done, PAGE_BYTES - (offset + done) % PAGE_BYTES);
		r = file_read(reader->file, offset + done, out + done, part);
		if (r == -EIO) {
			memset(out + done, 0, part);
			reader->unreadable_end = offset + done + part;
		} else if (r < 0) {
			return r;
		}
	}
	return 0;
}

/* The range must lie within the reader's size. */
static int fetch(struct record_reader *reader, uint64_t offset, size_t size, const uint8_t **ret)
{
	struct buffer *window = &reader->window;
	int r;

	if (offset < reader->window_offset ||
	    offset + size > reader->window_offset + window->size) {
		size_t length = (size_t)MIN(MAX(size, WINDOW_SIZE), reader->size - offset);

		buffer_clear(window);
		if (!buffer_reserve(window, length))
			return -ENOMEM;

		r = file_read(reader->file, offset, window->data, length);
		if (r == -EIO && reader->tolerant)
			r = read_pages(reader, offset, length, window->data);
		if (r < 0)
			return r;

		window->size = length;
		reader->window_offset = offset;
	}
	*ret = window->data + (offset - reader->window_offset);
	return 0;
}

static bool head_decode(const uint8_t *head, uint64_t room, struct record *record)
{
	record->type = head[TYPE_OFFSET];
	record->seq = load_le64(head + FIELDS_OFFSET) & SEQ_MAX;
	record->body.size = load_le32(head + 20);
	record->frames_size = load_le32(head + 24);

	if (RECORD_HEAD_SIZE + (uint64_t)record->body.size + record->frames_size > room)
		return false;

	switch (record->type) {
	case RECORD_BATCH:
		return true;
	case RECORD_EDIT:
		return record->frames_size == 0;
	case RECORD_SYNC_MARKER:
		return record->frames_size == 0 &&
		       record->body.size == SYNC_MARKER_SIZE - RECORD_HEAD_SIZE;
	default:
		return false;
	}
}

int record_read(struct record_reader *reader, uint64_t offset, struct record *ret)
{
	struct record record = { .offset = offset };
	struct seal_place place = { reader->salt, offset }, body_place;
	const uint8_t *head;
	int r;

	if (offset > reader->size || reader->size - offset < RECORD_HEAD_SIZE)
		return 0;

	r = fetch(reader, offset, RECORD_HEAD_SIZE, &head);
	if (r < 0)
		return r;
	if (!head_decode(head, reader->size - offset, &record))
		return 0;

	if (record.type == RECORD_SYNC_MARKER)
		place.salt = reader->sync_marker_salt;
	if (!seal_head_holds(head_fields(head), place, head, &body_place))
		return 0;

	r = fetch(reader, offset, RECORD_HEAD_SIZE + record.body.size, &head);
	if (r < 0)
		return r;

	record.body.data = head + RECORD_HEAD_SIZE;
	if (!seal_holds(record.body, body_place, head + BODY_CHECK_OFFSET))
		return 0;

	*ret = record;
	return 1;
}

int record_search(struct record_reader *reader, uint64_t offset, struct record *ret)
{
	for (; offset + RECORD_HEAD_SIZE <= reader->size; offset++) {
		int r = record_read(reader, offset, ret);

		if (r != 0)
			return r;
	}
	return 0;
}
