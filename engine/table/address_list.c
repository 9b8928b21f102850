#include "table/address_list.h"

/* A read from a pack decodes half a page. */
#define RANGES_PER_PAGE 64
#define TOP_ENTRY_SIZE 28

struct page_link {
	uint64_t end, position;
	struct block_ref ref;
};

struct address_reader {
	struct store_file *file;
	struct buffer top, page;
	size_t next_page;
	struct decoder rest;       /* of `page` */
	struct address_range last; /* read from `page` */
	uint64_t from;
};

static int compare_starts(const void *a, const void *b)
{
	const struct address_range *x = a, *y = b;

	return (x->start > y->start) - (x->start < y->start);
}

size_t address_ranges_normalize(struct address_range *ranges, size_t count)
{
	size_t last = 0;

	if (count == 0)
		return 0;

	qsort(ranges, count, sizeof(*ranges), compare_starts);
	for (size_t i = 1; i < count; i++) {
		if (ranges[i].start <= ranges[last].end)
			ranges[last].end = MAX(ranges[last].end, ranges[i].end);
		else
			ranges[++last] = ranges[i];
	}
	return last + 1;
}

int address_list_write(struct writer *writer, const struct address_range *ranges, size_t count,
		       struct block_ref *ret)
{
	CLEANUP(buffer_release) struct buffer top = { 0 }, page = { 0 }, scratch = { 0 };
	uint64_t position = 0;
	int r;

	for (size_t first = 0; first < count; first += RANGES_PER_PAGE) {
		struct page_link link = { .position = position };

		buffer_clear(&page);
		for (size_t i = first; i < MIN(count, first + RANGES_PER_PAGE); i++) {
			encode_varint(&page, ranges[i].start - link.end);
			encode_varint(&page, ranges[i].end - ranges[i].start);
			position += ranges[i].end - ranges[i].start;
			link.end = ranges[i].end;
		}
		if (page.failed)
			return -ENOMEM;

		r = block_write(writer, BLOCK_ADDRESS_PAGE, LSM_CODEC_NONE, buffer_slice(&page),
				&scratch, &link.ref);
		if (r < 0)
			return r;

		encode_le64(&top, link.end);
		encode_le64(&top, link.position);
		encode_le64(&top, link.ref.offset);
		encode_le32(&top, link.ref.size);
	}
	if (top.failed)
		return -ENOMEM;

	return block_write(writer, BLOCK_ADDRESS_TOP, LSM_CODEC_NONE, buffer_slice(&top), &scratch,
			   ret);
}

static struct page_link top_link(struct slice top, size_t index)
{
	const uint8_t *at = top.data + index * TOP_ENTRY_SIZE;

	return (struct page_link){
		.end = load_le64(at),
		.position = load_le64(at + 8),
		.ref = { load_le64(at + 16), load_le32(at + 24) },
	};
}

/* Finds the first page that ends after `address`: 1, 0 with the page count, or -EUCLEAN. */
static int top_search(struct slice top, uint64_t address, size_t *ret)
{
	size_t count = top.size / TOP_ENTRY_SIZE, low = 0, high = count;

	if (top.size % TOP_ENTRY_SIZE != 0)
		return -EUCLEAN;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (top_link(top, middle).end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	*ret = low;
	return low < count;
}

bool address_page_next(struct decoder *page, struct address_range *range)
{
	range->start = range->end + decode_bounded(page, UINT64_MAX - range->end);
	range->end = range->start + decode_bounded(page, UINT64_MAX - range->start);
	return !page->failed && range->start < range->end;
}

int address_list_locate(struct store_file *file, struct cache *cache, struct block_ref top,
			struct address_range wanted, uint64_t *position)
{
	struct block_request request = { file, top, BLOCK_ADDRESS_TOP, cache, CACHE_FAVOURED };
	CLEANUP(block_unrefp) struct block *top_block = NULL, *page_block = NULL;
	struct address_range range = { 0 };
	struct page_link link;
	struct decoder page;
	size_t index;
	int r;

	r = block_get(&request, &top_block);
	if (r < 0)
		return r;

	r = top_search(block_bytes(top_block), wanted.start, &index);
	if (r <= 0)
		return r;

	link = top_link(block_bytes(top_block), index);
	request.ref = link.ref;
	request.kind = BLOCK_ADDRESS_PAGE;
	r = block_get(&request, &page_block);
	if (r < 0)
		return r;

	page = (struct decoder){ .rest = block_bytes(page_block) };
	while (range.end <= wanted.start) {
		link.position += range.end - range.start;
		if (!address_page_next(&page, &range))
			return -EUCLEAN;
	}
	if (wanted.start < range.start || wanted.end > range.end)
		return 0;

	*position = link.position + (wanted.start - range.start);
	return 1;
}

int address_reader_new(struct store_file *file, struct block_ref top, uint64_t from,
		       struct address_reader **ret)
{
	CLEANUP(address_reader_freep) struct address_reader *reader = calloc(1, sizeof(*reader));
	int r;

	if (!reader)
		return -ENOMEM;

	reader->file = file;
	reader->from = from;
	r = block_read(file, top, BLOCK_ADDRESS_TOP, &reader->top);
	if (r < 0)
		return r;

	r = top_search(buffer_slice(&reader->top), from, &reader->next_page);
	if (r < 0)
		return r;

	*ret = TAKE(reader);
	return 0;
}

void address_reader_free(struct address_reader *reader)
{
	if (!reader)
		return;

	buffer_release(&reader->top);
	buffer_release(&reader->page);
	free(reader);
}

size_t address_reader_page_count(const struct address_reader *reader)
{
	return reader->top.size / TOP_ENTRY_SIZE;
}

struct block_ref address_reader_page(const struct address_reader *reader, size_t index)
{
	return top_link(buffer_slice(&reader->top), index).ref;
}

/* Reads the next page, and checks all of it, since callers free what the list leaves out. */
static int reader_turn_page(struct address_reader *reader)
{
	struct slice top = buffer_slice(&reader->top);
	struct page_link link = top_link(top, reader->next_page);
	uint64_t floor = reader->next_page > 0 ? top_link(top, reader->next_page - 1).end : 0;
	struct address_range range = { 0 };
	struct decoder page;
	int r;

	r = block_read(reader->file, link.ref, BLOCK_ADDRESS_PAGE, &reader->page);
	if (r < 0)
		return r;

	page = (struct decoder){ .rest = buffer_slice(&reader->page) };
	do {
		if (!address_page_next(&page, &range) || range.start < floor)
			return -EUCLEAN;
	} while (page.rest.size > 0);
	if (range.end != link.end)
		return -EUCLEAN;

	reader->rest = (struct decoder){ .rest = buffer_slice(&reader->page) };
	reader->last = (struct address_range){ 0 };
	reader->next_page++;
	return 0;
}

int address_reader_next(struct address_reader *reader, struct address_range *ret)
{
	int r;

	do {
		if (reader->rest.rest.size == 0) {
			if (reader->next_page == address_reader_page_count(reader))
				return 0;

			r = reader_turn_page(reader);
			if (r < 0)
				return r;
		}
		address_page_next(&reader->rest, &reader->last);
	} while (reader->last.end <= reader->from);

	*ret = reader->last;
	return 1;
}
