/* What can still be read of a table, found without its root and its indexes. */
#pragma once

#include "db/version.h"

/* Zero it, and set `context` and the callbacks, which may be NULL. */
struct remains {
	/* Gets the versions of each key, in order. */
	int (*on_key)(void *context, const struct entry *versions, size_t count);
	/* Gets each stretch of keys that may have lain in unreadable bytes. */
	int (*on_gap)(void *context, struct key_range range);
	void *context;

	/* The results. */
	uint64_t entries;
	uint64_t digest;    /* of where the data blocks lay that were read */
	bool has_fragments; /* their block was read */
	struct fragments fragments;
};

void remains_release(struct remains *remains);

/* A block whose contents make no sense counts as unreadable. */
MUST_CHECK int remains_read(struct remains *remains, const struct table_handle *handle);

/* The same for the data blocks in the bytes [start, end) of a table, with keys in `bounds`. */
MUST_CHECK int remains_read_part(struct remains *remains, struct store_file *file,
				 struct key_range bounds, uint64_t start, uint64_t end);

/* As root_block_read(), also where the footer that points at the root is damaged. */
MUST_CHECK int remains_read_root(struct store_file *file, struct buffer *ret);
