/*
 * Copies a store into one with another key, in time and space that follow what the source stores.
 *
 * Every byte is sealed anew, so every reference changes, and there are too many for a map in
 * memory. The map is therefore a store of its own, the stage, which is made in the destination's
 * directory and under its key. The steps:
 *
 *   1. A pass over all versions of all keys puts the spans that they refer to in the stage's
 *      SPANS tree, which sorts them by address.
 *   2. A pass over those copies each unit once, still compressed if it was, as values of the
 *      PIECES tree (pieces.h). They take the ordinary write path into the stage's log.
 *   3. A second pass over all versions writes the new tables, with references into that log. A
 *      version gets the sequence number of the first snapshot that sees it.
 *   4. The stage's tables and manifest are removed. The new manifest lists the new tables, and the
 *      stage's segments for their frames alone, as a fork lists those of its origin.
 *   5. The result is opened and compared with the source. Only then is it marked as finished.
 */
#pragma once

#include "checkpoint/destination.h"
#include "compaction/merge.h"
#include "db/db.h"
#include "log/gather.h"
#include "lsm_history.h"

/* The stage's trees. */
enum {
	STAGE_SPANS,
	STAGE_PIECES,
};

struct conversion {
	struct lsm *source;
	struct pin pin; /* of the source, which never changes */
	struct destination destination;
	struct lsm *stage;
	struct merge_job tables; /* holds the new ones */
	struct progress progress;
	bool checking; /* a failure is the copy's, not the source's */
};

DEFINE_CLEANUP(struct lsm_history, lsm_history_free)
DEFINE_CLEANUP(struct lsm_iter, lsm_iter_free)

/* The total is an estimate, which this never passes. */
MUST_CHECK static inline int conversion_advance(struct conversion *c, uint64_t bytes)
{
	return progress_add(&c->progress,
			    MIN(bytes, c->progress.total_bytes - c->progress.done_bytes));
}

/* For reading pieces. Long reads come from the disk, and not from the host's cache. */
static inline struct gather conversion_gather(const struct lsm *db)
{
	return (struct gather){
		.storage = db_env(db)->storage,
		.drop_behind = true,
		.leaves_compressed = true,
	};
}

/* Empty for a value that is not in the log. */
static inline struct slice value_ref(const struct lsm_value *value)
{
	return slice_of(value->internal.ref, value->internal.ref_size);
}

/* What a table holds for the value. */
static inline struct slice value_as_stored(const struct lsm_value *value)
{
	return value_ref(value).size > 0 ? value_ref(value) : slice_of(value->data, value->size);
}

/* As lsm_history_next(), and counts the progress. */
MUST_CHECK static inline int conversion_next(struct conversion *c, struct lsm_history *history,
					     struct lsm_lifetime *ret)
{
	int r = lsm_history_next(history, ret);

	if (r <= 0)
		return r;
	return conversion_advance(c, ret->key_size + value_as_stored(ret->value).size) ?: 1;
}

/* Steps 1 and 2. The pieces are then durable, and were read back. */
MUST_CHECK int copy_values(struct conversion *c);

/* Step 3. The tables are synced, but not their names. */
MUST_CHECK int copy_keys(struct conversion *c, uint64_t replay_segment);

/* Step 5: -EUCLEAN if `copy` is not what it should be. */
MUST_CHECK int compare_copy(struct conversion *c, struct lsm *copy);
