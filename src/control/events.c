/* The latest events of the engine, in a ring, and the jobs that are still running. */
#include "control/job.h"

#include "base/clock.h"
#include "base/lock.h"
#include "log/log.h"
#include "lsm_activity.h"

static const char *name_of(enum lsm_event_kind kind)
{
	static const char *const names[] = {
		[LSM_EVENT_FLUSH] = "flush",
		[LSM_EVENT_COMPACTION] = "compaction",
		[LSM_EVENT_RECLAMATION] = "reclamation",
		[LSM_EVENT_STALL] = "stall",
		[LSM_EVENT_WARNING] = "warning",
	};

	return kind < ARRAY_SIZE(names) ? names[kind] : "other";
}

/* It borrows the text. */
static struct fs_record record_of(const struct lsm_event *event)
{
	return (struct fs_record){
		FS_RECORD_EVENT,
		{ clock_ns(CLOCK_REALTIME), event->duration_ns, event->bytes_in, event->bytes_out },
		{ name_of(event->kind), event->text },
	};
}

void control_note_event(struct control *control, const struct lsm_event *event)
{
	WITH_MUTEX(&control->events_mutex);
	struct buffer *kept = &control->events[control->event_count % EVENTS_MAX];
	struct fs_record record = record_of(event);

	record.numbers[4] = control->event_count++;
	buffer_clear(kept);
	fs_record_encode(&record, kept);
}

void control_warn(struct control *control, const char *store, const char *text)
{
	log_about(LOG_WARNING, store, text);
	control_note_event(control, &(struct lsm_event){ LSM_EVENT_WARNING, .text = text });
}

/*
 * Copies the events from `number` on that are still kept. One for which there was no memory is left
 * out, so that a follower counts it as missed.
 */
static void copy_events(struct control *control, uint64_t number, struct buffer *out)
{
	WITH_MUTEX(&control->events_mutex);

	number = MAX(number, minus_or_zero(control->event_count, EVENTS_MAX));
	for (; number < control->event_count; number++)
		if (!control->events[number % EVENTS_MAX].failed)
			buffer_append(out, buffer_slice(&control->events[number % EVENTS_MAX]));
}

/* Records are gathered first, since job_emit() may wait for the caller. */
static int emit_all(struct job *job, const struct buffer *records)
{
	struct slice rest = buffer_slice(records);
	struct fs_record record;
	int r = buffer_status(records);

	while (r >= 0 && (r = fs_record_decode(&rest, &record)) > 0)
		r = job_emit(job, &record);
	return r;
}

int command_events(struct job *job)
{
	CLEANUP(buffer_release) struct buffer records = { 0 };
	const uint64_t *wanted = job->request->numbers;
	uint64_t daemon = job->control->started_ns;

	if (wanted[0] != 0)
		fs_record_encode(&(struct fs_record){ FS_RECORD_DAEMON, .numbers = { daemon } },
				 &records);
	copy_events(job->control, wanted[0] == daemon ? wanted[1] : 0, &records);
	return emit_all(job, &records);
}

static void take_running(void *records, const struct lsm_event *event)
{
	struct fs_record record = record_of(event);

	fs_record_encode(&record, records);
}

int job_emit_running(struct job *job)
{
	CLEANUP(buffer_release) struct buffer records = { 0 };

	lsm_running_jobs(fs_store(job->fs), take_running, &records);
	return emit_all(job, &records);
}
