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

/* That the name of each listed file still leads to the file that is in use. */
MUST_CHECK int scrub_files(struct check *check);
/* The part of that which comes first, since any read may close a deleted file's descriptor. */
MUST_CHECK int scrub_deleted_files(struct check *check);
/* 1 if `handle` has the size and the id of `file`, else 0. */
MUST_CHECK int scrub_file_fits(struct file *handle, const struct store_file *file);

/* Undoes the losses whose tables can be had again, and reports each as healed. */
MUST_CHECK int scrub_losses(struct check *check);
