/* Upkeep that a caller waits for: it runs the jobs itself, unless another thread is at them. */
#include "remote/continuous/pusher.h"
#include "upkeep/jobs.h"

/* Deletes have an eighth of the reserve at first, so they are flushed twice within that. */
#define BACKLOGS_PER_RESERVE 16
#define FUTILE_FLUSHES_MAX 16

static bool level0_is_crowded(const struct lsm *db)
{
	return upkeep_level0_runs(db) >= LEVEL0_RUNS_TO_STALL;
}

bool upkeep_is_behind(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	return db->view->generation_count == GENERATIONS_MAX || level0_is_crowded(db);
}

static void await_change(struct lsm *db)
{
	pthread_cond_wait(&db->upkeep.changed, &db->mutex);
}

/* Sees one flush done, by this thread or another. */
static int flush_one(struct lsm *db)
{
	int r = job_flush(db);

	if (r == 0 && db->upkeep.flushing)
		await_change(db);
	return r < 0 ? r : 0;
}

/* Sees one compaction done: 1, or 0 if none is running and none can be. */
static int compact_one(struct lsm *db)
{
	uint64_t changes = db->upkeep.changes;
	int r = job_compact(db);

	if (r != 0)
		return r;
	if (list_empty(&db->upkeep.compactions))
		return db->upkeep.changes != changes;

	await_change(db);
	return 1;
}

int upkeep_catch_up(struct lsm *db)
{
	struct lsm_event event = { LSM_EVENT_STALL, .text = "memtables wait to be flushed" };
	uint64_t start_ns = context_now_ns(&db->context);
	int r = 0;

	pthread_mutex_lock(&db->mutex);
	while (r >= 0 && db->view->generation_count == GENERATIONS_MAX)
		r = flush_one(db);
	while (r >= 0 && level0_is_crowded(db)) {
		event.text = "level 0 waits to be compacted";
		/* Taking on a job of its own could keep this write waiting for longer than it must.
		 */
		if (!list_empty(&db->upkeep.compactions))
			await_change(db);
		else if ((r = compact_one(db)) == 0)
			r = -ENOSPC;
	}
	event.duration_ns = context_now_ns(&db->context) - start_ns;
	db->stats.stalls++;
	db->stats.stall_ns += event.duration_ns;
	pthread_mutex_unlock(&db->mutex);

	context_event(&db->context, &event);
	return r < 0 ? r : 0;
}

static int flush_through(struct lsm *db, uint64_t seq)
{
	int r = 0;

	WITH_MUTEX(&db->mutex);
	while (r == 0 && db->view->generation_count > 1 && db->counters.last_seq < seq)
		r = flush_one(db);
	return r;
}

int upkeep_flush_all(struct lsm *db)
{
	uint64_t seq = lsm_sequence(db);

	for (;;) {
		int sealed, r = db_writable(db);

		if (r < 0)
			return r;

		pthread_mutex_lock(&db->write_mutex);
		sealed = db->upkeep.sealed_seq < seq ? db_rotate(db) : 0;
		pthread_mutex_unlock(&db->write_mutex);

		r = flush_through(db, seq);
		if (r < 0 || sealed != -EAGAIN)
			return r < 0 ? r : sealed;
	}
}

bool upkeep_has_backlog(struct lsm *db)
{
	WITH_MUTEX(&db->write_mutex);
	return db->active->log_bytes >= options_reserve(&db->options) / BACKLOGS_PER_RESERVE;
}

/*
 * Only a flush shows what a delete frees. But when snapshots have kept all that was deleted
 * time and again, writes that are refused between deletes must not each cause another.
 */
static bool flushes_are_futile(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	return db->upkeep.futile_flushes >= FUTILE_FLUSHES_MAX &&
	       db->upkeep.futile_snapshot_edits == db->snapshot_edits &&
	       !list_empty(&db->snapshots.named);
}

static void note_futile_flush(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	db->upkeep.futile_flushes++;
	db->upkeep.futile_snapshot_edits = db->snapshot_edits;
}

static bool has_unsealed_writes(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	return db->upkeep.sealed_seq < lsm_sequence(db);
}

struct drive {
	struct lsm *db;
	enum urgency urgency;
	/* If `wanted` is not 0, the drive ends once `class` has that much room. */
	uint64_t wanted;
	enum space_class class;
	bool skips_active;  /* a flush of the active memtables would free nothing */
	uint64_t jobs_done; /* compactions and reclamations that it ran, or waited for */
};

