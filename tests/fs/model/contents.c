#include "fs/model/contents.h"

#include "format/checksum_private.h"
#include "support/test.h"

void contents_release(struct contents *contents)
{
	for (size_t i = 0; i < contents->count; i++)
		buffer_release(&contents->stretches[i].bytes);
	free(contents->stretches);
	*contents = (struct contents){ 0 };
}

void contents_append(struct contents *contents, uint64_t start, struct slice bytes)
{
	struct stretch *last;

	if (bytes.size == 0)
		return;

	if (contents->count == 0 ||
	    stretch_end(&contents->stretches[contents->count - 1]) < start) {
		assert_ok(ARRAY_RESERVE(contents->stretches, contents->capacity,
					contents->count + 1));
		contents->stretches[contents->count++] = (struct stretch){ .start = start };
	}
	last = &contents->stretches[contents->count - 1];
	buffer_append(&last->bytes, bytes);
	assert_ok(buffer_status(&last->bytes));
}

/* The part of a stretch that lies in [start, end), and where that begins. */
static struct slice clip(const struct stretch *stretch, uint64_t start, uint64_t end, uint64_t *at)
{
	*at = MAX(start, stretch->start);
	end = MIN(end, stretch_end(stretch));
	return *at < end ? slice_of(stretch->bytes.data + (*at - stretch->start), end - *at)
			 : slice_of(NULL, 0);
}

static void append_range(struct contents *to, uint64_t offset, const struct contents *from,
			 uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < from->count; i++) {
		uint64_t at;
		struct slice bytes = clip(&from->stretches[i], start, end, &at);

		contents_append(to, offset + (at - start), bytes);
	}
}

void contents_splice(struct contents *to, uint64_t offset, const struct contents *from,
		     uint64_t from_offset, uint64_t size)
{
	struct contents result = { 0 };

	append_range(&result, 0, to, 0, offset);
	append_range(&result, offset, from, from_offset, from_offset + size);
	append_range(&result, offset + size, to, offset + size, UINT64_MAX);
	contents_release(to);
	*to = result;
}

void contents_write(struct contents *contents, uint64_t offset, struct slice bytes)
{
	CLEANUP(contents_release) struct contents written = { 0 };

	contents_append(&written, 0, bytes);
	contents_splice(contents, offset, &written, 0, bytes.size);
}

void contents_punch(struct contents *contents, uint64_t offset, uint64_t size)
{
	contents_splice(contents, offset, &(struct contents){ 0 }, 0, size);
}

void contents_read(const struct contents *contents, uint64_t offset, size_t size, uint8_t *buffer)
{
	memset(buffer, 0, size);
	for (size_t i = 0; i < contents->count; i++) {
		uint64_t at;
		struct slice bytes = clip(&contents->stretches[i], offset, offset + size, &at);

		if (bytes.size > 0)
			slice_copy_to(bytes, buffer + (at - offset));
	}
}

const struct stretch *contents_find(const struct contents *contents, uint64_t offset)
{
	for (size_t i = 0; i < contents->count; i++)
		if (stretch_end(&contents->stretches[i]) > offset)
			return &contents->stretches[i];
	return NULL;
}

uint64_t contents_total(const struct contents *contents)
{
	uint64_t total = 0;

	for (size_t i = 0; i < contents->count; i++)
		total += contents->stretches[i].bytes.size;
	return total;
}

uint64_t contents_digest(const struct contents *contents)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < contents->count; i++)
		digest = checksum_of(buffer_slice(&contents->stretches[i].bytes), digest,
				     contents->stretches[i].start);
	return digest;
}
