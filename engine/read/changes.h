/* Finds what was written to one tree between two sequence numbers, reading little else. */
#pragma once

#include "read/merger.h"
#include "read/run_cursor.h"
#include "version/read_state.h"

/* Set the first five fields and zero the rest. The read state and the bounds must outlive it. */
struct changes {
	const struct read_state *read_state;
	unsigned tree;
	uint64_t after_seq, last_seq;
	const struct key_range *bounds; /* or NULL */

	/* Ranges that were deleted then, or lost and perhaps written then: sorted and apart. */
	struct key_range *ranges;
	size_t range_count, range_capacity;

	struct merger merger; /* at a key that was written, once a move has returned 1 */
	struct memtable_cursor memtables[MEMTABLE_SETS_MAX];
	struct run_cursor *runs;
	struct placed_table *tables;
};

void changes_release(struct changes *changes);

/* Fills `ranges`. It must stay in place from here on. */
MUST_CHECK int changes_start(struct changes *changes);

/* To the first key at or after `key` that was put, merged or deleted on its own. */
MUST_CHECK int changes_seek(struct changes *changes, struct slice key);
MUST_CHECK int changes_next(struct changes *changes);
