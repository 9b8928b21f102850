/* Runs single jobs, with the bookkeeping around them. */
#include "scheduler/scheduler_private.h"

#include "compaction/loss_expiry.h"
#include "env/health.h"

#define IDLE_AFTER_NS (3 * NS_PER_S)
/* With room for fewer segments than this, a busy store frees space as an idle one does. */
#define SEGMENTS_OF_ROOM_MIN 4
/* Looking for dead space takes at most this share of the time. */
#define SEARCH_DUTY 32
#define SEARCH_PAUSE_MIN_NS (NS_PER_S / 4)
/* A compaction leaves this share of the room, since its outputs may outgrow its inputs. */
#define ROOM_MARGIN 8
/* While there is other work, parity and healing get one turn in this many. */
#define PROTECT_TURN 4

/* Drops the mutex, since it asks the host. */
static int find_room(struct scheduler *scheduler, enum space_class class, uint64_t *ret)
	REQUIRES(scheduler->mutex)
{
	int r;

	mutex_unlock(&scheduler->mutex);
	r = space_room(scheduler->env->space, class, ret);
	mutex_lock(&scheduler->mutex);
	return r;
}

/* ---- Flushes ---- */

/*
 * A flush copies inline values, and their bytes in the log come back only by a
 * rewrite. So it must not take the room for one, if anything else can be freed.
 */
static int make_room_for_flush(struct scheduler *scheduler, uint64_t *room)
	REQUIRES(scheduler->mutex)
{
	uint64_t needed;
	int r;

	mutex_unlock(&scheduler->mutex);
	needed = flush_subject(scheduler->versions).bytes + env_tuned(scheduler->env)->segment_size;
	mutex_lock(&scheduler->mutex);

	while ((r = find_room(scheduler, SPACE_MAINTENANCE, room)) == 0 && *room < needed) {
		while (scheduler->gc.running)
			scheduler_await_change(scheduler);

		r = job_reclaim(scheduler, URGENCY_FULL, "a flush needs room");
		if (r <= 0)
			return r == -ECANCELED ? -ENOSPC : env_writable(scheduler->env);
	}
	return r;
}

static int attempt_flush(struct scheduler *scheduler, uint64_t room, struct job_result *result)
	REQUIRES(scheduler->mutex)
{
	struct setbacks *setbacks = &scheduler->setbacks;
	struct running_job running;
	struct job_attempt attempt;
	int r;

	/* It cannot be made smaller. */
	if (setback_holds(scheduler->versions, &setbacks->flush, room))
		return -ENOSPC;

	attempt = attempt_begin(scheduler->versions, setbacks, &setbacks->flush, room);
	mutex_unlock(&scheduler->mutex);
	running_job_begin(&running, &scheduler->activity, flush_subject(scheduler->versions));
	r = flush_run(scheduler->versions, result);
	running_job_end(&running);
	if (r == 0)
		activity_announce(&scheduler->activity, result, running.start_ns);
	mutex_lock(&scheduler->mutex);
	attempt_end(&attempt, r);
	return r;
}

int job_flush(struct scheduler *scheduler)
{
	struct job_result result = { 0 };
	uint64_t room;
	int r = env_writable(scheduler->env);

	if (r < 0 || scheduler->flushing ||
	    version_set_backlog(scheduler->versions).memtable_sets == 1)
		return r;

	scheduler->flushing = true;
	r = make_room_for_flush(scheduler, &room) ?: attempt_flush(scheduler, room, &result);
	scheduler->flushing = false;

	if (r == 0) {
		scheduler->stats.flushes++;
		scheduler->stats.flush_bytes += result.bytes_out;
		scheduler->gc.log_bytes_dropped += result.log_bytes_dropped;
		scheduler->gc.flushed = true;
		version_set_note_garbage(scheduler->versions);
		health_note_sealed(file_set_health(scheduler->env->files));
	}
	scheduler_signal(scheduler);
	return r ?: 1;
}

/* ---- Compactions ---- */

static int run_compaction(struct scheduler *scheduler, struct compaction *compaction,
			  struct job_result *result)
{
	bool from_level0 = compaction->inputs[0].placement.level == 0;
	struct running_job running;
	uint64_t took_ns;
	int r;

	running_job_begin(&running, &scheduler->activity, compaction_subject(compaction));
	r = compaction_run(scheduler->compactor, compaction, result);
	running_job_end(&running);
	if (r == 0) {
		took_ns = activity_announce(&scheduler->activity, result, running.start_ns);
		if (from_level0 && result->bytes_out > 0)
			controller_note_level0_compaction(scheduler->controller, took_ns);
	}
	compactor_end(scheduler->compactor, compaction);
	return r;
}

