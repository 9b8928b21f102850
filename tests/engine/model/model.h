/* A reference for the engine: three trees over a fixed set of keys, each a plain array. */
#pragma once

#include "base/codec.h"
#include "lsm.h"
#include "support/random.h"

enum model_tree {
	TREE_TAILS, /* merges keep the end of the concatenation, so their order shows */
	TREE_PLAIN,
	TREE_COUNTERS, /* lsm_merge_add64 */
	MODEL_TREES,
};

void model_tree_options(struct lsm_tree_options ret[MODEL_TREES]);

/* Immutable, counted bytes. */
struct blob {
	size_t references;
	size_t size;
	uint8_t bytes[];
};

struct blob *blob_new(struct slice bytes);
struct blob *blob_ref(struct blob *blob); /* both allow NULL */
void blob_unref(struct blob *blob);

static inline struct slice blob_slice(const struct blob *blob)
{
	return slice_of(blob->bytes, blob->size);
}

/* Ascending. They share prefixes, begin one another, and include the empty and the longest. */
struct key_set {
	struct blob **keys;
	size_t count;
};

void key_set_init(struct key_set *set, struct random *random, size_t count_max);
void key_set_release(struct key_set *set);
/* A key's number. A few keys are hot. */
size_t key_set_pick(const struct key_set *set, struct random *random);

struct model {
	const struct key_set *keys;
	struct blob *values[]; /* by tree, then by key; NULL where absent */
};

struct model *model_new(const struct key_set *keys);
struct model *model_copy(const struct model *model);
void model_free(struct model *model); /* allows NULL */

static inline struct slice model_key(const struct model *model, size_t key)
{
	return blob_slice(model->keys->keys[key]);
}

static inline struct blob *model_get(const struct model *model, unsigned tree, size_t key)
{
	return model->values[tree * model->keys->count + key];
}

enum operation_kind {
	OPERATION_PUT,
	OPERATION_PUT_BORROWED,
	OPERATION_MERGE,
	OPERATION_DELETE,
	OPERATION_DELETE_RANGE,
};

struct operation {
	enum operation_kind kind;
	unsigned tree;
	size_t key, end;    /* numbers of keys */
	struct blob *value; /* a reference of its own, or NULL */
};

struct operation operation_random(const struct key_set *keys, struct random *random);

/* The operation's value must live until the batch is written. */
void operation_add_to(const struct operation *operation, const struct key_set *keys,
		      struct lsm_batch *batch);

int operation_add_to_txn(const struct operation *operation, const struct key_set *keys,
			 struct lsm_txn *txn);

void model_apply(struct model *model, const struct operation *operation);

/* Scans every tree, at `snapshot` if not NULL. Says in `difference` why it returns false. */
bool model_matches(const struct model *model, struct lsm *db, const struct lsm_snapshot *snapshot,
		   struct lsm_error *difference);
