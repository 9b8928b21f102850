/* A job in words, as in "data L5 to L6, 7 tables into 6: the level is over its target". */
#pragma once

#include "compaction/job.h"
#include "env/env.h"

/* It has room for the longest names of all trees, so a text is never cut short. */
struct job_text {
	char text[LSM_TREES_MAX * (LSM_NAME_MAX + 1) + 256];
	size_t size;
};

/* `result` is NULL while the job runs. */
void job_describe(const struct env *env, const struct job_subject *subject,
		  const struct job_result *result, struct job_text *ret);
