/*
 * Evidence, outside the log, of how far the log was synced.
 *
 * Each segment vouches for those before it, so only the newest could vanish without trace. The
 * witness is an empty file whose name repeats the sync marker of that segment's first sync. A name
 * takes no block of a full disk and cannot be torn. It changes only after the segment and its own
 * name are durable, and nothing waits for it, so it may lag behind the log but never runs ahead.
 */
#pragma once

#include "env/env.h"

/* All zeros for none. */
struct witness {
	uint64_t store;   /* the salt of the store's id */
	uint64_t address; /* all of the log before it was durable */
	uint64_t seq;     /* and so was this operation */
};

/* Accepts exactly the names that witness_advance() gives. */
bool witness_parse(const char *name, struct witness *ret);

/*
 * Call it once the log is durable up to `address`, names included. It does nothing unless that
 * is in a later segment. A failure is only a warning: the log is as safe without.
 */
void witness_advance(struct witness *witness, const struct env *env, uint64_t address,
		     uint64_t seq);

/* Removes the file, if there is one. A failure is only a warning. */
void witness_remove(struct witness *witness, const struct env *env);
