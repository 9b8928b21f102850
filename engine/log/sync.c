/* Making the log durable, by group commit: one caller leads a sync that serves all who wait. */
#include "log/log_private.h"

#include "base/deadline.h"

#include <assert.h>

/* The host goes on syncing a file that was deleted, though no later open will find it. */
static int check_in_place(struct log *log, const struct segment *segment)
{
	struct file_name name = file_name_of(FILE_SEGMENT, segment->number);
	int r = storage_check_in_place(log->env->storage, name.text, segment->file);

	if (r == -ESTALE)
		env_warn(log->env,
			 "the store, or its LOCK or %s, was deleted or replaced while in use; "
			 "copy out what can still be read before closing it",
			 name.text);
	return r;
}

/* Runs unlocked. Only this thread removes segments, and new ones go after `last`. */
static int sync_files(struct log *log, struct segment *first, const struct segment *last,
		      uint64_t seq)
{
	bool new_names = false;
	int r;

	for (struct segment *segment = first;; segment = segment_of(segment->link.next)) {
		if (segment->changed) {
			r = file_sync(segment->file);
			if (r == 0 && segment == last)
				r = check_in_place(log, segment);
			if (r < 0)
				return env_fail(log->env, r, "a sync of the log");
			tamper_check(log, segment, segment == last);
		}
		new_names |= segment->synced_size == 0;
		if (segment == last)
			break;
	}
	if (!new_names)
		return 0;

	r = env_sync_directory(log->env) ?: env_failure(log->env);
	if (r == 0)
		witness_advance(&log->witness, log->env,
				address_of(last->number, last->syncing_size), seq);
	return r;
}

static void note_synced(struct log *log, const struct segment *last) REQUIRES(log->mutex)
{
	for (bool done = false; !done;) {
		struct segment *segment = segment_of(log->segments.next);

		done = segment == last;
		segment->synced_size = segment->syncing_size;
		if (segment != log->head && segment->synced_size == segment->size && !segment->cut)
			segment_free(segment);
	}
}

/* Makes all that was appended durable. Drops the mutex meanwhile. */
static int lead_sync(struct log *log, bool may_pad) REQUIRES(log->mutex)
{
	uint64_t seq = log->appended_seq, start_ns, end_ns;
	struct segment *first, *last;
	int r;

	assert(!log->syncing);

	r = log_drain(log, SPACE_MAINTENANCE);
	if (r == 0 && may_pad)
		r = tail_prepare_sync(log, env_now_ns(log->env));
	if (r < 0 || list_empty(&log->segments))
		return r;

	first = segment_of(log->segments.next);
	last = segment_of(log->segments.prev);
	list_for_each(link, &log->segments) {
		struct segment *segment = segment_of(link);

		segment->syncing_size = segment->size;
		segment->syncing_landmarks = segment->landmarks;
		segment->landmarks.frames = 0;
		segment->changed = segment->synced_size < segment->size || segment->cut;
		segment->cut = false;
	}

	log->syncing = true;
	sync_group_begin(&log->group, seq, env_now_ns(log->env));
	mutex_unlock(&log->mutex);
	start_ns = env_now_ns(log->env);
	r = sync_files(log, first, last, seq);
	end_ns = env_now_ns(log->env);
	env_note_latency(log->env, LSM_LATENCY_SYNC, end_ns - start_ns);
	mutex_lock_urgently(&log->mutex);
	log->syncing = false;
	sync_group_end(&log->group, start_ns, end_ns);
	pthread_cond_broadcast(&log->synced);

	/* The host reports a failure to one sync only, perhaps another thread's undo. */
	if (r == 0)
		r = env_failure(log->env);
	if (r < 0)
		return r;

	log->durable_seq = seq;
	log->durable_address = address_of(last->number, last->syncing_size);
	log->syncs++;
	note_synced(log, last);
	return 0;
}

/* Returns when `seq` is durable, or it falls to this thread to sync. */
static void await_turn(struct log *log, uint64_t seq) REQUIRES(log->mutex)
{
	struct sync_group *group = &log->group;
	bool leading = false;

	sync_group_join(group, seq);
	while (log->durable_seq < seq) {
		uint64_t patience_ns = sync_group_patience_ns(group, env_now_ns(log->env));

		if (!log->syncing && (leading || patience_ns == 0))
			return;

		if (log->syncing || group->has_leader) {
			pthread_cond_wait(&log->synced, &log->mutex);
		} else {
			struct timespec deadline = real_time_after(patience_ns);

			leading = group->has_leader = true;
			pthread_cond_timedwait(&log->synced, &log->mutex, &deadline);
		}
	}
}

static int sync_in_turn(struct log *log, uint64_t seq) REQUIRES(log->mutex)
{
	int r;

	await_turn(log, seq);

	r = env_failure(log->env);
	if (r == 0 && log->durable_seq >= seq)
		return log_append_sync_marker(log); /* a flush's sync leaves none */
	if (r == 0)
		r = lead_sync(log, true);

	/* If no sync began, those who counted on this thread must go on without it. */
	if (log->group.has_leader) {
		log->group = (struct sync_group){ .begun_seq = log->group.begun_seq };
		pthread_cond_broadcast(&log->synced);
	}
	return r < 0 ? r : log_append_sync_marker(log);
}

int log_sync(struct log *log, uint64_t seq)
{
	int r;

	mutex_lock_urgently(&log->mutex);
	r = sync_in_turn(log, seq);
	mutex_unlock(&log->mutex);
	return r;
}

void log_admit_bulk(struct log *log, uint64_t size)
{
	WITH_MUTEX(&log->mutex);
	uint64_t seq = log->group.begun_seq;

	if (!log->syncing || sync_group_admit(&log->group, size))
		return;

	while (log->syncing && log->group.begun_seq == seq)
		pthread_cond_wait(&log->synced, &log->mutex);
	log->group.backlog += size;
}

/* Goes by segment, not by seq: a sealed one may end in a sync marker, or hold no batch. */
int log_sync_sealed(struct log *log, uint64_t end_segment)
{
	int r;

	WITH_MUTEX(&log->mutex);
	while ((r = env_failure(log->env)) == 0 && !list_empty(&log->segments) &&
	       segment_of(log->segments.next)->number < end_segment) {
		if (log->syncing)
			pthread_cond_wait(&log->synced, &log->mutex);
		else if ((r = lead_sync(log, false)) < 0)
			break;
	}
	return r;
}

void log_forget(struct log *log, uint64_t seq)
{
	WITH_MUTEX(&log->mutex);
	log->sync_marker_seq = MAX(log->sync_marker_seq, seq);
}

void log_retire_witness(struct log *log, uint64_t replay_segment)
{
	WITH_MUTEX(&log->mutex);
	if (!log->syncing && address_segment(log->witness.address) < replay_segment)
		witness_remove(&log->witness, log->env);
}

int log_quiesce(struct log *log)
{
	const struct segment *last;
	int r;

	WITH_MUTEX(&log->mutex);
	while (log->syncing)
		pthread_cond_wait(&log->synced, &log->mutex);

	r = env_failure(log->env);
	if (r == 0)
		r = log_append_sync_marker(log);
	if (r < 0 || list_empty(&log->segments))
		return r;

	last = segment_of(log->segments.prev);
	if (last->synced_size == last->size && log->pending.size == 0)
		return 0;

	r = lead_sync(log, false);
	if (r == 0)
		r = log_append_sync_marker(log);
	return r < 0 ? r : 1;
}
