#include "control/scrub_schedule.h"

#include "base/clock.h"
#include "fs_scrub.h"
#include "log/log.h"
#include "ops/ops.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#define RETRY_NS (600 * NS_PER_S)
#define NAP_NS (20 * NS_PER_MS)
/* A lost table can touch thousands of paths, and `lsmctl scrub` lists them all. */
#define REPORTS_MAX 20

struct run {
	struct scrub_schedule *schedule;
	uint64_t paced_bytes, paced_ns; /* the step's progress when it was last let go on */
	unsigned reports;
};

PRINTF_LIKE(3, 4)
static void announce(const struct scrub_schedule *schedule, int priority, const char *format, ...)
{
	CLEANUP(freep) char *text = NULL;
	const char *message;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	message = text ?: "scrub: no memory for a message; run `lsmctl scrub`";
	if (priority == LOG_WARNING)
		control_warn(schedule->volume->control, schedule->volume->store, message);
	else
		log_about(priority, schedule->volume->store, message);
}

static int report(void *context, const struct lsm_problem *problem, const char *path)
{
	struct run *run = context;
	/* The store announces the files that it replaces, and a loss on record is no news. */
	bool is_news = problem->severity == LSM_SEVERITY_ERROR ||
		       problem->kind == LSM_PROBLEM_BACKUP || problem->source == LSM_SOURCE_STORE;

	/* A log is plain. The last message says how to see the paths. */
	if (run->schedule->is_encrypted)
		path = NULL;
	if (is_news && run->reports++ < REPORTS_MAX)
		announce(run->schedule, LOG_WARNING, "scrub: %s: %s%s%s", problem->file,
			 problem->text, path ? ": " : "", path ?: "");
	return 0;
}

/* Sleeps while the last piece of work is ahead of the rate, which may change meanwhile. */
static int pace(void *context, uint64_t done, uint64_t total)
{
	struct run *run = context;
	const struct scrub_schedule *schedule = run->schedule;

	while (!timer_is_stopping(&schedule->job) && schedule->interval_ms > 0) {
		uint64_t rate = schedule->rate, now_ns = clock_ns(CLOCK_MONOTONIC);
		double due_ns = rate > 0 ? (double)(done - run->paced_bytes) / (double)rate *
						   (double)NS_PER_S
					 : 0;
		double ahead_ns = due_ns - (double)(now_ns - run->paced_ns);

		if (ahead_ns <= 0) {
			run->paced_bytes = done;
			run->paced_ns = now_ns;
			return 0;
		}
		nanosleep(&(struct timespec){ .tv_nsec = (long)MIN(ahead_ns, (double)NAP_NS) },
			  NULL);
	}
	return -ECANCELED;
}

static int scrub_to_the_end(struct scrub_schedule *schedule)
{
	struct run run = { .schedule = schedule };
	const struct fs_scrub how = { pace, report, .context = &run };
	int r;

	do {
		run.paced_bytes = 0;
		run.paced_ns = clock_ns(CLOCK_MONOTONIC);
		r = pace(&run, 0, 0) ?: fs_scrub_step(schedule->volume->fs, &how);
	} while (r > 0);
	return r;
}

uint64_t scrub_schedule_due_ns(const struct scrub_schedule *schedule,
			       const struct lsm_scrub_state *state, uint64_t now_ns)
{
	uint64_t interval_ms = MIN(schedule->interval_ms, INT64_MAX / NS_PER_MS);

	if (interval_ms == 0)
		return TIMER_NEVER;
	if (state->begun_ns > 0 || state->ended_ns == 0)
		return now_ns;
	return timer_due_ns(state->ended_ns, interval_ms * NS_PER_MS, now_ns);
}

static void announce_end(const struct scrub_schedule *schedule, const struct lsm_scrub_state *state)
{
	announce(schedule, state->errors + state->healed > 0 ? LOG_WARNING : LOG_INFO,
		 "scrub: done; healed: %" PRIu64 ", problems: %" PRIu64 "%s", state->healed,
		 state->errors, state->errors > 0 ? "; `lsmctl scrub --heal` names them" : "");
}

static uint64_t run_if_due(void *context, uint64_t now_ns)
{
	struct scrub_schedule *schedule = context;
	struct lsm *db = fs_store(schedule->volume->fs);
	struct lsm_scrub_state state = { 0 };
	int r = schedule->interval_ms > 0 ? lsm_scrub_state(db, &state) : -ECANCELED;

	if (r == 0 && scrub_schedule_due_ns(schedule, &state, now_ns) <= now_ns) {
		r = scrub_to_the_end(schedule) ?: lsm_scrub_state(db, &state);
		if (r == 0)
			announce_end(schedule, &state);
	}
	now_ns = clock_ns(CLOCK_REALTIME);
	if (r == 0 || r == -ECANCELED)
		return scrub_schedule_due_ns(schedule, &state, now_ns);

	announce(schedule, LOG_WARNING, "scrub: failed, and will go on later: %s", lsm_strerror(r));
	return now_ns + RETRY_NS;
}

static void take_options(struct scrub_schedule *schedule, const struct options *options)
{
	schedule->interval_ms = options->fs.lsm.read_only ? 0 : options->scrub_interval_ms;
	schedule->rate = options->scrub_rate;
}

void scrub_schedule_init(struct scrub_schedule *schedule, struct volume *volume,
			 struct timer *timer, const struct options *options, bool is_encrypted)
{
	schedule->job.name = "lsmfs-scrub";
	schedule->job.run = run_if_due;
	schedule->job.context = schedule;
	schedule->volume = volume;
	schedule->is_encrypted = is_encrypted;
	take_options(schedule, options);
	volume->control->scrub_schedule = schedule;
	/* A read-only mount has no scrubs, and its file system may be replaced under a job. */
	if (!options->fs.lsm.read_only)
		timer_add(timer, &schedule->job);
}

void scrub_schedule_change(struct scrub_schedule *schedule, const struct options *options)
{
	take_options(schedule, options);
	timer_wake(&schedule->job);
}
