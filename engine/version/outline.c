#include "version/outline.h"

#include "version/edit_field.h"

enum outline_item {
	OUTLINE_ADD = 1,
	OUTLINE_REMOVE,
	OUTLINE_REPLAY,
};

static void encode_item(enum outline_item item, const struct file_identity *file, uint64_t size,
			uint64_t torn_size, struct buffer *out)
{
	encode_u8(out, (uint8_t)item);
	encode_varint(out, file->kind);
	encode_varint(out, file->number);
	if (item == OUTLINE_ADD) {
		encode_le64(out, file_id_salt(&file->id));
		encode_varint(out, size);
		encode_varint(out, torn_size);
	}
}

static int outline_encode(struct slice edit, struct buffer *out)
{
	struct decoder d = { .rest = edit };
	struct edit_field field;
	int r;

	while ((r = edit_field_decode(&d, &field)) > 0) {
		if (field.tag == FIELD_TABLE) {
			encode_item(OUTLINE_ADD, &field.table.identity, field.table.size, 0, out);
		} else if (field.tag == FIELD_VALUES) {
			encode_item(OUTLINE_ADD, &field.values.identity, field.values.size,
				    field.values.torn_size, out);
		} else if (field.tag == FIELD_REMOVE) {
			encode_item(OUTLINE_REMOVE, &field.removed, 0, 0, out);
		} else if (field.tag == FIELD_COUNTERS) {
			encode_u8(out, OUTLINE_REPLAY);
			encode_varint(out, field.counters.replay_segment);
		}
		edit_field_release(&field);
	}
	return r ?: buffer_status(out);
}

int edit_seal(const struct lsm_master_key *key, struct slice edit, struct record *record,
	      struct buffer *memory, struct sealed_body *ret)
{
	CLEANUP(buffer_release) struct buffer outline = { 0 };
	struct nonce_source nonces = { 0 };
	int r = key ? outline_encode(edit, &outline) : 0;

	*record = (struct record){ .type = RECORD_EDIT, .body = edit };
	return r ?: record_seal_body(record, key, &nonces, buffer_slice(&outline), memory, ret);
}

uint64_t edit_stored_size_max(const struct lsm_master_key *key, uint64_t size)
{
	/* Each item is shorter than its field, and one varint gives the length of all. */
	return record_head_size(key) + size +
	       (key ? size + VARINT_SIZE_MAX + PADDING_MAX + MESSAGE_OVERHEAD : 0);
}

void outline_release(struct outline *outline)
{
	free(outline->files);
}

/* Where the file is, or would go. */
static size_t search(const struct outline *outline, const struct outlined_file *file)
{
	size_t low = 0, high = outline->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct outlined_file *at = &outline->files[middle];

		if (at->kind != file->kind ? at->kind < file->kind : at->number < file->number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int apply_file(struct outline *outline, enum outline_item item, struct decoder *d)
{
	struct outlined_file file = { .kind = (enum file_kind)decode_bounded(d, FILE_PACK) }, *at;
	size_t index, after;
	bool present;

	file.number = decode_varint(d);
	if (item == OUTLINE_ADD) {
		file.salt = decode_le64(d);
		file.size = decode_varint(d);
		file.torn_size = decode_varint(d);
	}
	if (ARRAY_RESERVE(outline->files, outline->capacity, outline->count + 1) < 0)
		return -ENOMEM;

	index = search(outline, &file);
	at = outline->files + index;
	present = index < outline->count && at->kind == file.kind && at->number == file.number;
	after = outline->count - index - present;
	memmove(at + (item == OUTLINE_ADD), at + present, after * sizeof(*at));
	outline->count = index + (item == OUTLINE_ADD) + after;
	if (item == OUTLINE_ADD)
		*at = file;
	return 0;
}

int outline_apply(struct outline *outline, struct slice items)
{
	struct decoder d = { .rest = items };
	int r = 0;

	while (r == 0 && !d.failed && d.rest.size > 0) {
		enum outline_item item = (enum outline_item)decode_u8(&d);

		if (item == OUTLINE_REPLAY)
			outline->replay_segment = decode_bounded(&d, UINT32_MAX);
		else if (item == OUTLINE_ADD || item == OUTLINE_REMOVE)
			r = apply_file(outline, item, &d);
		else
			r = -EUCLEAN;
	}
	return r == 0 && d.failed ? -EUCLEAN : r;
}
