/* A cursor over the tables of one run, which opens each when it gets there. */
#pragma once

#include "version/version.h"

struct run_cursor {
	struct cursor cursor;
	struct run run;
	/* on_damage is also told of a table that cannot be opened, with a block of size 0. */
	struct table_cursor_options options;
	struct slice prefix; /* if not empty, tables that hold no such key are passed over */
	uint64_t snapshot;   /* so are those that are all newer; SEQ_MAX unless it is set */

	size_t at;
	bool is_open;
	struct table_cursor table;
};

void run_cursor_init(struct run_cursor *cursor, const struct run *run,
		     const struct table_cursor_options *options, struct slice prefix);

/* As fragments_cover(). A table that cannot be opened goes to on_damage, and covers nothing. */
MUST_CHECK int run_cursor_cover(struct run_cursor *cursor, struct slice key, uint64_t snapshot,
				struct cover *ret);

/* Shrinks the stretch of `cover` to where it meets that of `other`. */
static inline void cover_narrow(struct cover *cover, const struct cover *other)
{
	if (slice_compare(other->start, cover->start) > 0)
		cover->start = other->start;
	if (other->has_end && (!cover->has_end || slice_compare(other->end, cover->end) < 0)) {
		cover->end = other->end;
		cover->has_end = true;
	}
}
