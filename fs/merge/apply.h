/*
 * The one way in which a restore and a merge change a live tree.
 *
 * 1. Plan: walk views of one instant, with no lock that a request needs (plan.h).
 * 2. Stage: copy what is to come into an orphan directory, in as many batches as it takes
 *    (stage.h).
 * 3. Commit: one batch exchanges the entries and sets the attributes (commit.h). If other writers
 *    have got in the way (watch.h), all starts again instead.
 * 4. Have the kernel forget what it has cached (stale.h), and free what was displaced.
 *
 * Up to the commit no path shows a change, and after it a crash leaves only an orphan to free.
 */
#pragma once

#include "core/txn.h"
#include "merge/plan.h"

/* What differs between a restore and a merge. Each function but the first may be NULL. */
struct operation {
	const struct fs_listener *listener;
	const struct fs_kernel *kernel;
	bool dry_run;
	uint64_t also_locks; /* in the commit, or 0 */
	void *context;

	/* Fills in a plan that has its `present`. Returns 1 if there is work without a step. */
	int (*plan)(void *context, struct plan *plan);
	int (*stage)(void *context, const struct plan *plan);
	int (*commit)(void *context, struct txn *txn);
	/* Ends an attempt that has come as far as `stage`. */
	int (*finish)(void *context, bool applied);
};

MUST_CHECK int operation_run(struct fs *fs, const struct operation *operation,
			     struct fs_outcome *outcome);
