/*
 * Rewrites one damaged table where it stands, and describes what could not be read as a loss.
 *
 * Nothing that could be read before is lost by it. Every sound entry and range tombstone is copied.
 * The loss keeps the index's bounds and the filter, which is all that reads went by, and it
 * leaves out what newer runs prove to have been overwritten.
 */
#pragma once

#include "compaction/merge.h"

struct salvage_options {
	/* If set, it may point `versions` at others, valid until its next call, to be written. */
	int (*mend)(void *context, const struct entry **versions, size_t count);
	void *context;

	/* If set, only the entries that this loss stands for are copied. */
	const struct loss *only;
};

/*
 * For a job with one input table; `options` may be NULL. Adds a loss to the job if there is one.
 * A table that the storage cannot read counts as damaged only while it can read other files.
 */
MUST_CHECK int salvage_run(struct merge_job *job, const struct salvage_options *options);
