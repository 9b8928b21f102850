/*
 * The options that can change while a store is open. A change makes a new copy of all options, and
 * old copies stay until the close. So a reader takes no lock, and sees values that fit together.
 */
#pragma once

#include "base/macros.h"
#include "lsm.h"

#include <stdatomic.h>

struct tuning {
	struct lsm_options options; /* scaled to the room that the store has */
	uint64_t memtable_size, segment_size, table_size; /* as they were given */
	struct tuning *older;
};

struct env;

/* Has `options` in force, for a store that keeps at most `local_size` on its disk, or 0 for all. */
MUST_CHECK int tuning_publish(struct env *env, const struct lsm_options *options,
			      uint64_t local_size);

/* The options in force, with the sizes as they were given. */
struct lsm_options tuning_given(const struct env *env);

void tuning_free(struct env *env);
