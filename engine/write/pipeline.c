#include "write/pipeline.h"

#include "base/lock.h"
#include "write/spin.h"

#include <assert.h>

/* After this many bytes the host is asked to start writing, so that the next sync is short. */
#define WRITE_BACK_SIZE (4 * MIB)
/* A batch with so many operations holds the mutex for longer than a sleeper takes to wake. */
#define LONG_BATCH_OPS_MIN 512

struct pipeline {
	struct env *env;
	struct version_set *versions;
	struct write_controller *controller;

	struct spin spin;
	mutex_t turnstile;
	atomic_bool last_was_long; /* of the batches that have had the mutex; a hint */
	mutex_t mutex;
	struct memtable_set *active GUARDED_BY(mutex);
	uint64_t paced_bytes GUARDED_BY(mutex); /* its size when a writer was last paced */
	uint64_t bytes_since_write_back GUARDED_BY(mutex);
	uint64_t stretch_bytes GUARDED_BY(mutex); /* of small batches, without their frames */

	/* Changed under the mutex, and read without it. */
	_Atomic uint64_t sealed_seq;
	_Atomic uint64_t batches, user_bytes, value_raw_bytes, value_stored_bytes;
};

UNSHARED int pipeline_new(struct version_set *versions, struct write_controller *controller,
			  struct pipeline **ret)
{
	CLEANUP(read_state_unrefp) struct read_state *state = read_state_acquire(versions, NULL);
	struct pipeline *pipeline = calloc(1, sizeof(*pipeline));

	if (!pipeline)
		return -ENOMEM;

	pipeline->env = state->env;
	pipeline->versions = versions;
	pipeline->controller = controller;
	pipeline->active = memtable_set_ref(state->memtable_sets[0]);
	pipeline->sealed_seq = version_set_counters(versions).last_seq;
	pthread_mutex_init(&pipeline->turnstile, NULL);
	pthread_mutex_init(&pipeline->mutex, NULL);
	*ret = pipeline;
	return 0;
}

UNSHARED void pipeline_free(struct pipeline *pipeline)
{
	memtable_set_unref(pipeline->active);
	pthread_mutex_destroy(&pipeline->mutex);
	pthread_mutex_destroy(&pipeline->turnstile);
	free(pipeline);
}

/* Each set of memtables begins a segment of its own, so a flush moves the replay point to one. */
static int rotate(struct pipeline *pipeline, const char *cause) REQUIRES(pipeline->mutex)
{
	CLEANUP(freep) struct read_state *memory = NULL;
	struct memtable_set *sealed = pipeline->active, *fresh = NULL;
	const struct env *env = pipeline->env;
	uint64_t segment;
	int r;

	if (sealed->last_seq == 0)
		return 0;
	if (version_set_backlog(pipeline->versions).memtable_sets == MEMTABLE_SETS_MAX)
		return -EAGAIN;

	memory = malloc(sizeof(*memory));
	r = memory ? log_seal(version_set_log(pipeline->versions), &segment) : -ENOMEM;
	if (r == 0)
		r = memtable_set_new(env->tree_limit, env_tuned(env)->memtable_size, segment,
				     &fresh);
	if (r != 0)
		return r;

	sealed->seal_cause = cause;
	sealed->end_link = log_sealed_link(version_set_log(pipeline->versions));
	atomic_store(&sealed->end_segment, segment);
	version_set_add_memtables(pipeline->versions, fresh, TAKE(memory));
	pipeline->active = fresh;
	pipeline->paced_bytes = 0;
	pipeline->sealed_seq = version_set_sequence(pipeline->versions);
	controller_note_rotation(pipeline->controller);
	memtable_set_unref(sealed);
	return 0;
}

static int make_room_in_memtables(struct pipeline *pipeline, const struct write_attempt *attempt)
	REQUIRES(pipeline->mutex)
{
	const char *cause = controller_wants_rotation(pipeline->controller, pipeline->active);
	int r;

	if (controller_holds_back_load(pipeline->controller, attempt))
		return -EAGAIN;
	if (!cause)
		return 0;

	r = controller_must_stall(pipeline->controller) ? -EAGAIN : rotate(pipeline, cause);
	return attempt->may_overfill && (r == -EAGAIN || r == -ENOSPC) ? 0 : r;
}

