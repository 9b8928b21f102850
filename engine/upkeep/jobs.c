#include "upkeep/jobs.h"

#include "reclaim/reclaim.h"
#include "remote/continuous/pusher.h"
#include "upkeep/setback.h"

#define IDLE_AFTER_NS (3 * NS_PER_S)
/* Dead space is only found in tables, so memtables are flushed at this age however small. */
#define FLUSH_AFTER_NS (8 * NS_PER_S)
/* Looking for dead space takes at most this share of the time. */
#define SEARCH_DUTY 32
#define SEARCH_PAUSE_MIN_NS (NS_PER_S / 4)

void upkeep_signal(struct upkeep *upkeep)
{
	upkeep->changes++;
	pthread_cond_broadcast(&upkeep->changed);
}

static uint64_t now_ns(const struct lsm *db)
{
	return context_now_ns(&db->context);
}

static void announce(struct lsm *db, enum lsm_event_kind kind, const struct job_result *result,
		     uint64_t start_ns)
{
	struct lsm_event event = { kind, result->cause, now_ns(db) - start_ns, result->bytes_in,
				   result->bytes_out };

	context_event(&db->context, &event);
}

/* Drops the mutex, since it asks the host. */
static int find_room(struct lsm *db, enum space_class class, uint64_t *ret)
{
	int r;

	pthread_mutex_unlock(&db->mutex);
	r = space_room(db->context.space, class, ret);
	pthread_mutex_lock(&db->mutex);
	return r;
}

/*
 * A flush copies inline values, and their bytes in the log come back only by a
 * rewrite. So it must not take the room for one, if anything else can be freed.
 */
static int make_room_for_flush(struct lsm *db, uint64_t *room)
{
	uint64_t needed = db->view->generations[db->view->generation_count - 1]->bytes +
			  db->options.segment_size;
	int r;

	while ((r = find_room(db, SPACE_UPKEEP, room)) == 0 && *room < needed) {
		while (db->upkeep.reclaiming)
			pthread_cond_wait(&db->upkeep.changed, &db->mutex);

		r = job_reclaim(db, URGENCY_FULL, false);
		if (r <= 0)
			return r == -ECANCELED ? -ENOSPC : db_writable(db);
	}
	return r;
}

static int attempt_flush(struct lsm *db, uint64_t room, struct job_result *result)
{
	struct setback *setback = &db->upkeep.flush_setback;
	uint64_t start_ns = now_ns(db);
	struct job_attempt attempt;
	int r;

	/* It cannot be made smaller. */
	if (setback_holds(db, setback, room))
		return -ENOSPC;

	attempt = attempt_begin(db, setback, room);
	pthread_mutex_unlock(&db->mutex);
	r = flush_run(db, result);
	if (r == 0)
		announce(db, LSM_EVENT_FLUSH, result, start_ns);
	pthread_mutex_lock(&db->mutex);
	attempt_end(db, &attempt, r);
	return r;
}

int job_flush(struct lsm *db)
{
	struct job_result result = { .cause = "the memtables were sealed" };
	struct upkeep *upkeep = &db->upkeep;
	uint64_t room;
	int r = db_writable(db);

	if (r < 0 || upkeep->flushing || db->view->generation_count == 1)
		return r;

	upkeep->flushing = true;
	r = make_room_for_flush(db, &room) ?: attempt_flush(db, room, &result);
	upkeep->flushing = false;

	if (r == 0) {
		db->stats.flushes++;
		db->stats.flush_bytes += result.bytes_out;
		upkeep->log_bytes_dropped += result.log_bytes_dropped;
		upkeep->flushed = true;
		upkeep_note_garbage(upkeep);
	}
	upkeep_signal(upkeep);
	return r < 0 ? r : 1;
}

