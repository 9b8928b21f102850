/*
 * Makes the tables that show a store as it was at some moment, with nothing left
 * for a log to replay. A rollback commits them in place, a checkpoint in a new store.
 */
#pragma once

#include "checkpoint/progress.h"
#include "compaction/merge.h"
#include "db/db.h"

/* Zero-initialise it. */
struct rewind {
	struct pin pin; /* the source at one instant */

	uint64_t seq;      /* of the moment */
	size_t named_kept; /* the first of the pin's snapshots, which see nothing later */

	/* For the caller to set before rewind_write(). */
	struct env *target; /* whose files the new tables are */
	uint64_t replay_segment;
	const struct lsm_key *keep;
	size_t keep_count;

	struct merge_job written; /* holds the new tables, and all losses of the moment */
	uint64_t last_seq;        /* where the target's sequence numbers go on from */
};

void rewind_release(struct rewind *rewind);

/* Pins the source. `name` is NULL for now. */
MUST_CHECK int rewind_start(struct rewind *rewind, struct lsm *source, const char *name,
			    struct lsm_error *error);

/* Whether a table of the pin serves as it is. The new tables replace all others. */
static inline bool rewind_keeps(const struct rewind *rewind, const struct table_handle *table)
{
	return table->summary.seq_max <= rewind->seq;
}

/* The bytes of tables that rewind_write() will report. */
uint64_t rewind_bytes(const struct rewind *rewind);

/* The tables are synced, but not their names. */
MUST_CHECK int rewind_write(struct rewind *rewind, struct progress *progress);
