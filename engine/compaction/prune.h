/* Cuts the range tombstones of a merge into fragments, without those that hide nothing. */
#pragma once

#include "compaction/merge.h"

/* Where the tombstones nest deeply, this reads the job's inputs an extra time. */
MUST_CHECK int merge_job_fragment(const struct merge_job *job,
				  const struct range_tombstone *tombstones, size_t count,
				  struct fragments *ret);
