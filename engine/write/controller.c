#include "write/controller.h"

#include "base/deadline.h"
#include "base/lock.h"
#include "log/sync_group.h"

/* These keep the replay after a crash short, however little the memtables hold. */
#define LOG_BYTES_PER_MEMTABLE_BYTE 8
#define SEGMENTS_PER_SET_MAX 64

/* With flushes queued, filling the last memtables would take memory and only put the stall off. */
#define LAST_MEMTABLE_SHARE 4

#define STEP_MAX_NS (50 * NS_PER_MS)

/* How often a write tries for room that the host reports, and yet may refuse. */
#define FOUND_ROOM_TRIES 8
/* Likewise, while other writers get through: they may have taken it first. */
#define CONTESTED_ROOM_TRIES 256

/* Deletes have an eighth of the reserve at first, so they are flushed twice within that. */
#define FLUSHES_PER_RESERVE 16
#define FUTILE_FLUSHES_MAX 16

struct write_controller {
	struct env *env;
	struct version_set *versions;
	struct background_hooks hooks;

	_Atomic uint64_t early_flush_bytes;
	atomic_uint compactions_running;
	/* Flushes that refused writes have caused in vain, since an ordinary write got through. */
	atomic_uint futile_flushes;
	_Atomic uint64_t futile_snapshot_edits; /* the store's count, at the last of them */

	mutex_t mutex;
	uint64_t level0_compaction_ns GUARDED_BY(mutex); /* how long the next one may take */
	uint64_t last_turn_ns GUARDED_BY(mutex);         /* of a writer that was paced */
	uint64_t stalls GUARDED_BY(mutex);
	uint64_t stall_ns GUARDED_BY(mutex);
};

int controller_new(struct version_set *versions, struct write_controller **ret)
{
	struct write_controller *controller = calloc(1, sizeof(*controller));

	if (!controller)
		return -ENOMEM;

	controller->env = version_set_env(versions);
	controller->versions = versions;
	pthread_mutex_init(&controller->mutex, NULL);
	*ret = controller;
	return 0;
}

void controller_free(struct write_controller *controller)
{
	pthread_mutex_destroy(&controller->mutex);
	free(controller);
}

void controller_set_hooks(struct write_controller *controller, struct background_hooks hooks)
{
	controller->hooks = hooks;
}

void controller_note_rotation(struct write_controller *controller)
{
	controller->hooks.note_rotation(controller->hooks.context);
}

void controller_request_write_back(struct write_controller *controller)
{
	controller->hooks.request_write_back(controller->hooks.context);
}

void controller_add_stats(struct write_controller *controller, struct lsm_stats *stats)
{
	WITH_MUTEX(&controller->mutex);
	stats->stalls = controller->stalls;
	stats->stall_ns = controller->stall_ns;
}

/* ---- Full memtables ---- */

void controller_set_early_flush(struct write_controller *controller, uint64_t bytes)
{
	controller->early_flush_bytes = bytes;
}

const char *controller_wants_rotation(struct write_controller *controller,
				      const struct memtable_set *active)
{
	uint64_t early = atomic_load_explicit(&controller->early_flush_bytes, memory_order_relaxed);
	uint64_t limit = env_tuned(controller->env)->memtable_size;

	if (version_set_backlog(controller->versions).memtable_sets == MEMTABLE_SETS_MAX)
		limit /= LAST_MEMTABLE_SHARE;
	if (atomic_load_explicit(&active->bytes, memory_order_relaxed) >= limit)
		return "the memtables are full";
	if (active->log_bytes >= LOG_BYTES_PER_MEMTABLE_BYTE * limit)
		return "the log to replay is long";
	if (active->last_segment - active->first_segment >= SEGMENTS_PER_SET_MAX)
		return "the log to replay has many segments";
	if (early > 0 && active->log_bytes >= MAX(early, limit))
		return "overwrites may have left dead space";
	return NULL;
}

/* ---- Pacing: each run that level 0 can still take must last until a compaction is through ---- */

uint64_t pace_estimate_ns(uint64_t estimate_ns, uint64_t took_ns)
{
	return MAX(took_ns, estimate_ns - estimate_ns / 4);
}

