#include "txn/txn.h"

#include "read/lookup.h"

/* An ended transaction keeps no more of its journal's memory than this. */
#define KEPT_JOURNAL_MAX (2 * MIB)
/* The kind, the tree and two sizes. */
#define STEP_OVERHEAD_MAX 32

static int validate_in_write(struct lsm_batch *batch)
{
	return txn_validate(container_of(batch, struct lsm_txn, batch), false);
}

int lsm_txn_new(struct lsm *db, struct lsm_txn **ret)
{
	struct lsm_txn *txn = calloc(1, sizeof(*txn));

	if (!txn)
		return -ENOMEM;

	txn->db = db;
	txn->batch.env = db_env(db);
	txn->batch.validate = validate_in_write;
	txn->snapshot.of_transaction = true;
	*ret = txn;
	return 0;
}

void lsm_txn_free(struct lsm_txn *txn)
{
	if (!txn)
		return;

	lsm_txn_abort(txn);
	batch_release(&txn->batch);
	buffer_release(&txn->journal);
	free(txn);
}

void lsm_txn_begin(struct lsm_txn *txn)
{
	lsm_txn_abort(txn);
	snapshot_hold_present(db_versions(txn->db), &txn->snapshot);
	txn->validated_seq = txn->snapshot.seq;
	txn->is_open = true;
}

void lsm_txn_abort(struct lsm_txn *txn)
{
	if (!txn->is_open)
		return;

	txn->is_open = false;
	snapshot_let_go(&txn->snapshot);
	lsm_batch_clear(&txn->batch);
	if (txn->journal.capacity > KEPT_JOURNAL_MAX)
		buffer_release(&txn->journal);
	buffer_clear(&txn->journal);
	txn->step_count = txn->own_size = 0;
	if (txn->own)
		memtable_set_unref(TAKE(txn->own));
}

bool step_next(struct decoder *journal, struct step *ret)
{
	if (journal->rest.size == 0)
		return false;

	ret->kind = decode_u8(journal);
	ret->tree = decode_u8(journal);
	ret->key = decode_bytes(journal);
	ret->value = decode_bytes(journal);
	return true;
}

static int check_step(const struct lsm_txn *txn, const struct step *step)
{
	const struct env *env = txn->batch.env;
	int r;

	if (!txn->is_open)
		return -EINVAL;

	/* A range can end just after the longest key. */
	if (step->kind == STEP_DELETE_RANGE)
		return env_check_key(env, step->tree,
				     MAX(MAX(step->key.size, step->value.size), 1) - 1);

	r = env_check_key(env, step->tree, step->key.size);
	if (r < 0)
		return r;
	if (step->kind == STEP_MERGE && !env->trees[step->tree].merge)
		return -EINVAL;
	return step->value.size > (step->kind == STEP_MERGE ? LSM_INLINE_MAX : LSM_VALUE_MAX)
		       ? -EFBIG
		       : 0;
}

int txn_add_step(struct lsm_txn *txn, struct step step)
{
	size_t size = STEP_OVERHEAD_MAX + step.key.size + step.value.size;
	struct buffer *journal = &txn->journal;
	int r = check_step(txn, &step);

	if (r < 0 || (step.kind == STEP_DELETE_RANGE && slice_compare(step.key, step.value) >= 0))
		return r;
	if (journal->size + size > LSM_BATCH_MAX)
		return -E2BIG;
	if (!buffer_reserve(journal, size)) {
		journal->failed = false;
		return -ENOMEM;
	}

	encode_u8(journal, (uint8_t)step.kind);
	encode_u8(journal, (uint8_t)step.tree);
	encode_bytes(journal, step.key);
	encode_bytes(journal, step.value);
	txn->step_count++;
	return 0;
}

int lsm_txn_put(struct lsm_txn *txn, unsigned tree, const void *key, size_t key_size,
		const void *value, size_t value_size)
{
	return txn_add_step(txn, (struct step){ STEP_PUT, tree, slice_of(key, key_size),
						slice_of(value, value_size) });
}

int lsm_txn_merge(struct lsm_txn *txn, unsigned tree, const void *key, size_t key_size,
		  const void *operand, size_t operand_size)
{
	return txn_add_step(txn, (struct step){ STEP_MERGE, tree, slice_of(key, key_size),
						slice_of(operand, operand_size) });
}

int lsm_txn_delete(struct lsm_txn *txn, unsigned tree, const void *key, size_t key_size)
{
	return txn_add_step(txn,
			    (struct step){ STEP_DELETE, tree, .key = slice_of(key, key_size) });
}

int lsm_txn_delete_range(struct lsm_txn *txn, unsigned tree, const void *start, size_t start_size,
			 const void *end, size_t end_size)
{
	return txn_add_step(txn,
			    (struct step){ STEP_DELETE_RANGE, tree, slice_of(start, start_size),
					   slice_of(end, end_size) });
}

static void fill_batch(struct lsm_txn *txn)
{
	struct decoder journal = { .rest = buffer_slice(&txn->journal) };
	struct lsm_batch *batch = &txn->batch;
	struct step step;

	while (step_next(&journal, &step)) {
		struct slice key = step.key, value = step.value;

		if (step.kind == STEP_PUT)
			lsm_batch_put_borrowed(batch, step.tree, key.data, key.size, value.data,
					       value.size);
		else if (step.kind == STEP_MERGE)
			lsm_batch_merge(batch, step.tree, key.data, key.size, value.data,
					value.size);
		else if (step.kind == STEP_DELETE)
			lsm_batch_delete(batch, step.tree, key.data, key.size);
		else if (step.kind == STEP_DELETE_RANGE)
			lsm_batch_delete_range(batch, step.tree, key.data, key.size, value.data,
					       value.size);
	}
}

int lsm_txn_commit(struct lsm_txn *txn, const struct lsm_write_options *options)
{
	bool writes;
	int r;

	if (!txn->is_open)
		return -EINVAL;

	fill_batch(txn);
	writes = txn->batch.op_count > 0 || txn->batch.error < 0;

	/* Tables are read here, so that other writers wait only for the look at the memtables. */
	r = txn_validate(txn, writes);
	if (r == 0 && writes)
		r = lsm_write(txn->db, &txn->batch, options);
	lsm_txn_abort(txn);
	return r;
}
