#pragma once

#include "base/lock.h"
#include "db/db.h"

/* The components are in the order in which they are made. */
struct lsm {
	struct env *env;
	struct lsm_master_key *key; /* the hold that keeps the one in the options alive */
	bool owns_storage, locked;
	bool unfinished; /* a pull is still making it, and holds the lock */

	struct keyring *keyring; /* NULL without a key */
	mutex_t tune_mutex;      /* one change of the options at a time */
	uint64_t local_size GUARDED_BY(tune_mutex);

	struct value_store *values;
	struct version_set *versions;
	struct compactor *compactor;
	struct write_controller *controller;
	struct pipeline *pipeline;
	struct scheduler *scheduler;
	struct log *log; /* NULL if read-only */
};

/* Makes the components that need a restored version set. */
MUST_CHECK int db_wire(struct lsm *db);
