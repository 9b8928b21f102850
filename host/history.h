/* Lookups in the mount history that fs_store.h describes. One that cannot be read is empty. */
#pragma once

#include "base/macros.h"

/* Returns 1 with the store that was last on `point`, or else that fstab puts there; or 0. */
MUST_CHECK int history_last_store(const char *point, char **ret);
