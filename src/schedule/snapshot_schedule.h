/*
 * The setting snapshots=: taking a snapshot once in each period, if anything has changed, and
 * deleting those of its own that the new one pushes out (retention.h).
 *
 * The snapshots themselves are all that it stores. Failures are logged. Taking one is tried again
 * in the next period; one that a failure or a crash has kept from being deleted stays.
 */
#pragma once

#include "ops/ops.h"
#include "retention.h"
#include "timer/timer.h"

/* Zero-initialise it. It must stay where it is. */
struct snapshot_schedule {
	const struct volume *volume;
	struct timer_job job;

	mutex_t mutex; /* held across the work */
	struct retention retention GUARDED_BY(mutex);
	uint64_t checked_ns GUARDED_BY(mutex); /* when it last looked for changes, or 0 */
	int failure GUARDED_BY(mutex);         /* of that time, so that one is logged once */
	bool kernel_may_lag GUARDED_BY(mutex); /* a dead daemon may not have told it all */
};

/* Once the store is open. `setting` is valid, and has no effect on a read-only volume. */
void snapshot_schedule_init(struct snapshot_schedule *schedule, const struct volume *volume,
			    struct timer *timer, const char *setting);

/*
 * Takes a snapshot if one is due, before a new mount starts to serve. The timer would keep the
 * mount busy for a moment just as a script is likely to unmount it.
 */
void snapshot_schedule_catch_up(struct snapshot_schedule *schedule);

/* Returns once the new setting has been acted on. For the handler of an ioctl. */
void snapshot_schedule_change(struct snapshot_schedule *schedule, const char *setting);