/* Cheaper than an atomic addition, and enough for a counter with one writer. */
static void count(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

static void note_written(struct pipeline *pipeline, const struct lsm_batch *batch,
			 struct write_attempt *attempt) REQUIRES(pipeline->mutex)
{
	uint64_t bytes = atomic_load_explicit(&pipeline->active->bytes, memory_order_relaxed);

	count(&pipeline->batches, 1);
	count(&pipeline->user_bytes, batch->user_bytes);
	if (batch->frames.size > 0) {
		count(&pipeline->value_raw_bytes, batch->frames_raw_size);
		count(&pipeline->value_stored_bytes, batch->frames.size);
	}

	pipeline->bytes_since_write_back += attempt->size;
	if (pipeline->bytes_since_write_back >= WRITE_BACK_SIZE) {
		pipeline->bytes_since_write_back = 0;
		controller_request_write_back(pipeline->controller);
	}

	if (attempt->size < BULK_SIZE_MIN)
		pipeline->stretch_bytes += batch->body.size;
	attempt->filled_stretch = pipeline->stretch_bytes >= SYNC_STRETCH_SIZE;
	if (attempt->filled_stretch)
		pipeline->stretch_bytes = 0;

	attempt->filled_step = bytes - pipeline->paced_bytes >=
			       env_tuned(pipeline->env)->memtable_size / PACE_STEPS_PER_MEMTABLE;
	if (attempt->filled_step)
		pipeline->paced_bytes = bytes;
}

static void describe_active(struct pipeline *pipeline, struct write_attempt *attempt)
	REQUIRES(pipeline->mutex)
{
	attempt->seq = version_set_sequence(pipeline->versions);
	attempt->unflushed_bytes = pipeline->active->log_bytes;
}

/* Only under the mutex, since another batch may get the number of one that was refused. */
static void tell_sequence(const struct write_attempt *attempt, uint64_t seq)
{
	if (attempt->sequence)
		*attempt->sequence = seq;
}

/* -EAGAIN if background work must catch up first. */
static int commit(struct pipeline *pipeline, struct lsm_batch *batch, struct log_batch *entry,
		  struct write_attempt *attempt) REQUIRES(pipeline->mutex)
{
	int r = env_writable(pipeline->env) ?: make_room_in_memtables(pipeline, attempt);

	describe_active(pipeline, attempt);
	if (r == 0 && batch->validate)
		r = batch->validate(batch);
	if (r < 0)
		return r;

	entry->class = attempt->class;
	entry->record.seq = attempt->seq + 1;
	tell_sequence(attempt, attempt->seq + entry->op_count);
	r = log_append(version_set_log(pipeline->versions), entry);
	if (r < 0) {
		attempt->buffered_bytes = entry->buffered_bytes;
		tell_sequence(attempt, 0);
		return r;
	}

	/* The batch is in the log and cannot be taken back, yet it must not be seen in part. */
	r = memtable_set_apply(pipeline->active, &entry->record, entry->segment);
	if (r < 0)
		return env_fail(pipeline->env, r, "adding a batch to the memtables");

	assert(pipeline->active->last_seq == attempt->seq + entry->op_count);
	version_set_publish(pipeline->versions, pipeline->active->last_seq);
	note_written(pipeline, batch, attempt);
	return 0;
}

/*
 * A mutex is not fair: a writer of one long batch after another would take it again before those
 * that it has woken. So they wait for it inside the turnstile, which a long batch must pass too.
 */
static int commit_in_turn(struct pipeline *pipeline, struct lsm_batch *batch,
			  struct log_batch *entry, struct write_attempt *attempt)
{
	bool is_long = entry->op_count >= LONG_BATCH_OPS_MIN;
	int r;

	spin_enter(&pipeline->spin);
	if (is_long || atomic_load_explicit(&pipeline->last_was_long, memory_order_relaxed)) {
		mutex_lock(&pipeline->turnstile);
		mutex_lock(&pipeline->mutex);
		mutex_unlock(&pipeline->turnstile);
	} else if (attempt->syncs) {
		mutex_lock_urgently(&pipeline->mutex);
	} else {
		mutex_lock(&pipeline->mutex);
	}

	atomic_store_explicit(&pipeline->last_was_long, is_long, memory_order_relaxed);
	r = commit(pipeline, batch, entry, attempt);
	mutex_unlock(&pipeline->mutex);
	spin_leave(&pipeline->spin);
	return r;
}

static int commit_under_control(struct pipeline *pipeline, struct lsm_batch *batch,
				struct log_batch *entry, struct write_attempt *attempt)
{
	int r;

	controller_admit(pipeline->controller, attempt);
	while ((r = commit_in_turn(pipeline, batch, entry, attempt)) < 0) {
		r = controller_relieve(pipeline->controller, attempt, r);
		if (r < 0)
			return r;
	}
	return 0;
}

int pipeline_write(struct pipeline *pipeline, struct lsm_batch *batch,
		   const struct lsm_write_options *options, bool may_stall)
{
	struct env *env = pipeline->env;
	enum lsm_durability durability = env->options.durability;
	struct log_batch entry = {
		.record = { .body = buffer_slice(&batch->body),
			    .frames_size = (uint32_t)batch->frames.size },
		.op_count = batch->op_count,
		.units = batch->frames.units,
		.unit_count = batch->frames.unit_count,
	};
	struct write_attempt attempt = {
		.size = RECORD_HEAD_SIZE + batch->body.size + batch->frames.size,
		.class = !batch->adds || (options && options->use_reserve) ? SPACE_FREEING
									   : SPACE_ORDINARY,
		.may_stall = may_stall,
		.sequence = options ? options->sequence : NULL,
	};
	int r = batch->error < 0 ? batch->error : buffer_status(&batch->body);

	if (options && CHECK_RESERVED(options, NULL) < 0)
		return -EINVAL;
	if (options && options->durability != LSM_DURABILITY_DEFAULT)
		durability = options->durability;
	if (r == 0)
		r = batch->env == env && durability <= LSM_DURABILITY_SYNC ? env_writable(env)
									   : -EINVAL;
	if (r < 0)
		return r;

	if (batch->op_count > 0) {
		r = batch_seal(batch, &entry);
		if (r < 0)
			return r;

		attempt.size += entry.record.overhead;
		attempt.syncs = durability == LSM_DURABILITY_SYNC;
		entry.may_wait = durability == LSM_DURABILITY_BUFFER;
		attempt.is_bulk_load = options && options->durability == LSM_DURABILITY_BUFFER &&
				       batch->op_count >= LONG_BATCH_OPS_MIN;
		r = may_stall ? commit_under_control(pipeline, batch, &entry, &attempt)
			      : commit_in_turn(pipeline, batch, &entry, &attempt);
		if (r < 0)
			return r;
		controller_note_written(pipeline->controller, &attempt);
	} else {
		attempt.seq = version_set_sequence(pipeline->versions);
	}

	if (durability == LSM_DURABILITY_SYNC)
		r = log_sync(version_set_log(pipeline->versions), attempt.seq + batch->op_count);
	if (r == -ENOSPC && batch->op_count > 0)
		return env_fail(env, r, "writing out buffered batches");
	if (r == 0)
		lsm_batch_clear(batch);
	return r;
}

uint64_t pipeline_sealed_seq(struct pipeline *pipeline)
{
	return pipeline->sealed_seq;
}

int pipeline_rotate(struct pipeline *pipeline, uint64_t seq, const char *cause)
{
	WITH_MUTEX(&pipeline->mutex);
	return pipeline->sealed_seq < seq ? rotate(pipeline, cause) : 0;
}

int pipeline_skip_to(struct pipeline *pipeline, uint64_t seq)
{
	WITH_MUTEX(&pipeline->mutex);
	pipeline->active->last_seq = seq;
	version_set_publish(pipeline->versions, seq);
	return rotate(pipeline, "a repair ends the log");
}

int pipeline_free_space(struct pipeline *pipeline, uint64_t size)
{
	struct write_attempt attempt = { .size = size, .class = SPACE_ORDINARY };

	mutex_lock(&pipeline->mutex);
	describe_active(pipeline, &attempt);
	mutex_unlock(&pipeline->mutex);
	return controller_free_space(pipeline->controller, &attempt);
}

int pipeline_pin(struct pipeline *pipeline, struct pin *pin)
{
	int r;

	mutex_lock(&pipeline->mutex);
	r = version_set_pin(pipeline->versions, pin);
	mutex_unlock(&pipeline->mutex);

	if (r == 0 && pin->sealed_end > 0)
		r = log_sync_sealed(version_set_log(pipeline->versions), pin->sealed_end);
	return r;
}

int pipeline_end_log(struct pipeline *pipeline, struct log_end *ret)
{
	struct log *log = version_set_log(pipeline->versions);
	struct log_end end = { 0 };
	int r = 0;

	WITH_MUTEX(&pipeline->mutex);
	end.last_seq = version_set_sequence(pipeline->versions);
	end.segment = pipeline->active->last_segment + (pipeline->active->last_seq > 0);
	if (log)
		r = log_seal(log, &end.segment);
	if (r < 0)
		return r;

	end.size = log ? log_sealed_size(log) : 0;
	*ret = end;
	return 0;
}

void pipeline_add_stats(struct pipeline *pipeline, struct lsm_stats *stats)
{
	stats->batches = pipeline->batches;
	stats->user_bytes = pipeline->user_bytes;
	stats->value_raw_bytes = pipeline->value_raw_bytes;
	stats->value_stored_bytes = pipeline->value_stored_bytes;
}
