/*
 * A transaction is a snapshot and a journal of what it did. The journal is what
 * gets validated, what becomes the batch and, only if a read needs that, what
 * fills private memtables. So one that does not read its own writes allocates
 * nothing once its buffers have grown.
 *
 * journal := (kind:u8 tree:u8 key:bytes value:bytes)*
 */
#pragma once

#include "db/db.h"

enum step_kind {
	STEP_DELETE = ENTRY_DELETE,
	STEP_PUT = ENTRY_INLINE,
	STEP_MERGE = ENTRY_MERGE,
	STEP_DELETE_RANGE, /* the value is the end */
	STEP_GET_FOR_UPDATE,
};

struct step {
	enum step_kind kind;
	unsigned tree;
	struct slice key, value;
};

struct lsm_txn {
	struct lsm_batch batch;
	struct lsm *db;
	bool is_open;
	struct lsm_snapshot snapshot;
	uint64_t validated_seq; /* no write up to this conflicts */

	struct buffer journal;
	size_t step_count;

	struct memtable_set *own; /* NULL, or the first `own_size` bytes of the journal */
	size_t own_size;
	uint64_t own_seq; /* of its last write, and above any of the store's */
};

/* `journal` is a decoder over whole steps. False after the last. */
bool step_next(struct decoder *journal, struct step *ret);

MUST_CHECK int txn_add_step(struct lsm_txn *txn, struct step step);

/*
 * -EDEADLK if a write after `validated_seq` touched what the journal does; else
 * moves that number up to the present. With `only_if_slow`, it does nothing when
 * the memtables alone could answer.
 */
MUST_CHECK int txn_validate(struct lsm_txn *txn, bool only_if_slow);
