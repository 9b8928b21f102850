/* The latest events of the engine, in a ring. */
#include "control/job.h"

#include "base/clock.h"
#include "base/lock.h"

#include <stdio.h>

void control_note_event(struct control *control, const struct lsm_event *event)
{
	WITH_MUTEX(&control->events_mutex);
	struct event *kept = &control->events[control->event_count++ % EVENTS_MAX];

	*kept = (struct event){
		.kind = event->kind,
		.time_ns = clock_ns(CLOCK_REALTIME),
		.duration_ns = event->duration_ns,
		.bytes_in = event->bytes_in,
		.bytes_out = event->bytes_out,
	};
	snprintf(kept->cause, sizeof(kept->cause), "%s", event->text ? event->text : "");
}

/* Copies the oldest event that is kept from `*number` on, and moves past it. */
static bool next_event(struct control *control, uint64_t *number, struct event *ret)
{
	WITH_MUTEX(&control->events_mutex);

	if (*number >= control->event_count)
		return false;
	if (control->event_count - *number > EVENTS_MAX)
		*number = control->event_count - EVENTS_MAX;

	*ret = control->events[(*number)++ % EVENTS_MAX];
	return true;
}

int command_events(struct job *job)
{
	static const char *const kinds[] = {
		[LSM_EVENT_FLUSH] = "flush",
		[LSM_EVENT_COMPACTION] = "compaction",
		[LSM_EVENT_RECLAMATION] = "reclamation",
		[LSM_EVENT_STALL] = "stall",
		[LSM_EVENT_WARNING] = "warning",
	};
	struct event event;
	uint64_t number = 0;
	int r = 0;

	for (size_t i = 0; r >= 0 && i < EVENTS_MAX && next_event(job->control, &number, &event);
	     i++) {
		struct fs_record record = {
			FS_RECORD_EVENT,
			{ event.time_ns, event.duration_ns, event.bytes_in, event.bytes_out },
			{ event.kind < ARRAY_SIZE(kinds) ? kinds[event.kind] : "other",
			  event.cause },
		};

		r = job_emit(job, &record);
	}
	return r;
}
