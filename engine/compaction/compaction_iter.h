/* Decides which versions of one key a merge keeps. */
#pragma once

#include "range/fragments.h"
#include "read/merger.h"
#include "version/snapshot.h"

/* Set the first four fields and zero the rest. */
struct compaction_iter {
	const struct snapshot_list *snapshots;
	const struct lsm_merge_operator *merge; /* without one, operands are kept apart */
	uint64_t drop_from;                     /* as in a merge job */
	bool unordered;                         /* as in a merge job */

	struct entry *kept; /* newest first; valid until the next key or the merger's next move */
	size_t count, capacity;

	struct buffer *merged; /* for each place in `kept` that has held a merged value */
	size_t merged_count, merged_capacity;
	uint8_t *scratch;

	uint64_t lost_seq;    /* of the present key */
	struct entry *sorted; /* with `unordered`: all of its versions */
	size_t sorted_capacity;
};

void compaction_iter_release(struct compaction_iter *iter);

/*
 * Keeps the newest version that each snapshot, and the present, can see of the
 * merger's key. `fragment` is the one that the key lies in, or NULL. Versions up to
 * `lost_seq` may have lost ones between them, so no operand is folded onto those.
 */
MUST_CHECK int compaction_iter_key(struct compaction_iter *iter, const struct merger *merger,
				   const struct fragment *fragment, uint64_t lost_seq);
