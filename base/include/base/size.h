/* Byte counts as people type and read them. */
#pragma once

#include "base/macros.h"

/*
 * Reads "4096", "512M", "1g", "1.5GiB" or "2 GB". Every unit is a power of
 * 1024. Returns 0, -EINVAL, or -ERANGE past 2^63 - 1.
 */
MUST_CHECK int size_parse(const char *text, uint64_t *ret);

struct size_text {
	char text[16];
};

/* "512 B", "1.5 GiB". Use it as printf("%s", size_format(n).text). */
struct size_text size_format(uint64_t bytes);
