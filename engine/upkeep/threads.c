/* The store's own threads: a timer, one that flushes, and those that compact and reclaim. */
#include "upkeep/jobs.h"

#include "base/deadline.h"
#include "base/thread.h"

#define BACKOFF_MIN_NS NS_PER_S
#define BACKOFF_MAX_NS (16 * NS_PER_S)

void upkeep_init(struct lsm *db)
{
	struct upkeep *upkeep = &db->upkeep;

	pthread_mutex_init(&upkeep->drive_mutex, NULL);
	pthread_cond_init(&upkeep->changed, NULL);
	cond_init_monotonic(&upkeep->timer_wake);
	list_init(&upkeep->compactions);
}

void upkeep_note_rotation(struct lsm *db)
{
	db->upkeep.sealed_seq = lsm_sequence(db);
	db->upkeep.flush_at_ns = 0;
	upkeep_signal(&db->upkeep);
}

void upkeep_request_write_back(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	db->upkeep.write_back_wanted = true;
	pthread_cond_signal(&db->upkeep.timer_wake);
}

bool upkeep_is_settled(struct lsm *db)
{
	WITH_MUTEX(&db->mutex);
	const struct upkeep *upkeep = &db->upkeep;
	const struct version *version = db->view->version;

	for (size_t i = 0; i < version->table_count; i++)
		if (version->tables[i].handle->rewrite ||
		    version->tables[i].handle->sink_level > version->tables[i].placement.level)
			return false;

	return db->counters.last_seq == lsm_sequence(db) && !upkeep->survey_due &&
	       upkeep->surveyed_at >= URGENCY_IDLE && upkeep->log_bytes_dropped == 0 &&
	       !upkeep->flushed && !upkeep->reclaim_due && upkeep->reclaimed_at >= URGENCY_IDLE &&
	       !views_were_released(db);
}

/* Runs `job` whenever something changes, for as long as it finds work. */
static void serve(struct lsm *db, int (*job)(struct lsm *db), struct backoff *backoff,
		  const char *what)
{
	struct upkeep *upkeep = &db->upkeep;

	WITH_MUTEX(&db->mutex);
	while (!upkeep_is_stopping(upkeep)) {
		uint64_t changes = upkeep->changes;
		int r = context_now_ns(&db->context) >= backoff->until_ns ? job(db) : 0;

		if (r > 0)
			backoff->delay_ns = 0;
		if (r < 0 && r != -ECANCELED && db_writable(db) == 0) {
			if (backoff->delay_ns < BACKOFF_MAX_NS && r != -ENOSPC)
				context_warn(&db->context, "%s failed, and will be tried again: %s",
					     what, lsm_strerror(r));
			backoff->delay_ns =
				MIN(2 * backoff->delay_ns ?: BACKOFF_MIN_NS, BACKOFF_MAX_NS);
			backoff->until_ns = context_now_ns(&db->context) + backoff->delay_ns;
		}
		if (r <= 0 && changes == upkeep->changes && !upkeep_is_stopping(upkeep))
			pthread_cond_wait(&upkeep->changed, &db->mutex);
	}
}

static void *flush_thread(void *argument)
{
	struct lsm *db = argument;

	serve(db, job_flush, &db->upkeep.flush_backoff, "a flush");
	return NULL;
}

static void *work_thread(void *argument)
{
	struct lsm *db = argument;

	serve(db, job_any, &db->upkeep.work_backoff, "compaction or reclamation");
	return NULL;
}

static bool has_passed(struct timespec at)
{
	struct timespec now = real_time_after(0);

	return now.tv_sec > at.tv_sec || (now.tv_sec == at.tv_sec && now.tv_nsec >= at.tv_nsec);
}

static void *timer_thread(void *argument)
{
	struct lsm *db = argument;
	struct upkeep *upkeep = &db->upkeep;
	struct timespec next = real_time_after(upkeep_tick_interval_ns(db));

	WITH_MUTEX(&db->mutex);
	while (!upkeep_is_stopping(upkeep)) {
		if (has_passed(next)) {
			int r;

			next = real_time_after(upkeep_tick_interval_ns(db));
			r = upkeep_tick(db);
			if (r < 0 && r != -ENOSPC && db_writable(db) == 0)
				context_warn(&db->context, "a timed sync or flush failed: %s",
					     lsm_strerror(r));
			/* Time alone can make work due. */
			upkeep_signal(upkeep);
		} else if (upkeep->write_back_wanted) {
			bool more;

			upkeep->write_back_wanted = false;
			pthread_mutex_unlock(&db->mutex);
			more = log_write_back(db->log);
			if (db_drops_behind(db))
				log_uncache(db->log);
			pthread_mutex_lock(&db->mutex);
			upkeep->write_back_wanted |= more;
		} else {
			pthread_cond_timedwait(&upkeep->timer_wake, &db->mutex, &next);
		}
	}
	return NULL;
}

static int start_thread(struct lsm *db, void *(*function)(void *), const char *name)
{
	struct upkeep *upkeep = &db->upkeep;
	int r = quiet_thread_start(&upkeep->threads[upkeep->thread_count], function, db, name);

	if (r == 0)
		upkeep->thread_count++;
	return r;
}

int upkeep_start(struct lsm *db)
{
	struct upkeep *upkeep = &db->upkeep;
	int r;

	upkeep->sealed_seq = db->counters.last_seq;
	upkeep->seen_seq = lsm_sequence(db);
	upkeep->last_write_ns = context_now_ns(&db->context);
	upkeep->surveyed_at = upkeep->reclaimed_at = URGENCY_IDLE;
	if (!db->counters.settled) {
		upkeep->survey_due = true;
		upkeep->log_bytes_dropped = db->options.segment_size;
	}
	if (db->options.manual)
		return 0;

	r = start_thread(db, timer_thread, "lsm-timer");
	if (r == 0)
		r = start_thread(db, flush_thread, "lsm-flush");
	for (unsigned i = 0; i < db->options.compaction_threads && r == 0; i++)
		r = start_thread(db, work_thread, "lsm-compact");
	return r;
}

void upkeep_stop(struct lsm *db)
{
	struct upkeep *upkeep = &db->upkeep;

	pthread_mutex_lock(&db->mutex);
	atomic_store(&upkeep->stopping, true);
	upkeep_signal(upkeep);
	pthread_cond_signal(&upkeep->timer_wake);
	pthread_mutex_unlock(&db->mutex);

	if (db->limiter)
		rate_limiter_lift(db->limiter);
	while (upkeep->thread_count > 0)
		pthread_join(upkeep->threads[--upkeep->thread_count], NULL);
}

void upkeep_release(struct lsm *db)
{
	upkeep_stop(db);
	pthread_cond_destroy(&db->upkeep.timer_wake);
	pthread_cond_destroy(&db->upkeep.changed);
	pthread_mutex_destroy(&db->upkeep.drive_mutex);
}
