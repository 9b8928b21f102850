/*
 * Finds writes that came after a transaction began. None vanishes without trace:
 * a merge keeps a key's newest version, and keeps deletes that hide nothing for
 * as long as an older transaction is open.
 */
#include "read/changes.h"
#include "txn/txn.h"

static bool memtable_has_newer(const struct memtable *memtable, struct slice key, uint64_t seq)
{
	const struct memtable_version *version = memtable_find(memtable, key);
	struct entry entry = { 0 };

	if (version)
		memtable_version_read(version, &entry);
	return entry.seq > seq || memtable_cover(memtable, key, SEQ_MAX).delete_seq > seq;
}

/* This and the next two return 1 for a write after `seq`, 0 or -errno. */
static int table_has_newer(struct table_handle *handle, struct slice key, uint64_t seq)
{
	struct table_hit hit;
	struct table *table;
	struct cover cover;
	int r;

	r = table_handle_open(handle, &table);
	if (r < 0)
		return r;

	/* What was lost may have been such a write. */
	cover = fragments_cover(table_fragments(table), key, SEQ_MAX);
	if (MAX(cover.delete_seq, cover.lost_seq) > seq)
		return 1;

	r = table_get(table, key, filter_hash(key), &hit);
	if (r <= 0)
		return r;

	block_unref(hit.block);
	return hit.entry.seq > seq;
}

static int key_has_newer(const struct read_state *read_state, const struct step *step, uint64_t seq)
{
	const struct tree_runs *runs = &read_state->version->trees[step->tree];
	int r = 0;

	for (unsigned i = 0; i < read_state->memtable_set_count && r == 0; i++)
		r = memtable_has_newer(read_state->memtable_sets[i]->trees[step->tree], step->key,
				       seq);
	if (read_state->version->seq_max <= seq)
		return r;

	for (size_t i = 0; i < runs->count && r == 0; i++) {
		struct table_handle *handle = run_find(&runs->runs[i], step->key);

		if (handle && handle->summary.seq_max > seq)
			r = table_has_newer(handle, step->key, seq);
	}
	return r;
}

static int range_has_newer(const struct read_state *read_state, const struct step *step,
			   uint64_t seq)
{
	struct key_range range = { step->key, step->value };
	CLEANUP(changes_release)
	struct changes changes = { read_state, step->tree, seq, SEQ_MAX, .bounds = &range };
	int r = changes_start(&changes);

	if (r < 0)
		return r;
	return changes.range_count > 0 ? 1 : changes_seek(&changes, range.start);
}

int txn_validate(struct lsm_txn *txn, bool only_if_slow)
{
	struct decoder journal = { .rest = buffer_slice(&txn->journal) };
	CLEANUP(read_state_unrefp) struct read_state *read_state = NULL;
	struct step step;
	uint64_t seq;
	int r = 0;

	if (lsm_sequence(txn->db) == txn->validated_seq)
		return 0;

	read_state = read_state_acquire(db_versions(txn->db), &seq);
	if (only_if_slow && read_state->version->seq_max <= txn->validated_seq)
		return 0;

	while (r == 0 && step_next(&journal, &step))
		r = step.kind == STEP_DELETE_RANGE
			    ? range_has_newer(read_state, &step, txn->validated_seq)
			    : key_has_newer(read_state, &step, txn->validated_seq);
	if (r != 0)
		return r < 0 ? r : -EDEADLK;

	txn->validated_seq = seq;
	return 0;
}
