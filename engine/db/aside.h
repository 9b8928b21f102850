/*
 * Keeps damaged files as NAME.damaged.
 *
 * A file can be renamed only after the manifest has let go of it, and a crash in
 * between would leave it to be removed as a leftover. So a repair first condemns
 * it, with an empty NAME.damaged, and whoever then finds it unused renames it.
 * None of these syncs the directory.
 */
#pragma once

#include "db/listing.h"

/* Follows the name of an unused file that has a NAME.damaged beside it, and takes that name. */
#define ASIDE_UNUSED_FORMAT                                                                        \
	"is not used, since a repair has replaced it or given up what it held; "                   \
	"it is kept, and in the end renamed to %s" DAMAGED_SUFFIX

/* Condemns a file that is missing, so that it is kept should it be put back. */
MUST_CHECK int aside_remember(struct lsm_storage *storage, const struct listed_file *file);

/* Does nothing to a file that is condemned already. */
MUST_CHECK int aside_condemn(struct lsm_storage *storage, const struct listed_file *file);

/* 1 or 0, as of `listing`. */
MUST_CHECK int aside_is_condemned(struct lsm_storage *storage, const struct listing *listing,
				  const struct listed_file *file);

/* For a file that nothing uses: renames it if it is condemned, and removes it if not. */
MUST_CHECK int aside_or_remove(struct lsm_storage *storage, const struct listing *listing,
			       const struct listed_file *file);

/* Renames a file that nothing uses, whether or not it is condemned. */
MUST_CHECK int aside_move(struct lsm_storage *storage, const struct listed_file *file);

/* Removes the empty NAME.damaged of each segment that is not there, as of `listing`. */
MUST_CHECK int aside_forget_missing(struct lsm_storage *storage, const struct listing *listing);

/* For a copy of the manifest, which must keep its name. Unreadable pages become zeros. */
MUST_CHECK int aside_copy(struct lsm_storage *storage, const struct listed_file *file);
