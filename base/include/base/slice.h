/* A borrowed run of bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
	const uint8_t *data; /* may be NULL when size is 0 */
	size_t size;
};

/* Costs nothing. It tells the static analyzer what holds for every slice. */
static inline void slice_assume_valid(struct slice s)
{
	if (!s.data && s.size > 0)
		__builtin_unreachable();
}

static inline struct slice slice_of(const void *data, size_t size)
{
	return (struct slice){ .data = data, .size = size };
}

static inline struct slice slice_of_string(const char *string)
{
	return slice_of(string, strlen(string));
}

/* Orders by unsigned bytes; a prefix sorts before what it begins. */
static inline int slice_compare(struct slice a, struct slice b)
{
	size_t common = a.size < b.size ? a.size : b.size;
	size_t at = 0;

	slice_assume_valid(a);
	slice_assume_valid(b);

	/* Keys are short, so words compared in place beat a call to memcmp. */
	for (; at + 8 <= common; at += 8) {
		uint64_t x, y;

		memcpy(&x, a.data + at, 8);
		memcpy(&y, b.data + at, 8);
		if (x != y) {
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
			x = __builtin_bswap64(x);
			y = __builtin_bswap64(y);
#endif
			return x < y ? -1 : 1;
		}
	}
	for (; at < common; at++)
		if (a.data[at] != b.data[at])
			return a.data[at] < b.data[at] ? -1 : 1;

	return (a.size > b.size) - (a.size < b.size);
}

static inline bool slice_equal(struct slice a, struct slice b)
{
	return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_starts_with(struct slice s, struct slice prefix)
{
	return s.size >= prefix.size && slice_equal(slice_of(s.data, prefix.size), prefix);
}

/* memcpy that accepts an empty slice with no data. */
static inline void slice_copy_to(struct slice s, void *destination)
{
	slice_assume_valid(s);
	if (s.size > 0)
		memcpy(destination, s.data, s.size);
}
