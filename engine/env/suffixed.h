/* Files that bear another's name and a suffix, as 000012.sst.damaged does. */
#pragma once

#include "env/file_name.h"
#include "env/storage.h"

#include <limits.h>

struct suffixed_name {
	char text[NAME_MAX + 1];
};

struct suffixed_name suffixed_name_of(const char *name, const char *suffix);

/* As file_name_parse(), for what comes before `suffix`, which has one dot. */
bool suffixed_name_parse(const char *name, const char *suffix, enum file_kind *kind,
			 uint64_t *number);

/*
 * Makes way for a file that is to be kept under the suffix. An earlier one may be the only copy of
 * something, so it is durably renamed, with a number before its suffix: NAME.1.damaged and so on.
 * Returns 0, or 1 if it is empty and was therefore left in place.
 */
MUST_CHECK int suffixed_vacate(struct lsm_storage *storage, const char *name, const char *suffix);

/* Does that, and then renames the file `from` to `name` with the suffix. That is not synced. */
MUST_CHECK int suffixed_keep(struct lsm_storage *storage, const char *from, const char *name,
			     const char *suffix);
