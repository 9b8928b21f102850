/* Walks a table's blocks as they lie in the file, with no help from its root or its indexes. */
#pragma once

#include "table/block_io.h"

/* An intact block, or a stretch that holds none. */
struct table_extent {
	uint64_t offset, size;
	bool intact;
	/* Of an intact block only. */
	struct block_header header;
	struct slice contents; /* valid during the callback */
};

/*
 * Covers every byte between the header and the footer, in order. After damage it
 * goes on at the next intact block, so a repair finds the data that a damaged index
 * hides. It fails only for lack of memory, or with a negative result from `fn`.
 */
MUST_CHECK int table_for_each_extent(struct store_file *file,
				     int (*fn)(void *context, const struct table_extent *extent),
				     void *context);
