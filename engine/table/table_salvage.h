/* What can still be read of a table, found without its root and its indexes. */
#pragma once

#include "table/table.h"

/* Zero it, and set `context` and the callbacks, which may be NULL. */
struct table_salvage {
	/* Gets the versions of each key, in order. */
	int (*on_key)(void *context, const struct entry *versions, size_t count);
	/* Gets each stretch of keys that may have lain in unreadable bytes. */
	int (*on_gap)(void *context, struct key_range range);
	void *context;

	/* The results. */
	uint64_t entries;
	bool has_fragments; /* their block was read */
	struct fragments fragments;
};

void table_salvage_release(struct table_salvage *salvage);

/* A block whose contents make no sense counts as unreadable. */
MUST_CHECK int table_salvage_read(struct table_salvage *salvage, struct store_file *file,
				  struct key_range bounds);

/* The same for the data blocks in the bytes [start, end) of a table, with keys in `bounds`. */
MUST_CHECK int table_salvage_read_part(struct table_salvage *salvage, struct store_file *file,
				       struct key_range bounds, uint64_t start, uint64_t end);

/* As root_block_read(), also where the footer that points at the root is damaged. */
MUST_CHECK int table_salvage_read_root(struct store_file *file, struct buffer *ret);
