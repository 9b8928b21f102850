/* The key for a mount. */
#pragma once

#include "fs_key.h"
#include "option_table.h"

/*
 * Unlocks the store, or makes a key if `encrypt` is to create it. `ret` stays NULL for a plain
 * store. It may ask on the terminal, so it comes before the daemon's fork. Logs a failure.
 */
MUST_CHECK int mount_key_obtain(const struct options *options, const char *store,
				struct lsm_master_key **ret);

/* For a store that has just been created with a key. */
void mount_key_advise(const char *point);

/* For a daemon that has inherited the key, but not the slots: warns if the store has lost them. */
void mount_key_check_slots(const char *store, const char *point);
