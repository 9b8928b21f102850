/* Which key a store has, as its files' headers say. No key is needed, so nothing is proved. */
#pragma once

#include "env/storage.h"

/* What the two copies of the manifest say. One that cannot be read says nothing. */
struct claims {
	bool plain;
	uint64_t key_ids[2];
	size_t count;
};

MUST_CHECK int claims_read(struct lsm_storage *storage, struct claims *ret);

bool claims_include(const struct claims *claims, uint64_t key_id);

/* The key of any one table, segment or pack; 0 if that is plain, or if none can be read. */
MUST_CHECK int claims_read_from_data(struct lsm_storage *storage, uint64_t *key_id);
