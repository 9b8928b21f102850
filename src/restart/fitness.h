/*
 * Whether another daemon could go on with a store. A daemon that leaves takes with it the only
 * sound copy of whatever is damaged on disk, so this is settled while it can still stay.
 */
#pragma once

#include "fs.h"

/*
 * Whether `store` now leads to another directory or LOCK than the descriptors `locks`, as in
 * struct lsm_handover. One that is not above 0 is left out.
 */
bool fitness_is_displaced(const char *store, const int locks[2]);

/* Checks all that the next open reads, and mends it from memory. Logs what it finds. */
MUST_CHECK int fitness_mend(struct fs *fs, const char *store, struct lsm_error *error);
