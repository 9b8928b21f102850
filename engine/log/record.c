#include "log/record.h"

#include "format/entry.h"
#include "format/unseal.h"

#define BODY_CHECK_OFFSET SHORT_CHECKSUM_SIZE
#define FIELDS_OFFSET (BODY_CHECK_OFFSET + CHECKSUM_SIZE)
#define TYPE_OFFSET 19
#define LINK_OFFSET RECORD_HEAD_SIZE
#define MAC_OFFSET (LINK_OFFSET + sizeof(uint64_t))
#define SIGNED_MAX (MAC_OFFSET - FIELDS_OFFSET + MESSAGE_OVERHEAD)
#define WINDOW_SIZE (64 * KIB)
#define PAGE_BYTES (4 * KIB)

static struct slice head_fields(const uint8_t *head, bool encrypted)
{
	return slice_of(head + FIELDS_OFFSET, record_head_size(encrypted) - FIELDS_OFFSET);
}

/*
 * What the MAC covers: the head from seq to link, and the end of the body. That is all of a sync
 * marker's, and of any other the nonce and the tag, which stand for the rest.
 */
static struct slice signed_bytes(const uint8_t *head, struct slice body, uint8_t out[SIGNED_MAX])
{
	size_t fields = MAC_OFFSET - FIELDS_OFFSET, end = MIN(body.size, MESSAGE_OVERHEAD);

	memcpy(out, head + FIELDS_OFFSET, fields);
	memcpy(out + fields, body.data + body.size - end, end);
	return slice_of(out, fields + end);
}

int record_seal_body(struct record *record, const struct lsm_master_key *key,
		     struct nonce_source *nonces, struct slice outline, struct buffer *memory,
		     struct sealed_body *ret)
{
	struct slice bytes = record->body;

	if (key) {
		int r;

		buffer_clear(memory);
		encode_bytes(memory, outline);
		r = buffer_status(memory) ?: message_append(key, nonces, outline, bytes, memory);
		if (r < 0)
			return r;

		bytes = buffer_slice(memory);
		record->overhead = (uint32_t)(RECORD_MAC_SIZE + bytes.size - record->body.size);
	}
	*ret = (struct sealed_body){ bytes, seal_begin(bytes) };
	return 0;
}

void record_head_encode(const struct record *record, const struct sealed_body *body,
			struct record_chain chain, struct record_head *ret)
{
	struct seal_place place = { chain.salt, record->offset };
	uint8_t *out = ret->bytes, covered[SIGNED_MAX];

	store_le64(out + FIELDS_OFFSET, record->seq | (uint64_t)record->type << 56);
	store_le32(out + 20, (uint32_t)body->bytes.size);
	store_le32(out + 24, record->frames_size);
	ret->size = record_head_size(chain.key);
	ret->link = 0;
	if (chain.key) {
		store_le64(out + LINK_OFFSET, chain.link);
		message_mac(chain.key, MAC_RECORD, place, signed_bytes(out, body->bytes, covered),
			    out + MAC_OFFSET);
		ret->link = load_le64(out + MAC_OFFSET);
	}
	seal_finish(body->seal, seal_head(head_fields(out, chain.key), place, out),
		    out + BODY_CHECK_OFFSET);
}

uint64_t sync_marker_salt(const struct file_id *store, uint64_t number)
{
	return file_id_salt(store) ^ number;
}

void sync_marker_encode(uint64_t seq, uint64_t durable, struct record_chain chain, uint64_t offset,
			struct record_head *ret)
{
	struct record marker = { .type = RECORD_SYNC_MARKER, .offset = offset, .seq = seq };
	uint8_t *at = ret->bytes + record_head_size(chain.key);
	struct slice body = slice_of(at, sizeof(durable));

	store_le64(at, durable);
	record_head_encode(&marker, &(struct sealed_body){ body, seal_begin(body) }, chain, ret);
	ret->size += body.size;
}

int record_undo_append(struct file *file, uint64_t size)
{
	int r = file_truncate(file, size);

	return r < 0 ? r : file_sync(file);
}

void record_reader_release(struct record_reader *reader)
{
	buffer_release(&reader->window);
	buffer_release(&reader->decrypted);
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

/* `room` is what follows the head. */
static bool head_decode(const uint8_t *head, uint64_t room, struct record *record)
{
	record->type = head[TYPE_OFFSET];
	record->seq = load_le64(head + FIELDS_OFFSET) & SEQ_MAX;
	record->body.size = load_le32(head + 20);
	record->frames_size = load_le32(head + 24);

	if ((uint64_t)record->body.size + record->frames_size > room)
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

static bool is_authentic(const struct record_reader *reader, const uint8_t *head, struct slice body,
			 struct seal_place place)
{
	uint8_t covered[SIGNED_MAX];

	if (place.offset == reader->chain_end && load_le64(head + LINK_OFFSET) != reader->link)
		return false;
	return message_mac_holds(reader->key, MAC_RECORD, place, signed_bytes(head, body, covered),
				 slice_of(head + MAC_OFFSET, MAC_SIZE));
}

/* Replaces the stored body of a batch or an edit with what it holds. */
static int open_body(struct record_reader *reader, struct record *record)
{
	struct decoder d = { .rest = record->body };
	struct slice body = decode_bytes(&d);

	if (d.failed || d.rest.size < MESSAGE_OVERHEAD)
		return -EUCLEAN;

	if (reader->key) {
		int r = message_open(reader->key, body, d.rest, &reader->decrypted);

		if (r < 0)
			return r;
		body = buffer_slice(&reader->decrypted);
	}
	record->overhead += (uint32_t)(record->body.size - body.size);
	record->body = body;
	return 0;
}

/* For a record of an encrypted file whose checksums hold: 1, or 0 if it is forged. */
static int open_record(struct record_reader *reader, const uint8_t *head, struct seal_place place,
		       struct record *record)
{
	int r = !reader->key || is_authentic(reader, head, record->body, place) ? 0 : -EUCLEAN;

	record->overhead = RECORD_MAC_SIZE;
	if (r == 0 && record->type != RECORD_SYNC_MARKER)
		r = open_body(reader, record);
	if (r == -EUCLEAN)
		reader->forged_end = MAX(reader->forged_end, record->offset + 1);
	if (r < 0)
		return r == -EUCLEAN ? 0 : r;

	reader->chain_end = record_end(record);
	reader->link = load_le64(head + MAC_OFFSET);
	reader->followed_link = load_le64(head + LINK_OFFSET);
	return 1;
}

int record_read(struct record_reader *reader, uint64_t offset, struct record *ret)
{
	struct record record = { .offset = offset };
	struct seal_place place = { reader->salt, offset }, body_place;
	bool encrypted = reader->key || reader->lacks_key;
	size_t head_size = record_head_size(encrypted);
	const uint8_t *head;
	int r;

	if (offset > reader->size || reader->size - offset < head_size)
		return 0;

	r = fetch(reader, offset, head_size, &head);
	if (r < 0)
		return r;
	if (!head_decode(head, reader->size - offset - head_size, &record))
		return 0;

	if (record.type == RECORD_SYNC_MARKER)
		place.salt = reader->sync_marker_salt;
	if (!seal_head_holds(head_fields(head, encrypted), place, head, &body_place))
		return 0;

	r = fetch(reader, offset, head_size + record.body.size, &head);
	if (r < 0)
		return r;

	record.body.data = head + head_size;
	if (!seal_holds(record.body, body_place, head + BODY_CHECK_OFFSET))
		return 0;

	r = encrypted ? open_record(reader, head, place, &record) : 1;
	if (r > 0)
		*ret = record;
	return r;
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
