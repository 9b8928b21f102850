/* Checks every byte of a table, and all that it says about itself against what it holds. */
#pragma once

#include "table/table.h"

struct table_problem {
	uint64_t offset;    /* of `part` in the file */
	const char *part;   /* "header", "data block" */
	const char *phrase; /* "is damaged" */
	int error;          /* -EUCLEAN for bad bytes, else from the storage */
	/* For a data block or an index partition: it held only keys in [start, end). */
	bool has_range;
	struct slice start, end; /* valid during the callback */
};

typedef int (*table_problem_fn)(void *context, const struct table_problem *problem);

/*
 * Tells `fn` of each problem, and goes on past it. Uses no cache. Returns 1 if
 * there was a problem, 0 if not, -ENOMEM, or a negative result from `fn`.
 */
MUST_CHECK int table_verify(struct store_file *file, table_problem_fn fn, void *context);
