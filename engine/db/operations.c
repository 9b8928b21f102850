/* The public functions on keys, snapshots and background work, each handed to its component. */
#include "db/db_private.h"

#include "log/tamper.h"
#include "lsm_history.h"
#include "read/read.h"

/* These bracket a get or a write, and do nothing without `time_operations`. */
static uint64_t timing_start(const struct lsm *db)
{
	return db->env->options.time_operations ? env_now_ns(db->env) : 0;
}

static void timing_end(struct lsm *db, enum lsm_latency_kind kind, uint64_t start_ns)
{
	if (db->env->options.time_operations)
		env_note_latency(db->env, kind, env_now_ns(db->env) - start_ns);
}

/* ---- Reading ---- */

int lsm_find(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree, const void *key,
	     size_t key_size, struct lsm_value *ret)
{
	uint64_t start_ns = timing_start(db);
	int r = read_find(db->versions, snapshot, tree, slice_of(key, key_size), ret);

	timing_end(db, LSM_LATENCY_GET, start_ns);
	return r;
}

int lsm_get(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree, const void *key,
	    size_t key_size, struct lsm_value *ret)
{
	uint64_t start_ns = timing_start(db);
	int r = read_get(db->versions, snapshot, tree, slice_of(key, key_size), ret);

	timing_end(db, LSM_LATENCY_GET, start_ns);
	return r;
}

int lsm_multi_get(struct lsm *db, const struct lsm_snapshot *snapshot, const struct lsm_key *keys,
		  size_t count, struct lsm_value *values, int *results)
{
	return read_multi_get(db->versions, snapshot, keys, count, values, results);
}

int lsm_iter_new(struct lsm *db, unsigned tree, const struct lsm_iter_options *options,
		 struct lsm_iter **ret)
{
	return read_iter_new(db->versions, tree, options, ret);
}

int lsm_gather_new(struct lsm *db, struct lsm_gather **ret)
{
	return read_gather_new(db->env, ret);
}

int lsm_diff_new(struct lsm *db, unsigned tree, const struct lsm_snapshot *from,
		 const struct lsm_snapshot *to, struct lsm_diff **ret)
{
	return read_diff_new(db->versions, tree, from, to, ret);
}

int lsm_history_new(struct lsm *db, unsigned tree, struct lsm_history **ret)
{
	return read_history_new(db->versions, tree, ret);
}

/* ---- Writing ---- */

int lsm_batch_new(struct lsm *db, struct lsm_batch **ret)
{
	return batch_new(db->env, ret);
}

/* After a sync: if the log would not replay, a flush takes its place. */
static int flush_if_tampered(struct lsm *db)
{
	uint64_t segment = log_tampered_segment(db->log);

	if (segment == 0 || segment < version_set_counters(db->versions).replay_segment)
		return 0;
	return db_flush(db, "a segment of the log was cut short or deleted");
}

static int write_batch(struct lsm *db, struct lsm_batch *batch,
		       const struct lsm_write_options *options, bool may_stall)
{
	enum lsm_durability durability =
		options && options->durability ? options->durability : db->env->options.durability;
	int r = pipeline_write(db->pipeline, batch, options, may_stall);

	if (r < 0 || durability != LSM_DURABILITY_SYNC)
		return r;

	/* The batch has been applied, so it cannot simply be refused. */
	r = flush_if_tampered(db);
	return r < 0 ? env_fail(db->env, r, "saving the writes of a damaged log") : 0;
}

int lsm_write(struct lsm *db, struct lsm_batch *batch, const struct lsm_write_options *options)
{
	uint64_t start_ns = timing_start(db);
	int r = write_batch(db, batch, options, true);

	timing_end(db, LSM_LATENCY_WRITE, start_ns);
	return r;
}

int lsm_try_write(struct lsm *db, struct lsm_batch *batch, const struct lsm_write_options *options)
{
	return write_batch(db, batch, options, false);
}

int lsm_put(struct lsm *db, unsigned tree, const void *key, size_t key_size, const void *value,
	    size_t value_size, const struct lsm_write_options *options)
{
	CLEANUP(batch_release) struct lsm_batch batch = { .env = db->env };

	lsm_batch_put_borrowed(&batch, tree, key, key_size, value, value_size);
	return lsm_write(db, &batch, options);
}

int lsm_delete(struct lsm *db, unsigned tree, const void *key, size_t key_size,
	       const struct lsm_write_options *options)
{
	CLEANUP(batch_release) struct lsm_batch batch = { .env = db->env };

	lsm_batch_delete(&batch, tree, key, key_size);
	return lsm_write(db, &batch, options);
}

int lsm_sync(struct lsm *db)
{
	int r;

	if (!db->log)
		return 0;

	r = log_sync(db->log, lsm_sequence(db)) ?: flush_if_tampered(db);
	return r == 0 && log_take_lost_values(db->log) ? -EUCLEAN : r;
}

/* ---- Snapshots ---- */

int lsm_snapshot_new(struct lsm *db, struct lsm_snapshot **ret)
{
	return snapshot_new(db->versions, ret);
}

int lsm_snapshot_create_from(struct lsm *db, const char *name, uint32_t origin,
			     struct lsm_snapshot_info *ret)
{
	int r = snapshot_create(db->versions, name, origin, ret);

	if (r != -ENOSPC)
		return r;

	r = pipeline_free_space(db->pipeline, sizeof(*ret));
	return r < 0 && r != -ENOSPC ? r : snapshot_create(db->versions, name, origin, ret);
}

int lsm_snapshot_create(struct lsm *db, const char *name, struct lsm_snapshot_info *ret)
{
	return lsm_snapshot_create_from(db, name, 0, ret);
}

int lsm_snapshot_amend(struct lsm *db, const struct lsm_snapshot_info *wanted)
{
	int r = snapshot_amend(db->versions, wanted);

	/* Only that lets earlier releases read the store again. The change stands either way. */
	if (r > 0 && version_set_rewrite_manifest(db->versions) < 0)
		env_warn(db->env, "cannot rewrite the manifest");
	return MIN(r, 0);
}

int lsm_snapshot_delete(struct lsm *db, const char *name)
{
	return snapshot_delete(db->versions, name);
}

int lsm_snapshot_open(struct lsm *db, const char *name, struct lsm_snapshot **ret,
		      struct lsm_snapshot_info *info)
{
	return snapshot_open(db->versions, name, ret, info);
}

int lsm_snapshot_list(struct lsm *db, struct lsm_snapshot_info **ret, size_t *count)
{
	return snapshots_list_named(db->versions, ret, count);
}

/* ---- Background work ---- */

int db_flush(struct lsm *db, const char *cause)
{
	return scheduler_flush_all(db->scheduler, cause);
}

int lsm_flush(struct lsm *db)
{
	return db_flush(db, "a flush was asked for");
}

int lsm_compact(struct lsm *db)
{
	return scheduler_run_until_idle(db->scheduler, URGENCY_FULL,
					"a full compaction was asked for");
}

int lsm_settle(struct lsm *db)
{
	return scheduler_run_until_idle(db->scheduler, URGENCY_IDLE,
					"the store was asked to settle");
}

int lsm_step(struct lsm *db)
{
	return scheduler_step(db->scheduler);
}
