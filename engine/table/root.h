/*
 * The contents of a table's root block.
 *
 * root    := summary origin prefix_size:varint filter_probes:varint
 *            fragments:ref addresses:ref samples:ref top_index:bytes
 * summary := start:bytes end:bytes seq_min:varint seq_max:varint entries:varint deletes:varint
 *            fragments:varint ref_bytes:varint raw_bytes:varint
 * origin  := tree:varint replay_segment:varint inputs:numbers retired:numbers
 * numbers := count:varint number:varint[count]
 *
 * A table without entries has an empty top index. A later release may add fields after it.
 */
#pragma once

#include "table/table.h"

struct table_root {
	struct table_summary summary;
	struct table_origin origin;
	size_t prefix_size;
	unsigned filter_probes;
	struct block_ref fragments, addresses, samples;
	struct index_block top; /* with no children if there are no entries */
	/* Of a decoded root: what the rest points into. */
	struct buffer bytes;
	uint64_t *inputs, *retired;
};

/* Takes the top index from `top`, not from `root`. */
void table_root_encode(const struct table_root *root, struct slice top, struct buffer *out);

/* Fills in a root that is zero but for its `bytes`. Release it after a failure too. */
MUST_CHECK int table_root_decode(struct table_root *root);
void table_root_release(struct table_root *root);
