/* Merges a memtable or runs of one tree into new tables, keeping only what some reader can see. */
#pragma once

#include "version/version_set.h"

struct merge_job {
	struct env *env; /* of the store that gets the tables */
	unsigned tree;
	const struct snapshot_list *snapshots;
	struct rate_limiter *limiter;
	bool cancellable;   /* ends with -ECANCELED when the store closes */
	uint64_t drop_from; /* if not 0, writes from this sequence number on are left out */

	const struct memtable *memtable; /* or NULL */
	const struct run *inputs;        /* newest first */
	size_t input_count;
	bool unordered; /* a later input may have newer versions of a key, or the same ones */

	/* Runs that may hold older versions; inputs among their tables are disregarded. */
	const struct run *older;
	size_t older_count;
	const struct loss_list *known_losses; /* lost versions count as older too; may be NULL */
	/* For a salvage: the runs over its table. */
	const struct run *newer;
	size_t newer_count;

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
	struct loss_list losses;               /* from a salvage */
	const struct table_handle *unreadable; /* the input that made the job fail, if one did */
	bool committed;                        /* set it, or the outputs are removed on release */
};

/* Makes one table of `version` the job's input, to be rewritten in place. `input` is its memory. */
void merge_job_set_table(struct merge_job *job, const struct version *version,
			 const struct placed_table *table, struct run *input);

/* The outputs are synced, but not their names. For an unreadable input, see salvage.h. */
MUST_CHECK int merge_job_run(struct merge_job *job);
void merge_job_release(struct merge_job *job);

/* What the job keeps of one table's range tombstones. */
MUST_CHECK int merge_job_adopt_fragments(const struct merge_job *job,
					 const struct fragments *stored, struct fragments *ret);

/* Moves the outputs and losses of `job` to those of `all`. */
MUST_CHECK int merge_job_hand_over(struct merge_job *job, struct merge_job *all);

/* Removes the outputs so far. */
void merge_job_discard(struct merge_job *job);

bool merge_job_has_input(const struct merge_job *job, const struct table_handle *handle);

/* Whether a table that stays outside the job may hold older versions in `range`. */
bool merge_job_has_older(const struct merge_job *job, struct key_range range);

/* The newest that a lost version of `key` may be, or 0 if none is lost. */
static inline uint64_t merge_job_lost_seq(const struct merge_job *job, struct slice key)
{
	if (!job->known_losses || job->known_losses->count == 0)
		return 0;
	return loss_list_seq_of_key(job->known_losses, job->tree, key);
}
