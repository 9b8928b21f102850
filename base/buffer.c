#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#define FIRST_ALLOCATION_BYTES 64

int array_grow(void *array, size_t *capacity, size_t needed, size_t element_size)
{
	size_t count = MAX(needed, FIRST_ALLOCATION_BYTES / element_size ?: 1);
	void *elements;

	if (count > SIZE_MAX / 4 / element_size)
		return -ENOMEM;
	count = MAX(count, *capacity * 2);

	memcpy(&elements, array, sizeof(elements));
	elements = realloc(elements, count * element_size);
	if (!elements)
		return -ENOMEM;

	memcpy(array, &elements, sizeof(elements));
	*capacity = count;
	return 0;
}

void buffer_release(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

bool buffer_reserve(struct buffer *buffer, size_t extra)
{
	/* One spare byte keeps `data` non-NULL and leaves room for a NUL. */
	if (buffer->failed || extra > SIZE_MAX / 4 ||
	    ARRAY_RESERVE(buffer->data, buffer->capacity, buffer->size + extra + 1) < 0)
		buffer->failed = true;

	return !buffer->failed;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;
	uint8_t *at;
	int length;

	va_start(arguments, format);
	length = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	if (length < 0) {
		buffer->failed = true;
		return;
	}

	at = buffer_extend(buffer, (size_t)length);
	if (!at)
		return;

	va_start(arguments, format);
	vsnprintf((char *)at, (size_t)length + 1, format, arguments);
	va_end(arguments);
}

char *buffer_terminate(struct buffer *buffer)
{
	if (!buffer_reserve(buffer, 0))
		return NULL;

	buffer->data[buffer->size] = '\0';
	return (char *)buffer->data;
}
