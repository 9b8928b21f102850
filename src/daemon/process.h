/* The daemon as a process: its limits, and its move to the background. */
#pragma once

#include "base/macros.h"

/* Opens any standard stream that is closed, so that no file of the store can take its place. */
void process_guard_streams(void);

/* Says so, and fails, if the hard limit of open files is too low for a daemon. */
MUST_CHECK int process_check_limit(void);

/* Sets limits and signals to suit a daemon. */
void process_tune(void);

/*
 * Forks, and returns only in the child, with a descriptor for process_detach(),
 * or on failure. The parent exits with 0 on that call, or else as the child does.
 * Threads do not survive it.
 */
MUST_CHECK int process_fork(void);

/* Leaves the terminal, and lets the parent exit. */
void process_detach(int parent);

/* Tells systemd that the mount works, if a unit of Type=notify has started it. */
void process_notify_ready(void);
