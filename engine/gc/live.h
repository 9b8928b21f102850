/*
 * Reads out, in address order, the ranges of the log that anything refers to.
 *
 * The roots are the tables and memtables of every read state that is held at one
 * instant. A new reference can only be copied from a value that some read state
 * reaches, so what is dead at that instant is dead for good.
 */
#pragma once

#include "compaction/compactor.h"

struct live_ranges;

/* `compactor` is as for gc_mark_live(). `with_losses` adds what lost entries referred to. */
MUST_CHECK int live_ranges_new(struct version_set *versions, struct compactor *compactor,
			       bool with_losses, struct live_ranges **ret);
void live_ranges_free(struct live_ranges *live);
DEFINE_CLEANUP(struct live_ranges, live_ranges_free)

/*
 * Whether all of the segment is alive: a memtable that is still held lies over it, or a table that
 * cannot be read may refer to it. Ask after its last range, since only reading finds such a table.
 */
bool live_ranges_pin(const struct live_ranges *live, uint64_t segment);

/* The read states that were held at that instant. */
struct held_states live_ranges_held(const struct live_ranges *live);

/* The next range in `segment`: 1, or 0 after its last. Segments must be asked for in order. */
MUST_CHECK int live_ranges_next(struct live_ranges *live, uint32_t segment,
				struct address_range *ret);
