/* How object storage takes part in the engine's work without being named by it. */
#pragma once

#include "env/store_file.h"
#include "lsm.h"

#include <stdatomic.h>

/* Set by remote/ for every store but a checkpoint in the making, where they are all NULL. */
struct remote_hooks {
	void *context;
	/* While the store opens, in this order. The first may refuse a store with evicted files. */
	int (*admit)(void *context, struct lsm_error *error);
	void (*note_size)(void *context, const struct file_identity *file, uint64_t size);
	int (*start_writing)(void *context);

	bool (*is_evicted)(void *context, const struct file_identity *file);
	/* Whether evicted bytes can be read, as far as is known. */
	bool (*is_reachable)(void *context);
	/* Before keys are given up: a remote may still have them, so no push may replace it. */
	int (*note_loss)(void *context);

	/* After all of the store's files are closed. */
	void (*release)(void *context);
};

/* Set by backup/ for a writable store; else NULL. Call them with no lock. */
struct backup_hooks {
	void *context;
	atomic_bool holds_back; /* if not, a writer may spare itself the next call */
	/* Waits while the directory is too large and eviction can help. Returns whether it did. */
	bool (*hold_back)(void *context);
	/* For a writer that found no room for `size` bytes: whether evicting made some. */
	bool (*make_room)(void *context, uint64_t size);
	/* About once a second. */
	void (*tick)(void *context);
	/* For lsm_step(): 1 if there was something to do. */
	int (*step)(void *context);
	/* After the store's threads have ended, and before anything else is taken down. */
	void (*release)(void *context);
};
