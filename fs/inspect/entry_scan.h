/* Lists what can still be read of a directory. */
#pragma once

#include "core/view.h"
#include "format/dir_bucket.h"
#include "fs_inspect.h"

/* Set the first two fields and zero the rest. */
struct entry_scan {
	const struct fs_view *view;
	uint64_t directory;
	uint32_t cookie; /* of the last entry that was given */
	bool damaged;    /* entries may have been passed over */

	struct lsm_iter *iter;
	struct dir_bucket bucket;
	uint32_t hash;
};

/* 1, 0 or -ENOMEM. The name is valid until the next call. */
MUST_CHECK int entry_scan_next(struct entry_scan *scan, struct dir_entry *ret);

/* Frees what the scan holds. It may still go on from where it was. */
void entry_scan_pause(struct entry_scan *scan);
