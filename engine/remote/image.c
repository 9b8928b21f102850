#include "remote/image.h"

#include "keys/slot_files.h"
#include "version/load.h"
#include "version/outline.h"

#include <stdio.h>

void image_release(struct image *image)
{
	for (size_t i = 0; i < image->count; i++)
		buffer_release(&image->files[i].bytes);
}

/* The id follows from the commit's, so all images of one head have the same ones. */
static struct buffer *begin_file(const struct head *head, const struct lsm_master_key *key,
				 struct file_header *header, struct image *image)
{
	struct image_file *file = &image->files[image->count++];
	uint8_t bytes[FILE_HEADER_SIZE];

	header->store = head->store;
	header->key_id = head->key_id;
	header->id = head->commit;
	header->id.bytes[0] ^= (uint8_t)image->count;
	file_header_sign(header, key);
	file_header_encode(header, bytes);
	file->name = file_name_of(header->kind, header->number);
	buffer_append(&file->bytes, slice_of(bytes, sizeof(bytes)));
	return &file->bytes;
}

static int append_sync_marker(struct buffer *out, uint64_t seq, uint64_t durable,
			      struct record_chain chain)
{
	struct record_head marker;

	sync_marker_encode(seq, durable, chain, out->size, &marker);
	buffer_append(out, record_head_slice(&marker));
	return buffer_status(out);
}

static int add_manifest(const struct head *head, const struct lsm_master_key *key, uint64_t number,
			struct image *image)
{
	CLEANUP(buffer_release) struct buffer memory = { 0 };
	struct file_header header = { .kind = FILE_MANIFEST, .number = number };
	struct buffer *out = begin_file(head, key, &header, image);
	struct record_chain chain = { key, .salt = file_id_salt(&header.id) };
	struct record_head edit_head;
	struct sealed_body body;
	struct record edit;
	int r = edit_seal(key, buffer_slice(&head->state), &edit, &memory, &body);

	if (r < 0)
		return r;

	edit.offset = FILE_HEADER_SIZE;
	edit.seq = 1;
	record_head_encode(&edit, &body, chain, &edit_head);
	buffer_append(out, record_head_slice(&edit_head));
	buffer_append(out, body.bytes);

	chain.salt = sync_marker_salt(&head->store, chain.salt);
	chain.link = edit_head.link;
	return append_sync_marker(out, edit.seq, out->size, chain);
}

static int add_last_segment(const struct head *head, const struct lsm_master_key *key,
			    struct image *image)
{
	struct file_header header = { .kind = FILE_SEGMENT, .previous_size = head->log_end };
	struct record_chain chain = { .key = key, .link = head->log_link };

	for (size_t i = 0; i < head->file_count && head->files[i].kind == FILE_SEGMENT; i++)
		header.number = head->files[i].number + 1;
	chain.salt = sync_marker_salt(&head->store, header.number);
	return append_sync_marker(begin_file(head, key, &header, image), head->sequence,
				  address_of(header.number - 1, head->log_end), chain);
}

static int add_slots(const struct head *head, struct image *image)
{
	int r = 0;

	for (size_t number = 0; number < SLOT_COPIES && head->slots.size > 0 && r == 0; number++) {
		struct image_file *file = &image->files[image->count++];

		snprintf(file->name.text, sizeof(file->name.text), "%s", slot_file_names[number]);
		r = buffer_assign(&file->bytes, buffer_slice(&head->slots));
	}
	return r;
}

int image_make(const struct head *head, const struct lsm_master_key *key, struct image *ret)
{
	struct file_header header = { .kind = FILE_MANIFEST };
	int r;

	if (!key && head->key_id != 0)
		return buffer_status(begin_file(head, NULL, &header, ret)) ?: add_slots(head, ret);

	r = head->log_end > 0 ? add_last_segment(head, key, ret) : 0;
	for (uint64_t number = 0; number < MANIFEST_COPIES && r == 0; number++)
		r = add_manifest(head, key, number, ret);
	return r ?: add_slots(head, ret);
}
