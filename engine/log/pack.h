/*
 * A pack holds the live ranges of rewritten segments, byte for byte and in
 * address order, under a map from address to position. No key changes when bytes
 * move into one, and no checksum: damage that is copied stays detectable.
 *
 * pack := header payload map root
 * root := payload:varint map:block_ref count:varint (segment:varint salt:le64)+
 */
#pragma once

#include "env/env.h"
#include "log/value_store.h"

/* The root block, which the manifest repeats. */
void pack_root_encode(const struct value_file_info *info, struct buffer *out);

/* Fills the fields of `ret` that are for packs. Its members are to free(). */
MUST_CHECK int pack_root_decode(struct slice in, struct value_file_info *ret);

struct pack_job {
	struct env *env;
	struct value_store *values;
	struct rate_limiter *limiter;
	uint64_t number;
	const struct address_range *ranges; /* normalized; at least one */
	size_t range_count;
	bool speculative; /* see SPACE_SPECULATIVE */
	/* After a failure: the first range of a batch that could not be read, or NULL. */
	const struct address_range *unreadable;
};

/* Writes and syncs the pack. Retire its file if it is not committed after all. */
MUST_CHECK int pack_write(struct pack_job *job, struct value_file **ret);