uint64_t pace_step_ns(size_t level0_runs, uint64_t compaction_ns)
{
	size_t runs_left = LEVEL0_RUNS_TO_STALL - MIN(level0_runs, LEVEL0_RUNS_TO_STALL - 1);

	if (level0_runs < LEVEL0_RUNS_TO_SLOW)
		return 0;
	return MIN(compaction_ns / runs_left / PACE_STEPS_PER_MEMTABLE, STEP_MAX_NS);
}

void controller_note_compactions(struct write_controller *controller, unsigned running)
{
	controller->compactions_running = running;
}

void controller_note_level0_compaction(struct write_controller *controller, uint64_t took_ns)
{
	WITH_MUTEX(&controller->mutex);
	controller->level0_compaction_ns =
		pace_estimate_ns(controller->level0_compaction_ns, took_ns);
}

/* Writers queue for their turns, so the pace does not depend on how many there are. */
static uint64_t take_turn(struct write_controller *controller)
{
	uint64_t step_ns, now_ns;

	WITH_MUTEX(&controller->mutex);
	step_ns = pace_step_ns(version_set_backlog(controller->versions).level0_runs,
			       controller->level0_compaction_ns);
	if (step_ns == 0 || controller->compactions_running == 0)
		return 0;

	now_ns = env_now_ns(controller->env);
	controller->last_turn_ns = MAX(controller->last_turn_ns + step_ns, now_ns);
	controller->stall_ns += controller->last_turn_ns - now_ns;
	return controller->last_turn_ns - now_ns;
}

void controller_note_written(struct write_controller *controller,
			     const struct write_attempt *attempt)
{
	bool paced = attempt->filled_step && attempt->may_stall && !controller->env->options.manual;
	uint64_t delay_ns = paced ? take_turn(controller) : 0;

	/* Read first, so that writers do not fight over the cache line. */
	if (attempt->class == SPACE_ORDINARY &&
	    atomic_load_explicit(&controller->futile_flushes, memory_order_relaxed) > 0)
		controller->futile_flushes = 0;

	if (attempt->filled_stretch && attempt->may_stall && !attempt->syncs)
		log_admit_bulk(version_set_log(controller->versions), SYNC_BACKLOG_MAX);

	if (delay_ns > 0) {
		struct timespec until = real_time_after(delay_ns);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
	}
}

/* ---- Stalls ---- */

bool controller_must_stall(struct write_controller *controller)
{
	struct backlog backlog = version_set_backlog(controller->versions);

	return backlog.memtable_sets == MEMTABLE_SETS_MAX ||
	       backlog.level0_runs >= LEVEL0_RUNS_TO_STALL;
}

/* A load outruns the flushes. If it filled the last memtables, every writer would stall with it. */
bool controller_holds_back_load(struct write_controller *controller,
				const struct write_attempt *attempt)
{
	return attempt->is_bulk_load && attempt->may_stall && attempt->class == SPACE_ORDINARY &&
	       version_set_backlog(controller->versions).memtable_sets == MEMTABLE_SETS_MAX;
}

static void note_stall(struct write_controller *controller, const char *cause, uint64_t start_ns)
{
	struct lsm_event event = { LSM_EVENT_STALL, cause,
				   .duration_ns = env_now_ns(controller->env) - start_ns };

	mutex_lock(&controller->mutex);
	controller->stalls++;
	controller->stall_ns += event.duration_ns;
	mutex_unlock(&controller->mutex);
	env_event(controller->env, &event);
}

void controller_admit(struct write_controller *controller, const struct write_attempt *attempt)
{
	const struct backup_hooks *backup = &controller->env->backup;
	uint64_t start_ns;

	if (attempt->size >= BULK_SIZE_MIN && attempt->may_stall)
		log_admit_bulk(version_set_log(controller->versions), attempt->size);
	if (!backup->holds_back || attempt->class != SPACE_ORDINARY)
		return;

	start_ns = env_now_ns(controller->env);
	if (backup->hold_back(backup->context))
		note_stall(controller, "files wait to be pushed and evicted", start_ns);
}

