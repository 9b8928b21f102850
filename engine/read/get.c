/* Looks one key up, from the newest memtable to the oldest run. */
#include "read/resolver.h"

struct lookup {
	struct slice key;
	uint64_t seq;
	struct resolver resolver;
	/* The newest range delete and lost range met so far. Both hide what is not newer. */
	uint64_t delete_seq, lost_seq;

	bool settled; /* by `entry` */
	struct entry entry;
	struct block *block; /* that `entry` lies in */
};

static void lookup_release(struct lookup *lookup)
{
	block_unrefp(&lookup->block);
	resolver_release(&lookup->resolver);
}

static void note_cover(struct lookup *lookup, struct cover cover)
{
	lookup->delete_seq = MAX(lookup->delete_seq, cover.delete_seq);
	lookup->lost_seq = MAX(lookup->lost_seq, cover.lost_seq);
}

/* Each step returns 1 when nothing older matters, and 0 to go on. */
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

static int search_memtable(struct lookup *lookup, const struct memtable *memtable)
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

static int search_table(struct lookup *lookup, struct table_handle *handle, uint64_t hash)
{
	struct table_hit hit;
	struct table *table;
	int r;

	r = table_handle_open(handle, &table);
	if (r < 0)
		return r;
	if (handle->summary.fragments > 0)
		note_cover(lookup,
			   fragments_cover(table_fragments(table), lookup->key, lookup->seq));

	r = table_get(table, lookup->key, hash, &hit);
	if (r <= 0)
		return r < 0 ? r : lookup->delete_seq > 0;

	while ((r = take_version(lookup, &hit.entry)) == 0 && (r = table_hit_older(&hit)) > 0)
		;

	if (lookup->settled)
		lookup->block = hit.block;
	else
		block_unref(hit.block);
	return r != 0 ? r : lookup->delete_seq > 0;
}

static int search(struct lookup *lookup, const struct view *view, unsigned tree)
{
	const struct tree_runs *runs = &view->version->trees[tree];
	uint64_t hash;
	int r = 0;

	for (unsigned i = 0; i < view->generation_count && r == 0; i++)
		r = search_memtable(lookup, view->generations[i]->trees[tree]);

	hash = r == 0 && runs->count > 0 ? filter_hash(lookup->key) : 0;
	for (size_t i = 0; i < runs->count && r == 0; i++) {
		struct table_handle *handle = run_find(&runs->runs[i], lookup->key);

		if (handle)
			r = search_table(lookup, handle, hash);
	}
	if (r >= 0 && !lookup->settled && lookup->lost_seq > 0 &&
	    lookup->lost_seq >= lookup->delete_seq)
		return -EUCLEAN;
	return r;
}

int lsm_find(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree, const void *key,
	     size_t key_size, struct lsm_value *ret)
{
	CLEANUP(view_unrefp) struct view *view = NULL;
	CLEANUP(lookup_release) struct lookup lookup = { .key = slice_of(key, key_size) };
	int r;

	if (tree >= db->tree_count || (snapshot && snapshot->db != db))
		return -EINVAL;
	if (key_size > LSM_KEY_MAX)
		return -ENAMETOOLONG;

	view = view_acquire(db, &lookup.seq);
	if (snapshot)
		lookup.seq = snapshot->seq;
	lookup.resolver.view = view;
	lookup.resolver.tree = tree;

	r = search(&lookup, view, tree);
	if (r >= 0)
		r = resolver_finish(&lookup.resolver, lookup.settled ? &lookup.entry : NULL, ret);
	if (r <= 0)
		return r;

	ret->internal.view = TAKE(view);
	ret->internal.block = TAKE(lookup.block);
	ret->internal.heap = TAKE(lookup.resolver.merged.data);
	return 1;
}

int lsm_get(struct lsm *db, const struct lsm_snapshot *snapshot, unsigned tree, const void *key,
	    size_t key_size, struct lsm_value *ret)
{
	struct lsm_value value;
	int r = lsm_find(db, snapshot, tree, key, key_size, &value);

	if (r <= 0)
		return r;

	r = value_load(&value);
	if (r < 0) {
		lsm_value_release(&value);
		return r;
	}
	*ret = value;
	return 1;
}
