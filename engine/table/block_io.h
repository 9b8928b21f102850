/* Checksummed, perhaps compressed blocks, and the footer that leads to them, in tables and packs.
 */
#pragma once

#include "cache/cache.h"
#include "file/writer.h"

/* All of a stored block, its trailer included. */
struct block_ref {
	uint64_t offset;
	uint32_t size;
};

void block_ref_encode(struct block_ref ref, struct buffer *out);
struct block_ref block_ref_decode(struct decoder *d);

/* Ends a file with `root`, which says what else is in it, and a footer that points at that. */
MUST_CHECK int root_block_write(struct writer *writer, struct slice root);

/* Replaces the contents of `ret` with the verified root block. */
MUST_CHECK int root_block_read(struct store_file *file, struct buffer *ret);