static int has_room(const struct drive *drive)
{
	uint64_t room;
	int r;

	if (drive->wanted == 0)
		return 0;

	r = space_room(drive->db->context.space, drive->class, &room);
	return r < 0 ? r : room >= drive->wanted;
}

static int reclaim_step(struct lsm *db, enum urgency urgency)
{
	WITH_MUTEX(&db->mutex);
	while (db->upkeep.reclaiming)
		await_change(db);
	return job_reclaim(db, urgency, false);
}

static int survey_step(struct lsm *db, enum urgency urgency)
{
	WITH_MUTEX(&db->mutex);
	/* Marks on tables that are being replaced could be lost. */
	while (db->upkeep.surveying || !list_empty(&db->upkeep.compactions))
		await_change(db);
	return job_survey(db, urgency, false);
}

static int compact_step(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	return compact_one(db);
}

/* Each phase returns 1 once there is the room that was wanted. */
static int drive_reclamation(struct drive *drive, enum urgency urgency)
{
	int r;

	while ((r = has_room(drive)) == 0 && (r = reclaim_step(drive->db, urgency)) > 0)
		drive->jobs_done++;
	return r;
}

static int drive_flush(struct drive *drive)
{
	int r = drive->skips_active ? flush_through(drive->db, SEQ_MAX)
				    : upkeep_flush_all(drive->db);

	return r < 0 ? r : has_room(drive);
}

static int drive_compaction(struct drive *drive)
{
	int r = survey_step(drive->db, drive->urgency);

	if (r < 0)
		return r;

	while ((r = has_room(drive)) == 0 && (r = compact_step(drive->db)) > 0)
		drive->jobs_done++;
	return r;
}

/* From the cheapest gains to the dearest. A phase that lacks room may get it from a later one. */
static int drive_once(struct drive *drive)
{
	int flushed, compacted, r;

	r = drive->wanted > 0 ? drive_reclamation(drive, URGENCY_BUSY) : 0;
	if (r != 0 && r != -ENOSPC)
		return r;

	flushed = drive_flush(drive);
	if (flushed != 0 && flushed != -ENOSPC)
		return flushed;

	compacted = drive_compaction(drive);
	if (compacted != 0 && compacted != -ENOSPC)
		return compacted;

	r = drive_reclamation(drive, drive->urgency);
	return r ?: flushed ?: compacted;
}

static int run_drive(struct drive *drive)
{
	struct lsm *db = drive->db;
	uint64_t done_before;
	int r = db_writable(db);

	if (r < 0)
		return r;

	WITH_MUTEX(&db->upkeep.drive_mutex);
	do {
		done_before = drive->jobs_done;
		r = drive_once(drive);
	} while (drive->jobs_done > done_before && (r == -ENOSPC || (r == 0 && drive->wanted > 0)));
	return r;
}

int upkeep_free_space(struct lsm *db, uint64_t size, enum space_class class)
{
	struct drive drive = {
		.db = db,
		/* While deletes can go deeper, the dear gains wait, and are had in one pass. */
		.urgency = class == SPACE_FREEING ? URGENCY_BUSY : URGENCY_FULL,
		/* More than this write needs, or every write would be back for its own bytes. */
		.wanted = size + db->options.segment_size / 4,
		.class = class,
		.skips_active = class == SPACE_ORDINARY && flushes_are_futile(db) &&
				!upkeep_has_backlog(db),
	};
	bool flushes = !drive.skips_active && has_unsealed_writes(db);
	int r = run_drive(&drive);

	if (flushes && r <= 0)
		note_futile_flush(db);
	if (r < 0)
		return r;
	if (drive.jobs_done > 0)
		return ROOM_WAS_MADE;
	return r > 0 ? ROOM_WAS_FOUND : ROOM_NONE;
}

int lsm_flush(struct lsm *db)
{
	return upkeep_flush_all(db);
}

int lsm_compact(struct lsm *db)
{
	return run_drive(&(struct drive){ .db = db, .urgency = URGENCY_FULL });
}

int lsm_settle(struct lsm *db)
{
	return run_drive(&(struct drive){ .db = db, .urgency = URGENCY_IDLE });
}

int lsm_step(struct lsm *db)
{
	int r = db_writable(db);

	if (r < 0)
		return r == -EROFS && db->options.read_only ? 0 : r;

	pthread_mutex_lock(&db->mutex);
	r = upkeep_tick(db) ?: job_flush(db) ?: job_any(db);
	pthread_mutex_unlock(&db->mutex);
	return r ?: pusher_step(db);
}