int job_compact(struct scheduler *scheduler)
{
	struct setbacks *setbacks = &scheduler->setbacks;
	struct job_result result = { 0 };
	struct compaction compaction;
	struct job_attempt attempt;
	uint64_t room = 0, budget;
	int r = env_writable(scheduler->env) ?: find_room(scheduler, SPACE_MAINTENANCE, &room);

	if (r != 0 || scheduler->paused)
		return r;

	budget = setback_budget(scheduler->versions, &setbacks->compaction, room);
	r = compactor_begin(scheduler->compactor, budget - budget / ROOM_MARGIN, &compaction);
	if (r <= 0)
		return r;

	/* It counts as running until its inputs are removed, and their room is back. */
	attempt = attempt_begin(scheduler->versions, setbacks, &setbacks->compaction, room);
	controller_note_compactions(scheduler->controller, ++scheduler->compactions_running);
	mutex_unlock(&scheduler->mutex);
	r = run_compaction(scheduler, &compaction, &result);
	mutex_lock(&scheduler->mutex);
	controller_note_compactions(scheduler->controller, --scheduler->compactions_running);
	attempt_end(&attempt, r);

	if (r == 0) {
		if (result.subject.action == JOB_MOVE)
			scheduler->stats.table_moves += result.subject.files;
		else
			scheduler->stats.compactions++;
		scheduler->stats.compaction_bytes += result.bytes_out;
		scheduler->gc.log_bytes_dropped += result.log_bytes_dropped;
	}
	scheduler_signal(scheduler);
	return r ?: 1;
}

static int run_alone(struct scheduler *scheduler, int (*fn)(void *context), void *context)
	REQUIRES(scheduler->mutex)
{
	int r;

	while (scheduler->paused)
		scheduler_await_change(scheduler);
	scheduler->paused = true;
	controller_note_compactions(scheduler->controller, ++scheduler->compactions_running);
	while (scheduler->compactions_running > 1 || scheduler->estimate.running)
		scheduler_await_change(scheduler);

	mutex_unlock(&scheduler->mutex);
	r = fn(context);
	mutex_lock(&scheduler->mutex);

	controller_note_compactions(scheduler->controller, --scheduler->compactions_running);
	scheduler->paused = false;
	version_set_note_garbage(scheduler->versions);
	scheduler_signal(scheduler);
	return r;
}

int scheduler_pause_compactions(struct scheduler *scheduler, int (*fn)(void *context),
				void *context)
{
	WITH_MUTEX(&scheduler->mutex);
	return run_alone(scheduler, fn, context);
}

/* ---- The search for dead space ---- */

static uint64_t next_search_ns(const struct env *env, uint64_t start_ns)
{
	uint64_t now = env_now_ns(env);

	return now + MAX((now - start_ns) * SEARCH_DUTY, SEARCH_PAUSE_MIN_NS);
}

int job_estimate(struct scheduler *scheduler, enum urgency urgency, const char *demand)
{
	struct estimate_state *estimate = &scheduler->estimate;
	struct version_set *versions = scheduler->versions;
	uint64_t start_ns = env_now_ns(scheduler->env);
	struct job_result result = { 0 };
	bool more_urgent = urgency > estimate->urgency;
	int r;

	if (estimate->running || scheduler->paused ||
	    (!more_urgent && !version_set_has_garbage(versions)) ||
	    (!more_urgent && !demand && start_ns < estimate->not_before_ns))
		return 0;

	estimate->running = true;
	estimate->urgency = urgency;
	version_set_forget_garbage(versions);
	mutex_unlock(&scheduler->mutex);
	r = estimate_garbage(scheduler->compactor, urgency, demand)
		    ?: losses_expire(versions, &result);
	mutex_lock(&scheduler->mutex);

	estimate->running = false;
	estimate->not_before_ns = next_search_ns(scheduler->env, start_ns);
	scheduler->gc.log_bytes_dropped += result.log_bytes_dropped;
	if (r < 0)
		version_set_note_garbage(versions);
	scheduler_signal(scheduler);
	return r ?: 1;
}

static bool marking_is_due(struct scheduler *scheduler, enum urgency urgency, bool paced)
	REQUIRES(scheduler->mutex)
{
	const struct gc_state *gc = &scheduler->gc;

	/* A settled store is not marked at open, but its last dead bytes may yet be wanted. */
	if (urgency == URGENCY_FULL && gc->marked_from.serial == 0)
		return true;
	if (paced && urgency <= gc->urgency && env_now_ns(scheduler->env) < gc->not_before_ns)
		return false;
	if (urgency > URGENCY_BUSY && (gc->flushed || gc->log_bytes_dropped > 0))
		return true;
	return gc->log_bytes_dropped >= env_tuned(scheduler->env)->segment_size ||
	       read_states_were_released(scheduler->versions, gc->marked_from);
}

