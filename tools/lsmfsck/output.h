/* What lsmfsck prints, as text or as one JSON object that is written as it grows. */
#pragma once

#include "common/progress.h"
#include "fs_check.h"

struct output {
	bool json, verbose;
	bool is_bucket;
	bool failed; /* memory ran out, so something was left out */
	uint64_t findings;
	const char *phase;
	struct progress progress;
};

void output_begin(struct output *output);

/* The callbacks of fs_check(), with the output as their context. */
void output_finding(void *context, const struct fs_finding *finding);
void output_progress(void *context, const char *phase, uint64_t done, uint64_t total);

/* One of these two comes last. */
void output_verdict(struct output *output, const char *store, enum fs_repair repair,
		    const struct fs_check_result *result, int status);
void output_failure(struct output *output, const struct lsm_error *error, int status);
