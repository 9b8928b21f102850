/* The daemon, as the supervisor's child process. */
#pragma once

#include "restart/handover.h"

/* Starts the open `program` as the daemon. The record gets its id, and later why it failed. */
MUST_CHECK int child_start(struct handover *handover, int program);

/*
 * Whether it has ended, and then how, as waitpid(2) says it. It has also ended if all that is left
 * of it is waiting on the mount (connection.h): that is reaped in a later call.
 */
bool child_has_ended(pid_t child, int *status);

/* Whether it is dying: its main thread has ended, whatever the others do. */
bool child_is_dying(pid_t child);

/* Reaps what it can, and returns whether any child is left. */
bool children_remain(void);
