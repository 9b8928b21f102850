/* The end of a loss. It lapses once it affects no reader: it was accepted, or its keys deleted. */
#pragma once

#include "db/db.h"

/* Drops the losses that have lapsed. */
MUST_CHECK int losses_prune(struct lsm *db);

/* Commits `change`, which drops losses, and takes their feature out of the manifest with the last.
 */
MUST_CHECK int losses_commit(struct lsm *db, const char *cause,
			     const struct version_change *change);
