/* Tells the caller of a long job how far it has come. */
#pragma once

#include "base/macros.h"
#include "lsm.h"

struct progress {
	lsm_progress_fn report; /* or NULL */
	void *context;
	uint64_t done_bytes, total_bytes;
};

/* Fails if the caller wants the job to end. */
MUST_CHECK static inline int progress_add(struct progress *progress, uint64_t bytes)
{
	int r = 0;

	progress->done_bytes += bytes;
	if (progress->report)
		r = progress->report(progress->context, progress->done_bytes,
				     progress->total_bytes);
	return MIN(r, 0);
}
