/* The end of a loss. It lapses once it affects no reader: it was accepted, or its keys deleted. */
#pragma once

#include "compaction/job.h"
#include "version/version_set.h"

/* Drops the losses that have lapsed. */
MUST_CHECK int losses_expire(struct version_set *versions, struct job_result *result);

/* Commits `change`, which drops losses. With the last one, their feature leaves the manifest. */
MUST_CHECK int losses_commit(struct version_set *versions, const char *cause,
			     const struct version_change *change);
