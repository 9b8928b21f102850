/* The bytes of a sparse file, in the reference file system. */
#pragma once

#include "base/buffer.h"

struct stretch {
	uint64_t start;
	struct buffer bytes;
};

/* Zero-initialise it. The stretches are in order, and there is a hole between any two. */
struct contents {
	struct stretch *stretches;
	size_t count, capacity;
};

void contents_release(struct contents *contents);

/* `start` must be at or past the end of what is there. */
void contents_append(struct contents *contents, uint64_t start, struct slice bytes);

/* Replaces `size` bytes by the data and holes of `from`, which may be `to` itself. */
void contents_splice(struct contents *to, uint64_t offset, const struct contents *from,
		     uint64_t from_offset, uint64_t size);
void contents_write(struct contents *contents, uint64_t offset, struct slice bytes);
void contents_punch(struct contents *contents, uint64_t offset, uint64_t size);

void contents_read(const struct contents *contents, uint64_t offset, size_t size, uint8_t *buffer);

/* The first stretch that ends after `offset`, or NULL. */
const struct stretch *contents_find(const struct contents *contents, uint64_t offset);

/* How many bytes are not holes. */
uint64_t contents_total(const struct contents *contents);
uint64_t contents_digest(const struct contents *contents);

static inline uint64_t stretch_end(const struct stretch *stretch)
{
	return stretch->start + stretch->bytes.size;
}