int job_compact(struct lsm *db)
{
	struct upkeep *upkeep = &db->upkeep;
	struct compaction compaction;
	struct job_result result = { 0 };
	struct job_attempt attempt;
	struct version *inputs;
	uint64_t room, budget, start_ns;
	int r = db_writable(db);

	if (r == 0)
		r = find_room(db, SPACE_UPKEEP, &room);
	if (r != 0)
		return r;

	budget = setback_budget(db, &upkeep->compaction_setback, room);
	r = compaction_pick(db, budget - budget / 8, &compaction);
	if (r <= 0)
		return r;

	attempt = attempt_begin(db, &upkeep->compaction_setback, room);
	list_append(&upkeep->compactions, &compaction.link);
	pthread_mutex_unlock(&db->mutex);
	start_ns = now_ns(db);
	r = compaction_run(db, &compaction, &result);
	if (r == 0)
		announce(db, LSM_EVENT_COMPACTION, &result, start_ns);

	/* It stays listed, with no keys, until its inputs are removed and their room is back. */
	pthread_mutex_lock(&db->mutex);
	if (r == 0 && compaction.inputs[0].placement.level == 0 && result.bytes_out > 0)
		upkeep->level0_compaction_ns =
			pace_estimate_ns(upkeep->level0_compaction_ns, now_ns(db) - start_ns);
	compaction.range = (struct key_range){ 0 };
	inputs = TAKE(compaction.version);
	pthread_mutex_unlock(&db->mutex);
	version_unref(inputs);
	pthread_mutex_lock(&db->mutex);
	attempt_end(db, &attempt, r);
	list_remove(&compaction.link);
	compaction_release(&compaction);

	if (r == 0) {
		db->stats.compactions += result.tables_moved == 0;
		db->stats.table_moves += result.tables_moved;
		db->stats.compaction_bytes += result.bytes_out;
		upkeep->log_bytes_dropped += result.log_bytes_dropped;
	}
	upkeep_signal(upkeep);
	return r < 0 ? r : 1;
}

static uint64_t next_search_ns(const struct lsm *db, uint64_t start_ns)
{
	uint64_t now = now_ns(db);

	return now + MAX((now - start_ns) * SEARCH_DUTY, SEARCH_PAUSE_MIN_NS);
}

int job_survey(struct lsm *db, enum urgency urgency, bool paced)
{
	struct upkeep *upkeep = &db->upkeep;
	uint64_t start_ns = now_ns(db);
	int r;

	if (upkeep->surveying || (!upkeep->survey_due && urgency <= upkeep->surveyed_at) ||
	    (paced && urgency <= upkeep->surveyed_at && start_ns < upkeep->survey_not_before_ns))
		return 0;

	upkeep->surveying = true;
	upkeep->survey_due = false;
	upkeep->surveyed_at = urgency;
	pthread_mutex_unlock(&db->mutex);
	r = survey_run(db, urgency);
	pthread_mutex_lock(&db->mutex);
	upkeep->surveying = false;
	upkeep->survey_not_before_ns = next_search_ns(db, start_ns);
	upkeep->survey_due |= r < 0;
	upkeep_signal(upkeep);
	return r < 0 ? r : 1;
}

bool views_were_released(struct lsm *db)
{
	const struct view_census *counted = &db->upkeep.counted_views;
	size_t older = 0;

	WITH_MUTEX(&db->view_mutex);
	list_for_each(link, &db->views)
		older += container_of(link, struct view, link)->serial < counted->serial;
	return older < counted->older;
}

static bool census_is_due(struct lsm *db, enum urgency urgency, bool paced)
{
	const struct upkeep *upkeep = &db->upkeep;

	/* A settled store is not counted at open, but the last dead bytes may be wanted after all.
	 */
	if (urgency == URGENCY_FULL && upkeep->counted_views.serial == 0)
		return true;
	if (paced && urgency <= upkeep->reclaimed_at && now_ns(db) < upkeep->census_not_before_ns)
		return false;
	if (urgency > URGENCY_BUSY && (upkeep->flushed || upkeep->log_bytes_dropped > 0))
		return true;
	return upkeep->log_bytes_dropped >= db->options.segment_size || views_were_released(db);
}

static int run_census(struct lsm *db)
{
	struct upkeep *upkeep = &db->upkeep;
	uint64_t dropped = upkeep->log_bytes_dropped, start_ns = now_ns(db);
	bool flushed = upkeep->flushed;
	struct view_census views;
	int r;

	upkeep->flushed = false;
	pthread_mutex_unlock(&db->mutex);
	r = reclaim_census(db, &views);
	pthread_mutex_lock(&db->mutex);
	upkeep->census_not_before_ns = next_search_ns(db, start_ns);
	if (r < 0) {
		upkeep->flushed |= flushed;
		return r;
	}

	upkeep->log_bytes_dropped -= dropped;
	upkeep->counted_views = views;
	upkeep->reclaim_due = true;
	return 1;
}

