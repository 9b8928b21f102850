/* Work that a caller waits for. It runs the jobs itself, unless another thread is at them. */
#include "scheduler/scheduler_private.h"

/* A search for space frees this share of a segment more, or each write would need its own. */
#define SPARE_ROOM_SHARE 4

/* Sees one flush done, by this thread or another. */
static int flush_one(struct scheduler *scheduler) REQUIRES(scheduler->mutex)
{
	int r = job_flush(scheduler);

	if (r == 0 && scheduler->flushing)
		scheduler_await_change(scheduler);
	return MIN(r, 0);
}

/* Sees one compaction done: 1, or 0 if none is running and none can be. */
static int compact_one(struct scheduler *scheduler) REQUIRES(scheduler->mutex)
{
	uint64_t changes = scheduler->changes;
	int r = job_compact(scheduler);

	if (r != 0)
		return r;
	if (scheduler->compactions_running == 0)
		return scheduler->changes != changes;

	scheduler_await_change(scheduler);
	return 1;
}

/* Sees one compaction done. A job of its own could keep a write waiting for longer than it must. */
static int relieve_level0(struct scheduler *scheduler) REQUIRES(scheduler->mutex)
{
	if (scheduler->compactions_running == 0)
		return compact_one(scheduler) ?: -ENOSPC;

	scheduler_await_change(scheduler);
	return 0;
}

int scheduler_catch_up(void *context, const char **cause)
{
	struct scheduler *scheduler = context;
	struct version_set *versions = scheduler->versions;
	struct running_job stall;
	int r = 0;

	WITH_MUTEX(&scheduler->mutex);
	*cause = "memtables wait to be flushed";
	running_job_begin(&stall, &scheduler->activity,
			  (struct job_subject){ JOB_STALL, .cause = *cause });
	while (r >= 0 && version_set_backlog(versions).memtable_sets == MEMTABLE_SETS_MAX)
		r = flush_one(scheduler);
	running_job_end(&stall);
	if (r < 0 || version_set_backlog(versions).level0_runs < LEVEL0_RUNS_TO_STALL)
		return MIN(r, 0);

	*cause = "level 0 waits to be compacted";
	running_job_begin(&stall, &scheduler->activity,
			  (struct job_subject){ JOB_STALL, .cause = *cause });
	while (r >= 0 && version_set_backlog(versions).level0_runs >= LEVEL0_RUNS_TO_STALL)
		r = relieve_level0(scheduler);
	running_job_end(&stall);
	return MIN(r, 0);
}

static bool awaits_flush(struct version_set *versions, uint64_t seq)
{
	return version_set_backlog(versions).memtable_sets > 1 &&
	       version_set_counters(versions).last_seq < seq;
}

static int flush_through(struct scheduler *scheduler, uint64_t seq)
{
	int r = 0;

	WITH_MUTEX(&scheduler->mutex);
	while (r == 0 && awaits_flush(scheduler->versions, seq))
		r = flush_one(scheduler);
	return r;
}

int scheduler_flush_all(struct scheduler *scheduler, const char *cause)
{
	uint64_t seq = version_set_sequence(scheduler->versions);

	for (;;) {
		int sealed, r = env_writable(scheduler->env);

		if (r < 0)
			return r;

		sealed = pipeline_rotate(scheduler->pipeline, seq, cause);
		r = flush_through(scheduler, seq);
		if (r < 0 || sealed != -EAGAIN)
			return r ?: sealed;
	}
}

/* One call of run_until(). */
struct goal {
	struct scheduler *scheduler;
	enum urgency urgency;
	const char *cause;
	const struct space_request *request; /* it ends once there is room for this; or NULL */
	uint64_t jobs_done;
};

static int has_room(const struct goal *goal)
{
	const struct env *env = goal->scheduler->env;
	uint64_t room;

	if (!goal->request)
		return 0;
	return space_room(env->space, goal->request->class, &room)
		       ?: room >= goal->request->size +
					  env_tuned(env)->segment_size / SPARE_ROOM_SHARE;
}

static int reclaim_step(struct scheduler *scheduler, enum urgency urgency, const char *cause)
{
	WITH_MUTEX(&scheduler->mutex);
	while (scheduler->gc.running)
		scheduler_await_change(scheduler);
	return job_reclaim(scheduler, urgency, cause);
}

