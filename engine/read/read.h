/*
 * Reads: gets, iterators and differences.
 *
 * A reader takes a read state and a sequence number, and needs no lock after that. It looks from
 * the newest memtable to the oldest sorted run, and the first version at or below its number
 * settles a key, unless that is a merge operand or lies under a range tombstone.
 *
 * Invariant: what cannot be read is an error and never an absence. So is a version that a lost
 * one may have replaced. The functions here are as the public ones of the same names.
 */
#pragma once

#include "version/version_set.h"

struct lsm_history;

MUST_CHECK int read_find(struct version_set *versions, const struct lsm_snapshot *snapshot,
			 unsigned tree, struct slice key, struct lsm_value *ret);
MUST_CHECK int read_get(struct version_set *versions, const struct lsm_snapshot *snapshot,
			unsigned tree, struct slice key, struct lsm_value *ret);
MUST_CHECK int read_multi_get(struct version_set *versions, const struct lsm_snapshot *snapshot,
			      const struct lsm_key *keys, size_t count, struct lsm_value *values,
			      int *results);
MUST_CHECK int read_iter_new(struct version_set *versions, unsigned tree,
			     const struct lsm_iter_options *options, struct lsm_iter **ret);
MUST_CHECK int read_gather_new(struct env *env, struct lsm_gather **ret);
MUST_CHECK int read_diff_new(struct version_set *versions, unsigned tree,
			     const struct lsm_snapshot *from, const struct lsm_snapshot *to,
			     struct lsm_diff **ret);
MUST_CHECK int read_history_new(struct version_set *versions, unsigned tree,
				struct lsm_history **ret);

/* As read_find(), in a read state that the caller holds, and at a number that it covers. */
MUST_CHECK int read_find_in(struct read_state *read_state, uint64_t seq, unsigned tree,
			    struct slice key, struct lsm_value *ret);
