/* `lsmctl scrub`, with or without healing. */
#include "control/job.h"

#include "base/clock.h"
#include "fs_scrub.h"

#include <time.h>

#define NAP_MAX_NS (50 * NS_PER_MS)

struct scrub {
	struct job *job;
	uint64_t start_ns;
};

/* Keeps to the rate limit, by sleeping for as long as the work is ahead of it. */
static int pace(void *context, uint64_t done, uint64_t total)
{
	const struct scrub *scrub = context;
	uint64_t rate = scrub->job->request->numbers[0];
	double due_ns = rate > 0 ? (double)done / (double)rate * (double)NS_PER_S : 0;

	for (;;) {
		double ahead_ns = due_ns - (double)(clock_ns(CLOCK_MONOTONIC) - scrub->start_ns);
		int r = job_progress(scrub->job, done, total);

		if (r < 0 || ahead_ns <= 0)
			return r;
		nanosleep(&(struct timespec){ .tv_nsec = (long)MIN(ahead_ns, (double)NAP_MAX_NS) },
			  NULL);
	}
}

static int emit_problem(void *context, const struct lsm_problem *problem, const char *path)
{
	struct fs_record record = {
		FS_RECORD_PROBLEM,
		{ problem->severity == LSM_SEVERITY_ERROR, problem->offset, problem->healed },
		{ path, problem->file, problem->text, lsm_source_name(problem->source) },
	};

	return job_emit(((const struct scrub *)context)->job, &record);
}

int command_scrub(struct job *job)
{
	struct scrub scrub = { job, clock_ns(CLOCK_MONOTONIC) };
	struct lsm_verify_result result;
	bool heal = job->request->command == FS_COMMAND_HEAL;
	int r = fs_scrub(job->fs, &(struct fs_scrub){ pace, emit_problem, &scrub, heal }, &result);

	if (r < 0)
		return r;

	return job_emit(job,
			&(struct fs_record){
				FS_RECORD_SCRUBBED,
				.numbers = { result.errors, result.notes, result.tables,
					     result.value_bytes, result.healed, result.healable },
			});
}
