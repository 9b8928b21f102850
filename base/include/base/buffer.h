/* Growable bytes and arrays. */
#pragma once

#include "base/macros.h"
#include "base/slice.h"

#include <errno.h>

/*
 * Zero-initialise it. A failed allocation sticks: later appends do nothing,
 * so a whole record is built and then checked once with buffer_status().
 */
struct buffer {
	uint8_t *data;
	size_t size;
	size_t capacity;
	bool failed;
};

/* Frees the bytes and leaves an empty buffer. */
void buffer_release(struct buffer *buffer);

/* Makes room for `extra` more bytes. Returns false, and sets `failed`, if it cannot. */
bool buffer_reserve(struct buffer *buffer, size_t extra);

/* Appends formatted text. A NUL follows it but is not counted in `size`. */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts such a NUL after the bytes and returns them, or NULL if the buffer has failed. */
char *buffer_terminate(struct buffer *buffer);

/* Appends `size` uninitialised bytes and returns them, or NULL. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
	if ((buffer->failed || buffer->capacity - buffer->size <= size) &&
	    !buffer_reserve(buffer, size))
		return NULL;

	buffer->size += size;
	return buffer->data + buffer->size - size;
}

static inline void buffer_append(struct buffer *buffer, struct slice bytes)
{
	uint8_t *at = buffer_extend(buffer, bytes.size);

	if (at)
		slice_copy_to(bytes, at);
}

/* Empties the buffer and forgets a failure; keeps the memory. */
static inline void buffer_clear(struct buffer *buffer)
{
	buffer->size = 0;
	buffer->failed = false;
}

MUST_CHECK static inline int buffer_status(const struct buffer *buffer)
{
	return buffer->failed ? -ENOMEM : 0;
}

/* Replaces the contents. `bytes` must lie outside the buffer. */
MUST_CHECK static inline int buffer_assign(struct buffer *buffer, struct slice bytes)
{
	buffer_clear(buffer);
	buffer_append(buffer, bytes);
	return buffer_status(buffer);
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
	return slice_of(buffer->data, buffer->size);
}

MUST_CHECK int array_grow(void *array, size_t *capacity, size_t needed, size_t element_size);

/* Makes the malloc'd `array` hold at least `needed` elements: 0 or -ENOMEM. */
#define ARRAY_RESERVE(array, capacity, needed)                                                     \
	((needed) <= (capacity) && (array)                                                         \
		 ? 0                                                                               \
		 : array_grow(&(array), &(capacity), (needed), sizeof(*(array))))
