#include "read/lookup.h"

static void note_cover(struct lookup *lookup, struct cover cover)
{
	lookup->delete_seq = MAX(lookup->delete_seq, cover.delete_seq);
	lookup->lost_seq = MAX(lookup->lost_seq, cover.lost_seq);
}

static int take_version(struct lookup *lookup, const struct entry *entry)
{
	int r;

	if (entry->seq > lookup->seq)
		return 0;
	if (entry->seq <= MAX(lookup->delete_seq, lookup->lost_seq))
		return 1;

	r = resolver_feed(&lookup->resolver, entry);
	if (r > 0) {
		lookup->settled = true;
		lookup->entry = *entry;
	}
	return r;
}

int lookup_memtable(struct lookup *lookup, const struct memtable *memtable)
{
	note_cover(lookup, memtable_cover(memtable, lookup->key, lookup->seq));

	for (const struct memtable_version *version = memtable_find(memtable, lookup->key); version;
	     version = memtable_version_older(version)) {
		struct entry entry;
		int r;

		memtable_version_read(version, &entry);
		r = take_version(lookup, &entry);
		if (r != 0)
			return r;
	}
	return lookup->delete_seq > 0;
}

int lookup_memtables(struct lookup *lookup)
{
	const struct view *view = lookup->resolver.view;
	int r = 0;

	for (unsigned i = 0; i < view->generation_count && r == 0; i++)
		r = lookup_memtable(lookup, view->generations[i]->trees[lookup->resolver.tree]);

	if (r == 0 && view->version->losses.count > 0 && !lookup->ignores_losses)
		lookup->lost_seq = loss_list_stale_seq(
			&view->version->losses, lookup->resolver.tree, lookup->key, lookup->seq);
	return r;
}

int lookup_enter_table(struct lookup *lookup, struct table_handle *handle, struct table **ret)
{
	int r = table_handle_open(handle, ret);

	if (r == 0 && handle->summary.fragments > 0)
		note_cover(lookup,
			   fragments_cover(table_fragments(*ret), lookup->key, lookup->seq));
	return r;
}

int lookup_take_hit(struct lookup *lookup, int found, struct table_hit *hit)
{
	int r;

	if (found <= 0)
		return found < 0 ? found : lookup->delete_seq > 0;

	while ((r = take_version(lookup, &hit->entry)) == 0 && (r = table_hit_older(hit)) > 0)
		;

	if (lookup->settled)
		lookup->block = hit->block;
	else
		block_unref(hit->block);
	return r != 0 ? r : lookup->delete_seq > 0;
}

int lookup_tables(struct lookup *lookup)
{
	const struct tree_runs *runs =
		&lookup->resolver.view->version->trees[lookup->resolver.tree];
	uint64_t hash = runs->count > 0 ? filter_hash(lookup->key) : 0;
	int r = 0;

	for (size_t i = 0; i < runs->count && r == 0; i++) {
		struct table_handle *handle = run_find(&runs->runs[i], lookup->key);
		struct table_hit hit;
		struct table *table;

		if (!handle || table_is_after(handle, lookup->seq))
			continue;

		r = lookup_enter_table(lookup, handle, &table);
		if (r == 0)
			r = lookup_take_hit(lookup, table_get(table, lookup->key, hash, &hit),
					    &hit);
	}
	return r;
}

int lookup_finish(struct lookup *lookup, struct lsm_value *ret)
{
	int r;

	if (!lookup->settled && lookup->lost_seq > 0 && lookup->lost_seq >= lookup->delete_seq)
		return -EUCLEAN;

	r = resolver_finish(&lookup->resolver, lookup->settled ? &lookup->entry : NULL, ret);
	if (r > 0) {
		ret->internal.block = TAKE(lookup->block);
		ret->internal.heap = TAKE(lookup->resolver.merged.data);
	}
	return r;
}

static int find(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree,
		struct slice key, struct lsm_value *ret)
{
	CLEANUP(view_unrefp) struct view *view = NULL;
	CLEANUP(lookup_release) struct lookup lookup = { .key = key };
	int r = snapshot && snapshot->db != db ? -EINVAL : db_check_key(db, tree, key.size);

	if (r < 0)
		return r;

	view = view_acquire(db, &lookup.seq);
	if (snapshot) {
		lookup.seq = snapshot->seq;
		lookup.ignores_losses = snapshot->ignores_losses;
	}
	lookup.resolver.view = view;
	lookup.resolver.tree = tree;

	r = lookup_memtables(&lookup);
	if (r == 0)
		r = lookup_tables(&lookup);
	if (r >= 0)
		r = lookup_finish(&lookup, ret);
	if (r > 0)
		ret->internal.view = TAKE(view);
	return r;
}

int lsm_find(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree, const void *key,
	     size_t key_size, struct lsm_value *ret)
{
	uint64_t start_ns = db_timing_start(db);
	int r = find(db, snapshot, tree, slice_of(key, key_size), ret);

	db_timing_end(db, LSM_LATENCY_GET, start_ns);
	return r;
}

int lsm_get(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree, const void *key,
	    size_t key_size, struct lsm_value *ret)
{
	uint64_t start_ns = db_timing_start(db);
	struct lsm_value value;
	int r = find(db, snapshot, tree, slice_of(key, key_size), &value);

	if (r > 0)
		r = value_deliver(&value, ret);
	db_timing_end(db, LSM_LATENCY_GET, start_ns);
	return r;
}
