/* Works out from a store's files what its manifest held. Nothing is written. */
#pragma once

#include "db/recover.h"

/*
 * Fills the catalog, all but the tables' placements, and names the store. Trees
 * are named by what is left of the manifest, or else by `given`.
 *
 * A catalog that was read and judged is replaced, unless it fits the files and the
 * log cannot stand in for a table that is lacking.
 */
MUST_CHECK int rebuild_catalog(struct recovery *recovery, const struct lsm_options *given);

/*
 * Places the tables so that, for every key, a newer run has newer versions, and
 * sets their flag for lost ranges. It reads every table that overlaps another.
 */
MUST_CHECK int rebuild_placements(struct recovery *recovery, struct placed_table *tables,
				  size_t count);
