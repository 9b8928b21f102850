/* One run of the model test: a store, its reference, and whatever is held open on both. */
#pragma once

#include "engine/model/model.h"
#include "support/storage/memory.h"
#include "support/test.h"

#include <stdatomic.h>

#define RUN_SNAPSHOTS 3
#define RUN_NAMES 3
#define RUN_ITERATORS 3
#define RUN_VALUES 3
#define RUN_BATCHES 2
#define RUN_TRANSACTIONS 2
#define RUN_UNSAFE_MAX 12
#define BATCH_OPERATIONS_MAX 64

/* A moment to read at. With no snapshot, the present. */
struct moment {
	struct lsm_snapshot *snapshot;
	struct model *model;
};

struct named_snapshot {
	struct lsm_snapshot_info info;
	struct model *model; /* NULL while the name is free */
};

struct walk {
	struct lsm_iter *iter;
	struct model *model;
	unsigned tree;
	size_t first, end; /* the numbers of the keys within its bounds */
	size_t key;
	bool on_key;
};

struct held_value {
	struct lsm_value value;
	struct blob *expected;
};

struct open_batch {
	struct lsm_batch *batch;
	struct operation operations[BATCH_OPERATIONS_MAX];
	size_t count;
};

struct transaction {
	struct lsm_txn *txn;
	struct model *model; /* what it sees; NULL while none is open */
	/* By tree, then by key: what its commit depends on, and what others wrote since. */
	bool *claimed, *overtaken;
	struct operation operations[BATCH_OPERATIONS_MAX];
	size_t count;
};

struct run {
	struct random random; /* seeded anew for each step */
	struct key_set keys;
	struct lsm_options options;
	struct lsm_tree_options trees[MODEL_TREES];
	_Atomic uint64_t clock_ns, entropy;

	struct lsm *db;
	struct model *model;
	uint64_t sequence;
	/* The states before the batches that the death of the process may lose, oldest first. */
	struct model *unsafe[RUN_UNSAFE_MAX];
	size_t unsafe_count;

	struct moment snapshots[RUN_SNAPSHOTS];
	struct named_snapshot names[RUN_NAMES];
	uint64_t last_snapshot_id;
	struct walk walks[RUN_ITERATORS];
	struct held_value values[RUN_VALUES];
	struct open_batch batches[RUN_BATCHES];
	struct transaction transactions[RUN_TRANSACTIONS];

	uint64_t flushes, compactions, reclamations; /* by the opens that have ended */
	_Atomic uint64_t warnings;
};

static inline size_t run_below(struct run *run, size_t bound)
{
	return (size_t)random_below(&run->random, bound);
}

static inline bool run_one_in(struct run *run, uint64_t n)
{
	return random_one_in(&run->random, n);
}

struct part {
	size_t offset, size;
};

/* reads.c */
struct moment pick_moment(struct run *run);
struct part pick_part(struct run *run, size_t value_size);
/* Looks up a key, mostly one that is there. Returns the expected value, borrowed, or NULL. */
struct blob *find_some_value(struct run *run, struct lsm_value *ret);
void expect_bytes(struct run *run, const struct lsm_value *value, const struct blob *expected);
void expect_contents(struct run *run, struct moment moment);
void held_value_release(struct held_value *held);
void step_get(struct run *run);
void step_multi_get(struct run *run);
void step_find(struct run *run);
void step_gather(struct run *run);
void step_hold_value(struct run *run);
void step_check_all(struct run *run);

/* walks.c */
void walk_release(struct walk *walk);
/* The walk may stay open, past the transaction's later writes and its end. */
void walk_in_transaction(struct run *run, const struct transaction *transaction);
void step_short_walk(struct run *run);
void step_long_walk(struct run *run);

/* writes.c */
void open_batch_release(struct open_batch *batch);
/* No batch so far can be lost with the process. */
void mark_safe(struct run *run);
/* Brings the model up to a batch that was just written. */
void record_batch(struct run *run, const struct operation *operations, size_t count,
		  struct lsm_write_options options);
void delete_everything(struct run *run);
void step_write(struct run *run);
void step_write_one(struct run *run);
void step_hold_batch(struct run *run);

/* snapshots.c */
void moment_release(struct moment *moment);
void expect_named_snapshots(struct run *run);
void delete_named_snapshots(struct run *run);
void step_snapshot(struct run *run);
void step_named_snapshot(struct run *run);

/* transactions.c */
void transaction_release(struct transaction *transaction);
void note_write_for_transactions(struct run *run, const struct operation *operation);
void step_transaction(struct run *run);

/* diffs.c */
void step_diff(struct run *run);

/* checkpoints.c */
void step_checkpoint(struct run *run);
void step_rollback(struct run *run);

/* lifecycle.c */
/* Gives `options`, which are set already, a storage and an environment, and makes the store. */
void run_start(struct run *run, uint64_t seed);
/* Checks that the store, once emptied, gives back its space; then frees everything. */
void run_finish(struct run *run);
void open_store(struct run *run, bool read_only);
void close_store(struct run *run);
void expect_reopened(struct run *run);
void step_background(struct run *run);
void step_upkeep(struct run *run);
void step_reopen(struct run *run);
