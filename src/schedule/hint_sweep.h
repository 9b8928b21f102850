/* The timer's job that deletes the stale hints of deduplication, also once `dedupe` is off. */
#pragma once

#include "fs.h"
#include "timer/timer.h"

/* It must stay where it is. */
struct hint_sweep {
	struct timer_job job;
	struct fs *fs;
};

/* For a writable file system. */
void hint_sweep_init(struct hint_sweep *sweep, struct fs *fs, struct timer *timer);
