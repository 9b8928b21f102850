/*
 * One section of AWS's credentials or config file. These are not plain INI: a
 * key may hold indented keys of its own, and a token's line takes kilobytes.
 */
#pragma once

#include "base/macros.h"
#include "lsm.h"

/* Zero-initialise it. */
struct profile {
	bool found;
	struct profile_entry {
		char *key; /* "parent.key" if it is nested */
		char *value;
	} * entries;
	size_t count, capacity;
};

/*
 * Reads the section [KIND NAME], or [NAME] if `kind` is NULL. Of sections and keys
 * that are repeated, the last stands. A file that is absent has no sections.
 */
MUST_CHECK int profile_read(struct profile *profile, const char *path, const char *kind,
			    const char *name, struct lsm_error *error);
void profile_release(struct profile *profile);

/* NULL if it is absent or empty. */
const char *profile_get(const struct profile *profile, const char *key);
