/*
 * Decides when the store syncs, flushes, compacts and reclaims. Any thread can
 * run any of these jobs: the store's own threads, a writer that is stalled or
 * out of space, or the caller of lsm_step(). The state is under the store's mutex.
 */
#pragma once

#include "base/list.h"
#include "file/space.h"

#include <pthread.h>
#include <stdatomic.h>

#define COMPACTION_THREADS_MAX 32
#define LEVEL0_RUNS_TO_STALL 12
#define PACE_STEPS_PER_MEMTABLE 128

/* How much rewriting a freed byte is worth. */
enum urgency {
	URGENCY_BUSY, /* writes are coming in */
	URGENCY_IDLE, /* none are, or room is getting short */
	URGENCY_FULL, /* a write found no room, or a full compaction was asked for */
};

/* The views that were held at some moment: the present one, and how many older. */
struct view_census {
	uint64_t serial;
	size_t older;
};

/* Keeps a job that fails from being tried again at once. */
struct backoff {
	uint64_t until_ns, delay_ns;
};

/* A job that ran out of room, and the circumstances in which it would do so again. */
struct setback {
	bool happened;
	uint64_t edits, snapshot_epoch;
	uint64_t room;
	uint64_t budget; /* what the next job of its kind may plan to write */
};

struct upkeep {
	pthread_mutex_t drive_mutex;
	pthread_cond_t changed; /* a job ended, or there may be a new one */
	uint64_t changes;       /* counts those */
	atomic_bool stopping;
	bool flushing;

	struct list compactions;
	unsigned next_tree, next_job;
	struct backoff flush_backoff, work_backoff;

	struct setback flush_setback, compaction_setback, reclaim_setback;
	unsigned attempts_running;
	uint64_t attempts_begun;

	/* Flushes that refused writes have caused in vain, since an ordinary write got through. */
	atomic_uint futile_flushes;
	uint64_t futile_snapshot_edits; /* the store's count of those, at the last of them */

	uint64_t survey_not_before_ns;
	bool surveying;
	bool survey_due; /* tables or snapshots changed since the last */
	enum urgency surveyed_at;

	/* Since the last census. A flush may let go of more than it can tell. */
	uint64_t log_bytes_dropped;
	bool flushed;

	struct view_census counted_views;
	uint64_t census_not_before_ns;
	bool reclaiming;
	bool reclaim_due; /* the last census may show work that is not done */
	enum urgency reclaimed_at;

	uint64_t level0_compaction_ns; /* how long the next one may take */
	uint64_t last_turn_ns;         /* of a writer that was slowed down */

	/* Kept by upkeep_tick(). */
	uint64_t seen_seq, last_write_ns;
	uint64_t flush_at_ns; /* 0 until the active memtables are seen to hold something */
	uint64_t sealed_seq;
	uint64_t next_sync_ns;

	pthread_cond_t timer_wake;
	pthread_t threads[COMPACTION_THREADS_MAX + 2];
	unsigned thread_count;
	bool write_back_wanted;
};

void upkeep_init(struct lsm *db);
/* For a recovered, writable store. Starts the threads, unless it is `manual`. */
MUST_CHECK int upkeep_start(struct lsm *db);
/* Cancels what can be cancelled, and waits for the threads. Flushes still work after it. */
void upkeep_stop(struct lsm *db);
void upkeep_release(struct lsm *db);

static inline bool upkeep_is_stopping(const struct upkeep *upkeep)
{
	return atomic_load_explicit(&upkeep->stopping, memory_order_relaxed);
}

/* Entries in tables may have died. Under the store's mutex. */
static inline void upkeep_note_garbage(struct upkeep *upkeep)
{
	upkeep->survey_due = true;
}

/* Memtables were sealed. Under the store's mutex and write_mutex. */
void upkeep_note_rotation(struct lsm *db);
void upkeep_request_write_back(struct lsm *db);

/* For a writer that has filled one more step of a memtable. It may sleep, so hold no lock. */
void upkeep_pace(struct lsm *db);

/* Whether writes must wait for upkeep before they fill more memtables. */
bool upkeep_is_behind(struct lsm *db);

/* Whether nothing is left to flush or to free, as far as an idle store would look. */
bool upkeep_is_settled(struct lsm *db);

/* Runs jobs, or waits for them, until upkeep_is_behind() no longer holds. */
MUST_CHECK int upkeep_catch_up(struct lsm *db);

/* Whether the log has grown enough since the last flush that another is worth its cost. */
bool upkeep_has_backlog(struct lsm *db);

enum room {
	ROOM_NONE,
	ROOM_WAS_FOUND, /* which proves little: a host may refuse writes and report free space */
	ROOM_WAS_MADE,
};

/* Frees space for a write of `size` bytes. Returns an `enum room`, or -errno. */
MUST_CHECK int upkeep_free_space(struct lsm *db, uint64_t size, enum space_class class);

/* Gets every earlier write into tables. */
MUST_CHECK int upkeep_flush_all(struct lsm *db);