static int estimate_step(struct scheduler *scheduler, enum urgency urgency, const char *cause)
{
	WITH_MUTEX(&scheduler->mutex);
	/* Marks on tables that are being replaced could be lost. */
	while (scheduler->estimate.running || scheduler->compactions_running > 0)
		scheduler_await_change(scheduler);
	return job_estimate(scheduler, urgency, cause);
}

static int compact_step(struct scheduler *scheduler)
{
	WITH_MUTEX(&scheduler->mutex);
	return compact_one(scheduler);
}

/* Dead files are not removed while that job runs. */
static void await_protection(struct scheduler *scheduler)
{
	WITH_MUTEX(&scheduler->mutex);
	while (scheduler->protecting)
		scheduler_await_change(scheduler);
}

/* Each phase returns 1 once there is the room that was wanted. */
static int reclaim_phase(struct goal *goal, enum urgency urgency)
{
	int r;

	while ((r = has_room(goal)) == 0 &&
	       (r = reclaim_step(goal->scheduler, urgency, goal->cause)) > 0)
		goal->jobs_done++;
	return r;
}

static int flush_phase(struct goal *goal)
{
	int r = goal->request && goal->request->skips_active
			? flush_through(goal->scheduler, SEQ_MAX)
			: scheduler_flush_all(goal->scheduler, goal->cause);

	return r ?: has_room(goal);
}

static int compact_phase(struct goal *goal)
{
	int r = estimate_step(goal->scheduler, goal->urgency, goal->cause);

	if (r < 0)
		return r;

	while ((r = has_room(goal)) == 0 && (r = compact_step(goal->scheduler)) > 0)
		goal->jobs_done++;
	return r;
}

/* From the cheapest gains to the dearest. A phase that lacks room may get it from a later one. */
static int run_phases(struct goal *goal)
{
	int flushed, compacted, r;

	r = goal->request ? reclaim_phase(goal, URGENCY_BUSY) : 0;
	if (r != 0 && r != -ENOSPC)
		return r;

	flushed = flush_phase(goal);
	if (flushed != 0 && flushed != -ENOSPC)
		return flushed;

	compacted = compact_phase(goal);
	if (compacted != 0 && compacted != -ENOSPC)
		return compacted;

	return reclaim_phase(goal, goal->urgency) ?: flushed ?: compacted;
}

/* Goes round again for as long as a round achieves something, and more is wanted. */
static int run_until(struct goal *goal)
{
	uint64_t done_before;
	int r = env_writable(goal->scheduler->env);

	if (r < 0)
		return r;

	WITH_MUTEX(&goal->scheduler->run_mutex);
	do {
		done_before = goal->jobs_done;
		if (goal->request)
			await_protection(goal->scheduler);
		r = run_phases(goal);
	} while (goal->jobs_done > done_before && (r == -ENOSPC || (r == 0 && goal->request)));
	return r;
}

int scheduler_free_space(void *context, const struct space_request *request,
			 struct space_result *ret)
{
	/* While deletes can go deeper into the reserve, the dear gains wait, and are had in one
	 * pass. */
	struct goal goal = { context, request->class == SPACE_FREEING ? URGENCY_BUSY : URGENCY_FULL,
			     .cause = "a write found no room", .request = request };
	int r = run_until(&goal);

	*ret = (struct space_result){ r > 0, goal.jobs_done };
	return MIN(r, 0);
}

static int protect_all(struct scheduler *scheduler)
{
	int r;

	WITH_MUTEX(&scheduler->mutex);
	do {
		while (scheduler->protecting)
			scheduler_await_change(scheduler);
		r = env_writable(scheduler->env) ?: job_protect(scheduler);
	} while (r > 0 && !env_is_closing(scheduler->env));
	return MIN(r, 0);
}

int scheduler_run_until_idle(struct scheduler *scheduler, enum urgency urgency, const char *cause)
{
	int r = run_until(&(struct goal){ scheduler, .urgency = urgency, .cause = cause });

	return r == 0 && urgency == URGENCY_IDLE ? protect_all(scheduler) : r;
}
