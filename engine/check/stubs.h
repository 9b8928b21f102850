/* The first step of a repair: a damaged or missing stub hides data that its remote still has. */
#pragma once

#include "check/repair.h"

/*
 * After check_open(). Makes such stubs anew, and returns 1 if it made any; the store must
 * then be opened again. Those that it leaves are of files that their remote has lost.
 * -EREMOTEIO if it can do neither for one of them, and then the repair must not go on.
 */
MUST_CHECK int repair_stubs(struct repair *repair, struct lsm_error *error);
