/*
 * The parts of a scrub that look at what the next open will read. The store is in use, so what
 * is in memory is the truth, and damage that is found is mended from there if the store is
 * writable.
 */
#pragma once

#include "check/check.h"

MUST_CHECK int scrub_manifest(struct check *check);

/* The records that are not yet in tables, and the large values that the memtables refer to. */
MUST_CHECK int scrub_log(struct check *check, const struct read_state *read_state);
