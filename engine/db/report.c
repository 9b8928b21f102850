/* What a store tells about itself. */
#include "db/db.h"
#include "remote/continuous/pusher.h"
#include "stats/amplification.h"

int lsm_failure(struct lsm *db)
{
	return context_failure(&db->context);
}

unsigned lsm_tree_count(struct lsm *db)
{
	return db->tree_count;
}

const char *lsm_tree_name(struct lsm *db, unsigned tree)
{
	return tree < db->tree_count ? db->trees[tree].names.name : NULL;
}

uint64_t lsm_sequence(struct lsm *db)
{
	return atomic_load_explicit(&db->visible_seq, memory_order_acquire);
}

int lsm_space(struct lsm *db, struct lsm_space *ret)
{
	int r = space_report(db->context.space, ret);

	if (r == 0)
		pusher_adjust_space(db, ret);
	return r;
}

void lsm_stats(struct lsm *db, struct lsm_stats *ret)
{
	CLEANUP(view_unrefp) struct view *view = view_acquire(db, NULL);
	struct cache_stats cache;

	pthread_mutex_lock(&db->mutex);
	*ret = db->stats;
	pthread_mutex_unlock(&db->mutex);

	ret->batches = atomic_load(&db->batches);
	ret->user_bytes = atomic_load(&db->user_bytes);
	ret->value_raw_bytes = atomic_load(&db->value_raw_bytes);
	ret->value_stored_bytes = atomic_load(&db->value_stored_bytes);
	if (db->log)
		log_stats(db->log, ret);

	cache_stats(db->context.cache, &cache);
	ret->cache_hits = cache.hits;
	ret->cache_misses = cache.misses;
	ret->cache_bytes = cache.bytes;
	ret->filter_probes = cache.filter_probes;
	ret->filter_negatives = cache.filter_negatives;

	value_store_totals(db->values, &ret->value_files, &ret->value_bytes);
	for (unsigned i = 0; i < view->generation_count; i++)
		ret->memtable_bytes += atomic_load(&view->generations[i]->bytes);
	for (size_t i = 0; i < view->version->table_count; i++) {
		const struct placed_table *table = &view->version->tables[i];

		ret->levels[table->placement.level].tables++;
		ret->levels[table->placement.level].bytes += table_handle_size(table->handle);
	}
	stats_add_amplification(ret, view);
}

int lsm_latency(struct lsm *db, enum lsm_latency_kind kind, struct lsm_histogram *ret)
{
	if ((unsigned)kind >= LATENCY_KINDS)
		return -EINVAL;

	histogram_read(&db->latencies[kind], ret);
	return 0;
}
