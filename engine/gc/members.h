/* The segments that value files hold, in the order in which live.h reads them out. */
#pragma once

#include "version/version_set.h"

struct member {
	uint32_t segment;
	size_t file; /* its index */
};

/* By rising segment. Start with NULL and 0, and free() the array even after a failure. */
MUST_CHECK int members_list(struct value_file *const *files, size_t file_count, struct member **ret,
			    size_t *count);
