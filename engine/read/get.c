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
	const struct read_state *read_state = lookup->resolver.read_state;
	int r = 0;

	for (unsigned i = 0; i < read_state->memtable_set_count && r == 0; i++)
		r = lookup_memtable(lookup,
				    read_state->memtable_sets[i]->trees[lookup->resolver.tree]);

	if (r == 0 && read_state->version->losses.count > 0 && !lookup->ignores_losses)
		lookup->lost_seq =
			loss_list_stale_seq(&read_state->version->losses, lookup->resolver.tree,
					    lookup->key, lookup->seq);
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
		&lookup->resolver.read_state->version->trees[lookup->resolver.tree];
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

/* With 1, the caller owes the value a reference on the read state. */
static inline int look_up(struct lookup *lookup, struct lsm_value *ret)
{
	int r = env_check_key(lookup->resolver.read_state->env, lookup->resolver.tree,
			      lookup->key.size);

	if (r == 0)
		r = lookup_memtables(lookup);
	if (r == 0)
		r = lookup_tables(lookup);
	return r < 0 ? r : lookup_finish(lookup, ret);
}

int read_find_in(struct read_state *read_state, uint64_t seq, unsigned tree, struct slice key,
		 struct lsm_value *ret)
{
	CLEANUP(lookup_release)
	struct lookup lookup = { key, seq, .resolver = { read_state, .tree = tree } };
	int r = look_up(&lookup, ret);

	if (r > 0)
		ret->internal.view = read_state_ref(read_state);
	return r;
}

int read_find(struct version_set *versions, const struct lsm_snapshot *snapshot, unsigned tree,
	      struct slice key, struct lsm_value *ret)
{
	CLEANUP(read_state_unrefp) struct read_state *read_state = NULL;
	CLEANUP(lookup_release) struct lookup lookup = { .key = key };
	int r;

	if (snapshot && snapshot->versions != versions)
		return -EINVAL;

	read_state = read_state_acquire(versions, &lookup.seq);
	if (snapshot) {
		lookup.seq = snapshot->seq;
		lookup.ignores_losses = snapshot->ignores_losses;
	}
	lookup.resolver.read_state = read_state;
	lookup.resolver.tree = tree;

	r = look_up(&lookup, ret);
	if (r > 0)
		ret->internal.view = TAKE(read_state);
	return r;
}

int read_get(struct version_set *versions, const struct lsm_snapshot *snapshot, unsigned tree,
	     struct slice key, struct lsm_value *ret)
{
	struct lsm_value value;
	int r = read_find(versions, snapshot, tree, key, &value);

	return r > 0 ? value_deliver(&value, ret) : r;
}