static int run_reclamation(struct lsm *db, enum urgency urgency)
{
	struct job_result result = { 0 };
	uint64_t room, start_ns = now_ns(db);
	struct job_attempt attempt;
	int r = find_room(db, SPACE_UPKEEP, &room);

	if (r == 0) {
		attempt = attempt_begin(db, &db->upkeep.reclaim_setback, room);
		pthread_mutex_unlock(&db->mutex);
		r = reclaim_run(db, urgency, attempt.budget, &result);
		if (r > 0 && result.bytes_in > 0)
			announce(db, LSM_EVENT_RECLAMATION, &result, start_ns);
		pthread_mutex_lock(&db->mutex);
		attempt_end(db, &attempt, r);
	}

	db->upkeep.reclaim_due = r != 0;
	if (r > 0 && result.bytes_in > 0) {
		db->stats.reclamations++;
		db->stats.reclamation_bytes += result.bytes_out;
		db->stats.reclaimed_bytes +=
			result.bytes_in - MIN(result.bytes_in, result.bytes_out);
	}
	return r;
}

int job_reclaim(struct lsm *db, enum urgency urgency, bool paced)
{
	struct upkeep *upkeep = &db->upkeep;
	bool census;
	int r = db_writable(db);

	if (r < 0 || upkeep->reclaiming)
		return r;

	census = census_is_due(db, urgency, paced);
	if (!census && !upkeep->reclaim_due && urgency <= upkeep->reclaimed_at && paced)
		return 0;

	upkeep->reclaiming = true;
	upkeep->reclaimed_at = urgency;
	r = census ? run_census(db) : 0;
	if (r >= 0)
		r = run_reclamation(db, urgency);
	upkeep->reclaiming = false;
	upkeep_signal(upkeep);
	return r;
}

int job_any(struct lsm *db)
{
	enum urgency urgency = URGENCY_BUSY;
	unsigned first;
	uint64_t room = 0;
	int r = db_writable(db);

	if (r == 0)
		r = find_room(db, SPACE_ORDINARY, &room);
	if (r < 0)
		return r;

	if (room < 4 * db->options.segment_size ||
	    (lsm_sequence(db) == db->upkeep.seen_seq &&
	     now_ns(db) - db->upkeep.last_write_ns >= IDLE_AFTER_NS))
		urgency = URGENCY_IDLE;

	first = db->upkeep.next_job++;
	/* They take turns, so that neither a busy nor a failing job starves the others. */
	for (unsigned tries = 0; tries < 3 && r <= 0; tries++) {
		unsigned turn = (first + tries) % 3;
		int done = turn == 0   ? job_compact(db)
			   : turn == 1 ? job_survey(db, urgency, true)
				       : job_reclaim(db, urgency, true);

		r = done ?: r;
	}
	return r;
}

uint64_t upkeep_tick_interval_ns(const struct lsm *db)
{
	/* A little early, so that the sync itself fits in the interval too. */
	uint64_t sync_ns = db->options.sync_interval_ms * NS_PER_MS / 5 * 4;

	return sync_ns > 0 ? MIN(sync_ns, NS_PER_S) : NS_PER_S;
}

static int sync_on_time(struct lsm *db)
{
	int log = log_quiesce(db->log), manifest = 0;

	/* A commit that is under way syncs the marks anyway. */
	if (log >= 0 && pthread_mutex_trylock(&db->commit_mutex) == 0) {
		manifest = manifest_quiesce(db->manifest);
		pthread_mutex_unlock(&db->commit_mutex);
	}
	return log < 0 || manifest == 0 ? log : manifest;
}

static int seal_old_memtables(struct lsm *db)
{
	WITH_MUTEX(&db->write_mutex);
	int r = upkeep_is_behind(db) ? -EAGAIN : db_rotate(db);

	return r == -EAGAIN ? 0 : r < 0 ? r : 1;
}

int upkeep_tick(struct lsm *db)
{
	struct upkeep *upkeep = &db->upkeep;
	uint64_t now = now_ns(db), seq = lsm_sequence(db);
	bool sync, seal;
	int r = db_writable(db);

	if (r < 0)
		return r;

	if (seq != upkeep->seen_seq) {
		upkeep->seen_seq = seq;
		upkeep->last_write_ns = now;
	}
	if (seq > upkeep->sealed_seq && upkeep->flush_at_ns == 0)
		upkeep->flush_at_ns = now + FLUSH_AFTER_NS;
	seal = upkeep->flush_at_ns > 0 && now >= upkeep->flush_at_ns;

	sync = db->options.sync_interval_ms > 0 && now >= upkeep->next_sync_ns;
	if (sync)
		upkeep->next_sync_ns = now + db->options.sync_interval_ms * NS_PER_MS / 5 * 4 -
				       upkeep_tick_interval_ns(db) / 2;

	pthread_mutex_unlock(&db->mutex);
	pusher_tick(db);
	if (sync)
		r = sync_on_time(db);
	if (seal && r >= 0)
		r = seal_old_memtables(db) ?: r;
	pthread_mutex_lock(&db->mutex);
	return r;
}
