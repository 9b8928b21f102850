/* Opening one state of the store that a mount follows. */
#pragma once

#include "follower/follower.h"

/* What to open. Zeros mean the newest state. */
struct state_wish {
	struct slice head;
	const struct state *unless; /* is that state */
	bool frugal;
};

/*
 * Returns 1 with a reference, or 0 if there is nothing newer. -ESRCH if the mount is of a snapshot
 * that this state lacks.
 */
MUST_CHECK int follower_open_state(struct follower *follower, struct state_wish wish,
				   struct state **ret, struct lsm_error *error);
