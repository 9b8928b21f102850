/* The records of format/totals.h, as a view has them. -EIO if one is missing or malformed. */
#pragma once

#include "core/view.h"
#include "format/totals.h"

MUST_CHECK int fs_view_get_superblock(const struct fs_view *view, struct superblock *ret);
MUST_CHECK int fs_view_get_lease(const struct fs_view *view, uint64_t *ret);
MUST_CHECK int fs_view_get_counters(const struct fs_view *view, struct counters *ret);
