/* Requests as the kernel sends them. */
#pragma once

#include <linux/fuse.h>
#include <string.h>

/* Older kernel headers lack these. */
enum {
	OPCODE_TMPFILE = 51,
	OPCODE_STATX = 52,
	OPCODE_COPY_FILE_RANGE_64 = 53,
};

static inline struct fuse_in_header header_of(const uint8_t *request)
{
	struct fuse_in_header header;

	memcpy(&header, request, sizeof(header));
	return header;
}
