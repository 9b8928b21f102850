/* Merges a memtable or runs of one tree into new tables, keeping only what some reader can see. */
#pragma once

#include "db/db.h"

struct merge_job {
	struct lsm *db;
	unsigned tree;
	const struct snapshot_list *snapshots;
	struct rate_limiter *limiter;
	bool cancellable;   /* ends with -ECANCELED when the store closes */
	uint64_t drop_from; /* if not 0, writes from this sequence number on are left out */

	const struct memtable *memtable; /* or NULL */
	const struct run *inputs;        /* newest first */
	size_t input_count;

	/* Runs that may hold older versions; inputs among their tables are disregarded. */
	const struct run *older;
	size_t older_count;

	struct placement placement;
	/* If set, keys from here on go to `rest_placement` instead. */
	const struct slice *boundary;
	struct placement rest_placement;
	/* If set, a table ends before it overlaps too much of this run, which it will meet next. */
	const struct run *next_run;
	uint64_t replay_segment; /* for the tables' origin */

	/* The results. Release the job even if it failed. */
	struct placed_table *outputs;
	size_t output_count, output_capacity;
	bool committed; /* set it, or the outputs are removed on release */
};

/*
 * An input block whose bytes are bad becomes a lost range, and its table is
 * marked to be set aside. The outputs are synced, but not their names.
 */
MUST_CHECK int merge_job_run(struct merge_job *job);
void merge_job_release(struct merge_job *job);

/* Moves the outputs of `job` to those of `all`. */
MUST_CHECK int merge_job_hand_over(struct merge_job *job, struct merge_job *all);

/* Removes the outputs so far. */
void merge_job_discard(struct merge_job *job);

bool merge_job_has_input(const struct merge_job *job, const struct table_handle *handle);

/* Whether a table that stays outside the job may hold older versions in `range`. */
bool merge_job_has_older(const struct merge_job *job, struct key_range range);
