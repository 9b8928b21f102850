/* Runs numbered pieces of work on several threads, with a bound on the bytes under way. */
#pragma once

#include "checkpoint/progress.h"

struct parallel_for {
	unsigned threads; /* 1 runs it all on the caller's */
	size_t count;
	int (*work)(void *context, size_t index, struct lsm_error *error);
	uint64_t (*bytes)(void *context, size_t index); /* or NULL for none */
	void *context;
	struct progress *progress; /* gets the bytes of each piece; or NULL */
};

/*
 * Returns once all pieces that were begun have ended. After the first failure, which it returns,
 * no more are begun. Progress is reported on the caller's thread.
 */
MUST_CHECK int parallel_for_run(const struct parallel_for *loop, struct lsm_error *error);
