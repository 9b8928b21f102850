/*
 * The steps of looking one key up, from the newest memtable to the oldest run.
 * Each returns 1 when nothing older matters, 0 to go on, or -errno.
 */
#pragma once

#include "read/resolver.h"

/* Set the first three fields and the resolver's read state and tree, and zero the rest. */
struct lookup {
	struct slice key;
	uint64_t seq;
	bool ignores_losses;
	struct resolver resolver;
	/* The newest range tombstone and lost range met so far. Both hide what is not newer. */
	uint64_t delete_seq, lost_seq;

	bool settled; /* by `entry` */
	struct entry entry;
	struct block *block; /* that `entry` lies in */
};

static inline void lookup_release(struct lookup *lookup)
{
	block_unrefp(&lookup->block);
	resolver_release(&lookup->resolver);
}

MUST_CHECK int lookup_memtable(struct lookup *lookup, const struct memtable *memtable);
/* All those of the read state. */
MUST_CHECK int lookup_memtables(struct lookup *lookup);
MUST_CHECK int lookup_tables(struct lookup *lookup);

/* One table in two steps, around a get from it that returned `found`. The first gives 0. */
MUST_CHECK int lookup_enter_table(struct lookup *lookup, struct table_handle *handle,
				  struct table **ret);
MUST_CHECK int lookup_take_hit(struct lookup *lookup, int found, struct table_hit *hit);

/* As lsm_find(). With 1, the caller owes the value a reference on the read state. */
MUST_CHECK int lookup_finish(struct lookup *lookup, struct lsm_value *ret);
