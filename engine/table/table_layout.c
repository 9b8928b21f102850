#include "table/table_layout.h"

#define PAGE_BYTES 4096

struct scanner {
	struct store_file *file;
	struct buffer contents;
	uint64_t page_offset;
	size_t page_size;
	int page_error;
	uint8_t page[PAGE_BYTES];
};

/* Reads a page at a time, so that an unreadable one hides no other. */
static int byte_at(struct scanner *s, uint64_t offset, uint8_t *ret)
{
	if (offset - s->page_offset >= s->page_size) {
		s->page_offset = offset - offset % PAGE_BYTES;
		s->page_size = (size_t)MIN(PAGE_BYTES, store_file_size(s->file) - s->page_offset);
		s->page_error = store_file_read(s->file, s->page_offset, s->page, s->page_size);
	}
	if (s->page_error < 0)
		return s->page_error;

	*ret = s->page[offset - s->page_offset];
	return 0;
}

/* 1 if an intact block starts at `offset`, 0, or -ENOMEM. */
static int block_at(struct scanner *s, uint64_t offset, struct table_extent *ret)
{
	uint8_t bytes[BLOCK_HEADER_SIZE];
	struct block_header header;
	int r = 0;

	if (store_file_size(s->file) - offset < BLOCK_OVERHEAD)
		return 0;

	for (size_t i = 0; i < sizeof(bytes) && r == 0; i++) {
		r = byte_at(s, offset + i, &bytes[i]);
		if (r == 0 && (bytes[0] < BLOCK_DATA || bytes[0] > BLOCK_ROOT))
			return 0;
	}
	if (r < 0 || !block_header_decode(bytes, &header))
		return r == -ENOMEM ? r : 0;

	r = block_read(s->file, (struct block_ref){ offset, header.size }, header.kind,
		       &s->contents);
	if (r < 0)
		return r == -ENOMEM ? r : 0;

	*ret = (struct table_extent){ offset, header.size, true, header,
				      buffer_slice(&s->contents) };
	return 1;
}

static void scanner_release(struct scanner *s)
{
	buffer_release(&s->contents);
}

int table_for_each_extent(struct store_file *file,
			  int (*fn)(void *context, const struct table_extent *extent),
			  void *context)
{
	CLEANUP(scanner_release) struct scanner s = { .file = file };
	uint64_t end = MAX(store_file_size(file), FOOTER_SIZE) - FOOTER_SIZE;

	for (uint64_t offset = FILE_HEADER_SIZE; offset < end;) {
		struct table_extent gap = { .offset = offset }, block = { 0 };
		int r = 0;

		while (offset < end && (r = block_at(&s, offset, &block)) == 0)
			offset++;

		gap.size = offset - gap.offset;
		if (r >= 0 && gap.size > 0)
			r = fn(context, &gap);
		if (r >= 0 && block.intact)
			r = fn(context, &block);
		if (r < 0)
			return r;

		offset += block.size;
	}
	return 0;
}