static int run_marking(struct scheduler *scheduler) REQUIRES(scheduler->mutex)
{
	struct gc_state *gc = &scheduler->gc;
	uint64_t dropped = gc->log_bytes_dropped, start_ns = env_now_ns(scheduler->env);
	bool flushed = gc->flushed;
	struct held_states held;
	int r;

	gc->flushed = false;
	mutex_unlock(&scheduler->mutex);
	r = gc_mark_live(scheduler->versions, scheduler->compactor, &held);
	mutex_lock(&scheduler->mutex);
	gc->not_before_ns = next_search_ns(scheduler->env, start_ns);
	if (r < 0) {
		gc->flushed |= flushed;
		return r;
	}

	gc->log_bytes_dropped -= dropped;
	gc->marked_from = held;
	gc->rewrite_due = true;
	return 0;
}

static int run_rewrite(struct scheduler *scheduler, enum urgency urgency, const char *demand)
	REQUIRES(scheduler->mutex)
{
	struct setbacks *setbacks = &scheduler->setbacks;
	struct gc_result result = { .dead_bytes = scheduler->stats.reclaimable_bytes };
	const struct job_result *job = &result.job;
	uint64_t room, start_ns = env_now_ns(scheduler->env);
	struct job_attempt attempt;
	int r = find_room(scheduler, SPACE_MAINTENANCE, &room);

	if (r == 0) {
		attempt =
			attempt_begin(scheduler->versions, setbacks, &setbacks->reclamation, room);
		mutex_unlock(&scheduler->mutex);
		r = gc_rewrite(scheduler->versions, scheduler->compactor,
			       &(struct gc_request){ urgency, demand, attempt.budget,
						     &scheduler->activity },
			       &result);
		controller_set_early_flush(scheduler->controller, result.early_flush_bytes);
		if (r > 0 && job->bytes_in > 0)
			activity_announce(&scheduler->activity, job, start_ns);
		mutex_lock(&scheduler->mutex);
		attempt_end(&attempt, r);
	}

	scheduler->gc.rewrite_due = r != 0;
	scheduler->stats.reclaimable_bytes = result.dead_bytes;
	if (r > 0 && job->bytes_in > 0) {
		health_note_sealed(file_set_health(scheduler->env->files));
		scheduler->stats.reclamations++;
		scheduler->stats.reclamation_bytes += job->bytes_out;
		scheduler->stats.reclaimed_bytes += minus_or_zero(job->bytes_in, job->bytes_out);
	}
	/* The deadest files go first, so nothing that matters is left undone. */
	return r == -ENOSPC && result.speculative ? 0 : r;
}

int job_reclaim(struct scheduler *scheduler, enum urgency urgency, const char *demand)
{
	struct gc_state *gc = &scheduler->gc;
	bool paced = !demand, must_mark;
	int r = env_writable(scheduler->env);

	if (r < 0 || gc->running)
		return r;

	must_mark = marking_is_due(scheduler, urgency, paced);
	if (!must_mark && !gc->rewrite_due && urgency <= gc->urgency && paced)
		return 0;

	gc->running = true;
	gc->urgency = urgency;
	r = (must_mark ? run_marking(scheduler) : 0) ?: run_rewrite(scheduler, urgency, demand);
	gc->running = false;
	scheduler_signal(scheduler);
	return r;
}

int job_protect(struct scheduler *scheduler)
{
	struct store_health *health = file_set_health(scheduler->env->files);
	int r;

	if (!health->job || scheduler->protecting || !health_has_work(health))
		return 0;

	scheduler->protecting = true;
	mutex_unlock(&scheduler->mutex);
	r = health->job(health->job_context);
	mutex_lock(&scheduler->mutex);
	scheduler->protecting = false;
	/* The files that it kept from being removed are free again. */
	scheduler_signal(scheduler);
	return r;
}

int job_any(struct scheduler *scheduler)
{
	const struct env *env = scheduler->env;
	enum urgency urgency = URGENCY_BUSY;
	unsigned first;
	uint64_t room = 0;
	int r = env_writable(env) ?: find_room(scheduler, SPACE_ORDINARY, &room);

	if (r < 0)
		return r;

	if (room < SEGMENTS_OF_ROOM_MIN * env_tuned(env)->segment_size ||
	    (version_set_sequence(scheduler->versions) == scheduler->timer.seen_seq &&
	     env_now_ns(env) - scheduler->timer.last_write_ns >= IDLE_AFTER_NS))
		urgency = URGENCY_IDLE;

	first = scheduler->next_job++;
	if (first % PROTECT_TURN == PROTECT_TURN - 1)
		r = job_protect(scheduler);
	/* They take turns, so that neither a busy nor a failing job starves the others. */
	for (unsigned tries = 0; tries < 3 && r <= 0; tries++) {
		unsigned turn = (first + tries) % 3;
		int done = turn == 0   ? job_compact(scheduler)
			   : turn == 1 ? job_estimate(scheduler, urgency, NULL)
				       : job_reclaim(scheduler, urgency, NULL);

		r = done ?: r;
	}
	return r > 0 ? r : job_protect(scheduler) ?: r;
}
