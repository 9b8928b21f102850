/* Works out a key's value from its visible versions, newest first. */
#pragma once

#include "read/read.h"

/* Set `read_state` and `tree`, and zero the rest. */
struct resolver {
	struct read_state *read_state;
	unsigned tree;
	bool merging;
	struct buffer merged; /* the operands so far, combined */
	uint8_t *scratch;
};

void resolver_release(struct resolver *resolver);

/* Replaces `newer` with its combination with `older`. `*scratch` starts NULL, and is to free(). */
MUST_CHECK int merge_into(const struct lsm_merge_operator *merge, struct slice older,
			  struct buffer *newer, uint8_t **scratch);

MUST_CHECK int resolver_merge(struct resolver *resolver, const struct entry *entry);

/* 1 if `entry` settles the value, 0 if an older version is needed too. */
MUST_CHECK static inline int resolver_feed(struct resolver *resolver, const struct entry *entry)
{
	if (entry->kind != ENTRY_MERGE && !resolver->merging)
		return 1;
	return resolver_merge(resolver, entry);
}

/*
 * 1, with a value that borrows from `last` or the resolver, or 0 if the key has
 * none. `last` is the entry that settled it, or NULL if the versions ran out.
 */
MUST_CHECK int resolver_finish(struct resolver *resolver, const struct entry *last,
			       struct lsm_value *ret);

/* Where in the log a value lies; empty if it is inline. */
static inline struct slice value_ref_of(const struct lsm_value *value)
{
	return slice_of(value->internal.ref, value->internal.ref_size);
}

/* Fetches a value that is in the log into `internal.heap`. */
MUST_CHECK int value_load(struct lsm_value *value);

/* Loads a value that was found and moves it to `ret`, for 1; or releases it. */
MUST_CHECK static inline int value_deliver(struct lsm_value *value, struct lsm_value *ret)
{
	int r = value_load(value);

	if (r < 0) {
		lsm_value_release(value);
		return r;
	}
	*ret = *value;
	return 1;
}

/* Loads in one batch those whose result is 1. One that fails is released, and gets the error. */
void values_load(struct lsm_value *values, int *results, size_t count);
