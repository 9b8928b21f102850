/* The path of a batch: into the log, into the memtables, and then into sight. */
#include "db/batch.h"
#include "remote/continuous/pusher.h"

/* These keep the replay after a crash short, however little the memtables hold. */
#define LOG_BYTES_PER_MEMTABLE_BYTE 8
#define SEGMENTS_PER_GENERATION_MAX 64

#define WRITE_BACK_SIZE (4 * MIB)

/* How often a write tries for room that the host reports, and yet may refuse. */
#define FOUND_ROOM_TRIES 8
/* Likewise, while other writers get through: they may have taken it first. */
#define CONTESTED_ROOM_TRIES 256

int db_rotate(struct lsm *db)
{
	CLEANUP(generation_unrefp) struct generation *fresh = NULL;
	CLEANUP(view_unrefp) struct view *old = view_acquire(db, NULL);
	CLEANUP(freep) struct view *memory = NULL;
	struct generation *sealed = db->active;
	struct view *replaced;
	uint64_t segment;
	int r;

	if (sealed->last_seq == 0)
		return 0;
	if (old->generation_count == GENERATIONS_MAX)
		return -EAGAIN;

	memory = malloc(sizeof(*memory));
	r = memory ? log_seal(db->log, &segment) : -ENOMEM;
	if (r == 0)
		r = generation_new(db->tree_count, db->options.memtable_size, segment, &fresh);
	if (r < 0)
		return r;

	atomic_store(&sealed->end_segment, segment);
	pthread_mutex_lock(&db->mutex);
	replaced = view_install(db, TAKE(memory), &(struct view_change){ .newest = fresh });
	upkeep_note_rotation(db);
	pthread_mutex_unlock(&db->mutex);
	view_unref(replaced);

	db->active = fresh;
	fresh = sealed;
	return 0;
}

static bool active_is_full(const struct lsm *db)
{
	const struct generation *active = db->active;
	uint64_t limit = db->options.memtable_size;
	uint64_t early = atomic_load_explicit(&db->early_flush_bytes, memory_order_relaxed);

	/* Filling these too would take memory, and only put the stall off. */
	if (atomic_load_explicit(&db->flushes_queue, memory_order_relaxed))
		limit /= 4;
	if (early > 0 && active->log_bytes >= MAX(early, limit))
		return true;
	return atomic_load_explicit(&active->bytes, memory_order_relaxed) >= limit ||
	       active->log_bytes >= LOG_BYTES_PER_MEMTABLE_BYTE * limit ||
	       active->last_segment - active->first_segment >= SEGMENTS_PER_GENERATION_MAX;
}

