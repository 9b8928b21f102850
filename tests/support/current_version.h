#pragma once

#include "db/db.h"

/* Borrowed, so only for a store that has no threads, and until its next edit. */
static inline const struct version *current_version(struct lsm *db)
{
	CLEANUP(version_unrefp) struct version *version = version_set_current(db_versions(db));

	return version;
}
