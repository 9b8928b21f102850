/* The jobs that turn memtables into tables, and tables into fewer, cleaner ones. */
#pragma once

#include "db/db.h"

/* What a job did, for the statistics and the event. */
struct job_result {
	const char *cause;
	uint64_t bytes_in, bytes_out;
	uint64_t tables_moved;
	uint64_t log_bytes_dropped; /* an estimate of how much of the log it let go of */
};

/* Flushes the oldest generation, which must be sealed. One at a time. */
MUST_CHECK int flush_run(struct lsm *db, struct job_result *result);

struct compaction {
	struct list link; /* among those that are running */
	const char *cause;
	struct version *version;
	unsigned tree;

	struct run *inputs; /* newest first; none is empty */
	size_t input_count;
	size_t first_run; /* the index, in the tree, of the first input's run */
	struct key_range range;

	struct placement placement;
	bool moves; /* the one input goes there as it is */
	bool drops; /* the one input is wholly deleted, and nothing takes its place */
	/* With little room, only the keys before the boundary go down; the rest stay where they
	 * are. */
	bool has_boundary;
	struct slice boundary;
};

/*
 * Plans the most needed compaction that no running one is in the way of, and
 * that writes at most about `room` bytes: 1, or 0 if there is none. Under the store's mutex.
 */
MUST_CHECK int compaction_pick(struct lsm *db, uint64_t room, struct compaction *ret);
void compaction_release(struct compaction *compaction);

MUST_CHECK int compaction_run(struct lsm *db, const struct compaction *compaction,
			      struct job_result *result);

/*
 * Estimates, by looking up each table's samples, which tables hide how much dead
 * data, and marks those whose compaction is worth it at this urgency.
 */
MUST_CHECK int survey_run(struct lsm *db, enum urgency urgency);
