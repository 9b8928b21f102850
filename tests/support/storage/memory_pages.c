#include "support/storage/memory_pages.h"

#include "format/checksum_private.h"

#include <stdatomic.h>

/* Its bytes past the end of the file are zeros. */
struct page {
	atomic_size_t references;
	uint8_t bytes[MEMORY_BLOCK_SIZE];
};

static const uint8_t zeros[MEMORY_BLOCK_SIZE];

static struct page *page_ref(struct page *page)
{
	if (page)
		page->references++;
	return page;
}

static void page_unref(struct page *page)
{
	if (page && --page->references == 0)
		free(page);
}

static struct page *page_at(const struct pages *pages, uint64_t offset)
{
	uint64_t index = offset / MEMORY_BLOCK_SIZE;

	return index < pages->count ? pages->table[index] : NULL;
}

/* Good to the end of the block. */
static const uint8_t *bytes_at(const struct pages *pages, uint64_t offset)
{
	const struct page *page = page_at(pages, offset);

	return (page ? page->bytes : zeros) + offset % MEMORY_BLOCK_SIZE;
}

static struct page **slot_at(struct pages *pages, uint64_t offset)
{
	size_t index = (size_t)(offset / MEMORY_BLOCK_SIZE);

	if (ARRAY_RESERVE(pages->table, pages->capacity, index + 1) < 0)
		return NULL;
	while (pages->count <= index)
		pages->table[pages->count++] = NULL;
	return &pages->table[index];
}

/* `bytes` lie within one block. */
static int write_block(struct pages *pages, uint64_t offset, struct slice bytes)
{
	struct page **slot = slot_at(pages, offset);

	if (!slot)
		return -ENOMEM;

	if (!*slot || (*slot)->references > 1) {
		struct page *page = malloc(sizeof(*page));

		if (!page)
			return -ENOMEM;
		atomic_init(&page->references, 1);
		if (bytes.size < MEMORY_BLOCK_SIZE)
			memcpy(page->bytes, *slot ? (*slot)->bytes : zeros, MEMORY_BLOCK_SIZE);
		page_unref(*slot);
		*slot = page;
	}
	slice_copy_to(bytes, (*slot)->bytes + offset % MEMORY_BLOCK_SIZE);
	pages->size = MAX(pages->size, offset + bytes.size);
	return 0;
}

static int share_block(const struct pages *from, uint64_t offset, struct pages *to)
{
	struct page **slot = slot_at(to, offset), *old;

	if (!slot)
		return -ENOMEM;

	old = *slot;
	*slot = page_ref(page_at(from, offset));
	page_unref(old);
	to->size = MAX(to->size, offset + MEMORY_BLOCK_SIZE);
	return 0;
}

void pages_release(struct pages *pages)
{
	for (size_t i = 0; i < pages->count; i++)
		page_unref(pages->table[i]);
	free(pages->table);
	*pages = (struct pages){ 0 };
}

int pages_clone(const struct pages *pages, struct pages *ret)
{
	if (ARRAY_RESERVE(ret->table, ret->capacity, pages->count) < 0)
		return -ENOMEM;

	for (size_t i = 0; i < pages->count; i++)
		ret->table[i] = page_ref(pages->table[i]);
	ret->count = pages->count;
	ret->size = pages->size;
	return 0;
}

void pages_read(const struct pages *pages, uint64_t offset, void *buffer, size_t size)
{
	for (uint64_t at = offset, next; at < offset + size; at = next) {
		next = memory_block_end(at, offset + size);
		memcpy((uint8_t *)buffer + (at - offset), bytes_at(pages, at), (size_t)(next - at));
	}
}

int pages_write(struct pages *pages, uint64_t offset, struct slice bytes)
{
	int r = 0;

	for (uint64_t at = offset, next; r == 0 && at < offset + bytes.size; at = next) {
		next = memory_block_end(at, offset + bytes.size);
		r = write_block(pages, at,
				slice_of(bytes.data + (at - offset), (size_t)(next - at)));
	}
	return r;
}

int pages_resize(struct pages *pages, uint64_t size)
{
	size_t tail = (size_t)(size % MEMORY_BLOCK_SIZE);

	if (size < pages->size && tail > 0 && page_at(pages, size)) {
		int r = write_block(pages, size, slice_of(zeros, MEMORY_BLOCK_SIZE - tail));

		if (r < 0)
			return r;
	}
	while (pages->count > (size + MEMORY_BLOCK_SIZE - 1) / MEMORY_BLOCK_SIZE)
		page_unref(pages->table[--pages->count]);
	pages->size = size;
	return 0;
}

int pages_copy(const struct pages *from, uint64_t start, uint64_t end, struct pages *to)
{
	int r = 0;

	for (uint64_t at = start, next; r == 0 && at < end; at = next) {
		next = memory_block_end(at, end);
		if (next - at == MEMORY_BLOCK_SIZE)
			r = share_block(from, at, to);
		else
			r = write_block(to, at, slice_of(bytes_at(from, at), (size_t)(next - at)));
	}
	return r;
}

uint64_t pages_digest(const struct pages *pages)
{
	uint64_t digest = pages->size;

	/* Blocks of zeros are left out, so that it does not matter whether they are stored. */
	for (size_t i = 0; i < pages->count; i++) {
		const struct page *page = pages->table[i];

		if (page && memcmp(page->bytes, zeros, sizeof(zeros)) != 0)
			digest = checksum_of(slice_of(page->bytes, sizeof(page->bytes)), digest, i);
	}
	return digest;
}
