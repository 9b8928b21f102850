/* Whether a file is fit to be sent to a remote, or to be given parity. */
#pragma once

#include "check/check.h"

/*
 * Judges a file, whose contents are `bytes`, by itself: 1 if all of it verifies. 0 if only
 * check_by_tables() can tell: for a pack, and for a segment whose damage may be in dead bytes or be
 * the torn tail of a crash. A damaged table fails, and `fault`, if not NULL, gets the offset.
 */
MUST_CHECK int file_is_sound(struct store_file *file, struct slice bytes, uint64_t *fault);

/* Reports what is wrong with these files, as far as the tables of `version` refer to them. */
MUST_CHECK int check_by_tables(struct check *check, const struct version *version,
			       struct value_file *const *files, size_t count);