static int stall(struct write_controller *controller, struct write_attempt *attempt)
{
	uint64_t start_ns = env_now_ns(controller->env);
	const char *cause;
	int r = controller->hooks.catch_up(controller->hooks.context, &cause);

	note_stall(controller, cause, start_ns);

	/* Deletes go on when background work cannot, since they are the way out. */
	attempt->may_overfill = r < 0 && attempt->class != SPACE_ORDINARY;
	return attempt->may_overfill ? 0 : r;
}

/* ---- No room ---- */

/* Whether the log has grown enough since the last flush that another is worth its cost. */
static bool flush_is_worthwhile(const struct write_controller *controller,
				const struct write_attempt *attempt)
{
	return attempt->unflushed_bytes >=
	       options_reserve(env_tuned(controller->env)) / FLUSHES_PER_RESERVE;
}

/*
 * Only a flush shows what a delete frees. But when snapshots have kept all that was deleted
 * time and again, writes that are refused between deletes must not each cause another.
 */
static bool flushes_are_futile(struct write_controller *controller)
{
	return controller->futile_flushes >= FUTILE_FLUSHES_MAX &&
	       controller->futile_snapshot_edits ==
		       version_set_stamp(controller->versions).snapshot_edits &&
	       snapshots_any_named(controller->versions);
}

int controller_free_space(struct write_controller *controller, const struct write_attempt *attempt)
{
	struct space_request request = {
		.size = attempt->size + attempt->buffered_bytes,
		.class = attempt->class,
		.skips_active = attempt->class == SPACE_ORDINARY &&
				flushes_are_futile(controller) &&
				!flush_is_worthwhile(controller, attempt),
	};
	struct space_result result = { 0 };
	int r = controller->hooks.free_space(controller->hooks.context, &request, &result);

	if (!result.has_room && !request.skips_active && attempt->unflushed_bytes > 0) {
		controller->futile_snapshot_edits =
			version_set_stamp(controller->versions).snapshot_edits;
		controller->futile_flushes++;
	}
	if (r < 0)
		return r;
	if (result.jobs_done > 0)
		return ROOM_WAS_MADE;
	return result.has_room ? ROOM_WAS_FOUND : ROOM_NONE;
}

/* Lets a batch that frees space take more of the reserve. False if it may take no more. */
static bool lower_floor(struct write_controller *controller, struct write_attempt *attempt)
{
	/* Background work tries harder for a batch that is cornered, so it gets another turn. */
	if (attempt->class == SPACE_FREEING) {
		attempt->class = SPACE_CORNERED;
		attempt->is_last_try = false;
		return true;
	}

	/* Under a snapshot it may free nothing, and the rest is needed once that is gone. */
	if (attempt->class != SPACE_CORNERED || snapshots_any_named(controller->versions) ||
	    space_accept_drain(controller->env->space) < 0)
		return false;

	attempt->class = SPACE_DRAINED;
	return true;
}

static int find_room(struct write_controller *controller, struct write_attempt *attempt)
{
	const struct backup_hooks *backup = &controller->env->backup;
	bool contested;
	int r;

	/* Deletes are flushed many at a time, since each alone may free nothing. */
	if ((attempt->is_last_try || !flush_is_worthwhile(controller, attempt)) &&
	    lower_floor(controller, attempt))
		return 0;
	if (attempt->is_last_try)
		return -ENOSPC;
	if (backup->make_room && backup->make_room(backup->context, attempt->size))
		return 0;

	/* Another writer may take what was freed, so go on for as long as anything is. */
	r = controller_free_space(controller, attempt);
	if (r < 0 && r != -ENOSPC)
		return r;

	contested = version_set_sequence(controller->versions) != attempt->seq;
	attempt->rooms_found += r == ROOM_WAS_FOUND;
	attempt->is_last_try = r <= 0 || attempt->rooms_found >= (contested ? CONTESTED_ROOM_TRIES
									    : FOUND_ROOM_TRIES);
	return 0;
}

int controller_relieve(struct write_controller *controller, struct write_attempt *attempt,
		       int error)
{
	if (error == -EAGAIN)
		error = stall(controller, attempt);
	return error == -ENOSPC ? find_room(controller, attempt) : error;
}