/* For counters that only the holder of write_mutex changes. */
static void count(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

/* Whether the active memtables have grown by another step. */
static bool passes_step(struct lsm *db)
{
	struct generation *active = db->active;
	uint64_t bytes = atomic_load_explicit(&active->bytes, memory_order_relaxed);

	if (bytes - active->paced_bytes < db->options.memtable_size / PACE_STEPS_PER_MEMTABLE)
		return false;

	active->paced_bytes = bytes;
	return true;
}

/*
 * 1 if the writer is due for upkeep_pace(), else 0. -EAGAIN if upkeep must catch up
 * first, unless `overfill` lets the memtables grow instead.
 */
static int write_once(struct lsm *db, struct lsm_batch *batch, struct log_batch *entry,
		      bool overfill)
{
	int r;

	WITH_MUTEX(&db->write_mutex);
	r = db_writable(db);
	if (r == 0 && active_is_full(db)) {
		r = upkeep_is_behind(db) ? -EAGAIN : db_rotate(db);
		if (overfill && (r == -EAGAIN || r == -ENOSPC))
			r = 0;
	}
	if (r == 0 && batch->validate)
		r = batch->validate(batch);
	if (r < 0)
		return r;

	entry->record.seq = lsm_sequence(db) + 1;
	r = log_append(db->log, entry);
	if (r < 0)
		return r;

	/* The batch is in the log and cannot be taken back, yet it must not be seen in part. */
	r = generation_apply(db->active, &entry->record, entry->segment);
	if (r < 0)
		return context_fail(&db->context, r, "adding a batch to the memtables");

	atomic_store_explicit(&db->visible_seq, db->active->last_seq, memory_order_release);
	if (entry->class == SPACE_ORDINARY)
		atomic_store_explicit(&db->upkeep.futile_flushes, 0, memory_order_relaxed);
	count(&db->batches, 1);
	count(&db->user_bytes, batch->user_bytes);
	if (batch->frames_size > 0) {
		count(&db->value_raw_bytes, batch->frames_raw_size);
		count(&db->value_stored_bytes, batch->frames_size);
	}

	db->bytes_since_write_back += record_end(&entry->record) - entry->record.offset;
	if (db->bytes_since_write_back >= WRITE_BACK_SIZE) {
		db->bytes_since_write_back = 0;
		upkeep_request_write_back(db);
	}
	return passes_step(db);
}

static bool has_named_snapshots(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	return !list_empty(&db->snapshots.named);
}

/* Lets a batch that frees space take more of the reserve. False if it may take no more. */
static bool lower_floor(struct lsm *db, struct log_batch *entry)
{
	if (entry->class == SPACE_FREEING) {
		entry->class = SPACE_CORNERED;
		return true;
	}

	/* Under a snapshot it may free nothing, and the rest is needed once the snapshot is gone.
	 */
	if (entry->class != SPACE_CORNERED || has_named_snapshots(db) ||
	    space_accept_drain(db->context.space) < 0)
		return false;

	entry->class = SPACE_DRAINED;
	return true;
}

static int write_with_upkeep(struct lsm *db, struct lsm_batch *batch, struct log_batch *entry)
{
	uint64_t size = RECORD_HEAD_SIZE + batch->body.size + batch->frames_size;
	bool overfill = false, last_try = false;
	unsigned found = 0;

	if (db->remote.pusher && entry->class == SPACE_ORDINARY)
		pusher_pace(db);
	for (;;) {
		uint64_t seq = lsm_sequence(db);
		int r = write_once(db, batch, entry, overfill);

		if (r > 0) {
			upkeep_pace(db);
			return 0;
		}
		if (r == -EAGAIN) {
			r = upkeep_catch_up(db);
			/* Deletes go on when upkeep cannot, since they are the way out. */
			overfill = r < 0 && entry->class != SPACE_ORDINARY;
			if (r == 0 || overfill)
				continue;
		}
		if (r != -ENOSPC)
			return r;

		/* Deletes are flushed many at a time, since each alone may free nothing. */
		if ((last_try || !upkeep_has_backlog(db)) && lower_floor(db, entry)) {
			/* Upkeep tries harder for a batch that is cornered. */
			last_try &= entry->class != SPACE_CORNERED;
			continue;
		}
		if (last_try)
			return r;
		if (pusher_make_room(db, size))
			continue;

		/* Another writer may take what was freed, so go on for as long as anything is. */
		r = upkeep_free_space(db, size, entry->class);
		if (r < 0 && r != -ENOSPC)
			return r;
		found += r == ROOM_WAS_FOUND;
		last_try = r <= 0 || found >= (lsm_sequence(db) == seq ? FOUND_ROOM_TRIES
								       : CONTESTED_ROOM_TRIES);
	}
}

static int write_batch(struct lsm *db, struct lsm_batch *batch,
		       const struct lsm_write_options *options, bool may_stall)
{
	enum lsm_durability durability = db->options.durability;
	struct log_batch entry = {
		.record = { .body = buffer_slice(&batch->body),
			    .frames_size = (uint32_t)batch->frames_size },
		.op_count = batch->op_count,
		.units = batch->units,
		.unit_count = batch->unit_count,
	};
	int r = batch->error < 0 ? batch->error : buffer_status(&batch->body);

	if (options && CHECK_RESERVED(options, NULL) < 0)
		return -EINVAL;
	if (options && options->durability != LSM_DURABILITY_DEFAULT)
		durability = options->durability;
	if (r == 0)
		r = batch->db == db && durability <= LSM_DURABILITY_SYNC ? db_writable(db)
									 : -EINVAL;
	if (r < 0)
		return r;

	if (batch->op_count > 0) {
		entry.body_hash = hash_bytes(entry.record.body);
		entry.may_wait = durability == LSM_DURABILITY_BUFFER;
		if (!batch->adds || (options && options->use_reserve))
			entry.class = SPACE_FREEING;

		r = may_stall ? write_with_upkeep(db, batch, &entry)
			      : write_once(db, batch, &entry, false);
		if (r < 0)
			return r;
		r = 0;
	}

	if (durability == LSM_DURABILITY_SYNC)
		r = log_sync(db->log, batch->op_count > 0 ? entry.record.seq + batch->op_count - 1
							  : lsm_sequence(db));
	if (r == -ENOSPC && batch->op_count > 0)
		return context_fail(&db->context, r, "writing out buffered batches");
	if (r == 0)
		lsm_batch_clear(batch);
	return r;
}

int lsm_write(struct lsm *db, struct lsm_batch *batch, const struct lsm_write_options *options)
{
	uint64_t start_ns = db_timing_start(db);
	int r = write_batch(db, batch, options, true);

	db_timing_end(db, LSM_LATENCY_WRITE, start_ns);
	return r;
}

int lsm_try_write(struct lsm *db, struct lsm_batch *batch, const struct lsm_write_options *options)
{
	return write_batch(db, batch, options, false);
}

int lsm_put(struct lsm *db, unsigned tree, const void *key, size_t key_size, const void *value,
	    size_t value_size, const struct lsm_write_options *options)
{
	CLEANUP(batch_release) struct lsm_batch batch = { .db = db };

	lsm_batch_put_borrowed(&batch, tree, key, key_size, value, value_size);
	return lsm_write(db, &batch, options);
}

int lsm_delete(struct lsm *db, unsigned tree, const void *key, size_t key_size,
	       const struct lsm_write_options *options)
{
	CLEANUP(batch_release) struct lsm_batch batch = { .db = db };

	lsm_batch_delete(&batch, tree, key, key_size);
	return lsm_write(db, &batch, options);
}

int lsm_sync(struct lsm *db)
{
	return db->options.read_only ? 0 : log_sync(db->log, lsm_sequence(db));
}
