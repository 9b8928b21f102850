/*
 * An open store.
 *
 * Its locks, in the order in which they are taken:
 *   upkeep.drive_mutex  one caller at a time runs upkeep to its end
 *   write_mutex         one batch at a time enters the log and the memtables
 *   commit_mutex        one edit at a time enters the manifest
 *   mutex               snapshots and the plans of upkeep; never held across I/O
 *   view_mutex          the present view, and the list of those that are held
 * Nothing waits for upkeep while it holds write_mutex or any later one.
 */
#pragma once

#include "base/lock.h"
#include "db/snapshot.h"
#include "db/view.h"
#include "log/log.h"
#include "manifest/manifest.h"
#include "remote/remote.h"
#include "upkeep/upkeep.h"

struct tree {
	struct tree_names names;
	const struct lsm_merge_operator *merge; /* NULL if there is none, or none was given */
	size_t prefix_size;
	size_t inline_threshold;
};

struct lsm {
	struct context context;
	struct lsm_options options; /* scaled to the capacity, and without the trees */
	struct tree trees[LSM_TREES_MAX];
	unsigned tree_count;
	struct features features;
	bool owns_storage, locked;
	bool unfinished; /* a pull is still making it, and holds the lock */
	struct remote remote;
	struct value_store *values;
	struct rate_limiter *limiter;

	pthread_mutex_t write_mutex;
	struct log *log; /* NULL if read-only */
	struct generation *active;
	uint64_t bytes_since_write_back;
	_Atomic uint64_t early_flush_bytes; /* of the log, if not 0; set by reclamation */
	_Atomic uint64_t visible_seq;
	_Atomic uint64_t batches, user_bytes, value_raw_bytes, value_stored_bytes;

	pthread_mutex_t commit_mutex;
	struct manifest *manifest; /* NULL if read-only */
	struct counters counters;  /* as committed; changed under `mutex` too */
	_Atomic uint64_t next_file;
	_Atomic uint64_t edits, snapshot_edits; /* since the open */

	pthread_mutex_t mutex;
	struct snapshots snapshots;
	struct upkeep upkeep;
	struct lsm_stats stats; /* only upkeep's counters */

	pthread_mutex_t view_mutex;
	struct view *view; /* changed under `mutex` too */
	struct list views;
	atomic_bool flushes_queue; /* it has as many generations as there may be */

	struct histogram latencies[LATENCY_KINDS];
};

/* 0, or why the store takes no writes. */
static inline int db_writable(const struct lsm *db)
{
	return db->options.read_only ? -EROFS : context_failure(&db->context);
}

/* After a failed sync, the host's cache may hold the only copy of what was written. */
static inline bool db_drops_behind(const struct lsm *db)
{
	return db->options.drop_behind && context_failure(&db->context) == 0;
}

/* These bracket a get or a write, and do nothing without `time_operations`. */
static inline uint64_t db_timing_start(const struct lsm *db)
{
	return db->options.time_operations ? context_now_ns(&db->context) : 0;
}

static inline void db_timing_end(struct lsm *db, enum lsm_latency_kind kind, uint64_t start_ns)
{
	if (db->options.time_operations)
		histogram_add(&db->latencies[kind], context_now_ns(&db->context) - start_ns);
}

/*
 * Seals the active memtables for flushing, if they hold anything: 0, or
 * -EAGAIN if too many wait already. Under write_mutex.
 */
MUST_CHECK int db_rotate(struct lsm *db);

/* -EINVAL unless the `reserved` field of `options` is all zeros. `error` may be NULL. */
#define CHECK_RESERVED(options, error)                                                             \
	check_reserved((options)->reserved, ARRAY_SIZE((options)->reserved), (error))
MUST_CHECK int check_reserved(const uint64_t *words, size_t count, struct lsm_error *error);

/* Shrinks the sizes to suit a store that can never exceed `total` bytes. */
void options_scale(struct lsm_options *options, uint64_t total);

/* The space that is kept for a flush, a compaction or a rewrite. */
uint64_t options_reserve(const struct lsm_options *options);

/* Creates the store or recovers it, and installs its first view. */
MUST_CHECK int db_recover(struct lsm *db, const struct lsm_options *given, struct lsm_error *error);
