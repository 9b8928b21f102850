#include "remote/image.h"

#include "log/record.h"
#include "version/load.h"

void image_release(struct image *image)
{
	for (size_t i = 0; i < image->count; i++)
		buffer_release(&image->files[i].bytes);
}

/* The id follows from the commit's, so all images of one head are the same. */
static struct buffer *begin_file(const struct head *head, struct file_header *header,
				 struct image *image)
{
	struct image_file *file = &image->files[image->count++];
	uint8_t bytes[FILE_HEADER_SIZE];

	header->store = head->store;
	header->id = head->commit;
	header->id.bytes[0] ^= (uint8_t)image->count;
	file_header_encode(header, bytes);
	file->name = file_name_of(header->kind, header->number);
	buffer_append(&file->bytes, slice_of(bytes, sizeof(bytes)));
	return &file->bytes;
}

static int append_sync_marker(struct buffer *out, uint64_t seq, uint64_t durable, uint64_t salt)
{
	uint8_t marker[SYNC_MARKER_SIZE];

	sync_marker_encode(seq, durable, salt, out->size, marker);
	buffer_append(out, slice_of(marker, sizeof(marker)));
	return buffer_status(out);
}

static int add_manifest(const struct head *head, uint64_t number, struct image *image)
{
	struct file_header header = { .kind = FILE_MANIFEST, .number = number };
	struct buffer *out = begin_file(head, &header, image);
	struct record edit = { RECORD_EDIT, FILE_HEADER_SIZE, 1, buffer_slice(&head->state), 0 };
	uint64_t salt = file_id_salt(&header.id);
	uint8_t bytes[RECORD_HEAD_SIZE];

	record_head_encode(&edit, salt, bytes);
	buffer_append(out, slice_of(bytes, sizeof(bytes)));
	buffer_append(out, edit.body);
	return append_sync_marker(out, edit.seq, out->size, sync_marker_salt(&head->store, salt));
}

static int add_last_segment(const struct head *head, struct image *image)
{
	struct file_header header = { .kind = FILE_SEGMENT, .previous_size = head->log_end };

	for (size_t i = 0; i < head->file_count && head->files[i].kind == FILE_SEGMENT; i++)
		header.number = head->files[i].number + 1;
	return append_sync_marker(begin_file(head, &header, image), head->sequence,
				  address_of(header.number - 1, head->log_end),
				  sync_marker_salt(&head->store, header.number));
}

int image_make(const struct head *head, struct image *ret)
{
	int r = head->log_end > 0 ? add_last_segment(head, ret) : 0;

	for (uint64_t number = 0; number < MANIFEST_COPIES && r == 0; number++)
		r = add_manifest(head, number, ret);
	return r;
}
