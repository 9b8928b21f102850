/* What a tier's storage and its bookkeeping share. */
#pragma once

#include "remote/fetch/evicted.h"
#include "remote/fetch/tier.h"

struct tier {
	struct lsm_storage storage;
	struct lsm_storage *directory;
	struct connection connection;
	struct evicted_set stale_stubs; /* found beside their files, after a crash in an eviction */

	mutex_t mutex; /* never held across I/O */
	struct evicted_set evicted GUARDED_BY(mutex);
	_Atomic uint64_t evicted_bytes;
};

extern const struct storage_ops tier_storage_ops;

/* A copy of the set, to go through without the mutex. Release it on failure too. */
MUST_CHECK int tier_copy_evicted(struct tier *tier, struct evicted_set *ret);
/* Takes a file whose stub is gone out of the set. */
void tier_forget(struct tier *tier, const struct file_identity *file);
