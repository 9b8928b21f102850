#include "engine/model/model.h"

#include "support/test.h"

#include <stdio.h>

#define TAIL_SIZE 48
#define COUNTERS_MAX 6

static int merge_tails(void *context, const void *older, size_t older_size, const void *newer,
		       size_t newer_size, void *result)
{
	size_t size = MIN(older_size + newer_size, TAIL_SIZE);
	uint8_t tail[TAIL_SIZE];

	for (size_t back = 1; back <= size; back++)
		tail[size - back] =
			back <= newer_size
				? ((const uint8_t *)newer)[newer_size - back]
				: ((const uint8_t *)older)[older_size + newer_size - back];
	memcpy(result, tail, size);
	return (int)size;
}

void model_tree_options(struct lsm_tree_options ret[MODEL_TREES])
{
	static const struct lsm_merge_operator tails = { .name = "tails", .merge = merge_tails };

	ret[TREE_TAILS] = (struct lsm_tree_options){ .name = "tails", .merge = &tails };
	ret[TREE_PLAIN] = (struct lsm_tree_options){ .name = "plain" };
	ret[TREE_COUNTERS] =
		(struct lsm_tree_options){ .name = "counters", .merge = &lsm_merge_add64 };
}

static struct blob *blob_of_zeros(size_t size)
{
	struct blob *blob = calloc(1, sizeof(*blob) + size);

	assert_non_null(blob);
	blob->references = 1;
	blob->size = size;
	return blob;
}

struct blob *blob_new(struct slice bytes)
{
	struct blob *blob = blob_of_zeros(bytes.size);

	slice_copy_to(bytes, blob->bytes);
	return blob;
}

struct blob *blob_ref(struct blob *blob)
{
	if (blob)
		blob->references++;
	return blob;
}

void blob_unref(struct blob *blob)
{
	if (blob && --blob->references == 0)
		free(blob);
}

static struct blob *random_key(struct random *random)
{
	static const uint8_t letters[] = { 0, 1, 'a', 0xff };
	size_t size = random_below(random, random_one_in(random, 50) ? 400 : 14);
	struct blob *key = blob_of_zeros(size);

	/* Few choices at the start, so that many keys share a prefix. */
	for (size_t i = 0; i < size; i++)
		key->bytes[i] = i < 2 || i > 5 ? letters[random_below(random, 4)] : key->bytes[1];
	return key;
}

static int compare_keys(const void *a, const void *b)
{
	return slice_compare(blob_slice(*(struct blob *const *)a),
			     blob_slice(*(struct blob *const *)b));
}

void key_set_init(struct key_set *set, struct random *random, size_t count_max)
{
	struct blob **keys = calloc(count_max, sizeof(*keys));
	size_t count = 1;

	assert_non_null(keys);
	keys[0] = blob_of_zeros(0);
	keys[1] = blob_of_zeros(LSM_KEY_MAX);
	memset(keys[1]->bytes, 'a', LSM_KEY_MAX);
	for (size_t i = 2; i < count_max; i++)
		keys[i] = random_key(random);
	qsort(keys, count_max, sizeof(*keys), compare_keys);

	for (size_t i = 1; i < count_max; i++) {
		if (compare_keys(&keys[count - 1], &keys[i]) == 0)
			blob_unref(keys[i]);
		else
			keys[count++] = keys[i];
	}
	*set = (struct key_set){ keys, count };
}

void key_set_release(struct key_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		blob_unref(set->keys[i]);
	free(set->keys);
}

size_t key_set_pick(const struct key_set *set, struct random *random)
{
	if (random_one_in(random, 4))
		return random_below(random, 5) * (set->count - 1) / 4;
	return random_below(random, set->count);
}

struct model *model_new(const struct key_set *keys)
{
	struct model *model =
		calloc(1, sizeof(*model) + MODEL_TREES * keys->count * sizeof(model->values[0]));

	assert_non_null(model);
	model->keys = keys;
	return model;
}

struct model *model_copy(const struct model *model)
{
	struct model *copy = model_new(model->keys);

	for (size_t i = 0; i < MODEL_TREES * model->keys->count; i++)
		copy->values[i] = blob_ref(model->values[i]);
	return copy;
}

void model_free(struct model *model)
{
	for (size_t i = 0; model && i < MODEL_TREES * model->keys->count; i++)
		blob_unref(model->values[i]);
	free(model);
}

/* Mostly small; now and then at the edge of a checksummed page or of a frame. */
static size_t random_value_size(struct random *random)
{
	uint64_t class = random_below(random, 200);

	if (class < 120)
		return random_below(random, 40);
	if (class < 175)
		return random_below(random, 700);
	if (class < 188)
		return random_below(random, 10000);
	if (class < 196)
		return 4096 * (1 + random_below(random, 3)) - 1 + random_below(random, 3);
	if (class < 198)
		return 64 * KIB - 1 + random_below(random, 3);
	return random_below(random, 200 * KIB);
}

/* Stretches of noise and of repetition, so that some frames compress and some do not. */
static struct blob *random_value(struct random *random, size_t size)
{
	struct blob *value = blob_of_zeros(size);

	random_fill(random, value->bytes, size);
	for (size_t at = 0; at < size;) {
		size_t end = at + 1 + random_below(random, 2 * size);

		end = MIN(end, size);
		if (random_one_in(random, 2))
			for (size_t i = at + 13; i < end; i++)
				value->bytes[i] = value->bytes[i - 13];
		at = end;
	}
	return value;
}

struct operation operation_random(const struct key_set *keys, struct random *random)
{
	struct operation operation = { .tree = (unsigned)random_below(random, MODEL_TREES) };
	uint64_t class = random_below(random, 100);
	size_t size;

	operation.key = key_set_pick(keys, random);
	if (class < 3) {
		size_t end = operation.key +
			     random_below(random, random_one_in(random, 12) ? keys->count : 8);

		operation.kind = OPERATION_DELETE_RANGE;
		operation.end = MIN(end, keys->count - 1);
		return operation;
	}
	if (class < 18) {
		operation.kind = OPERATION_DELETE;
		return operation;
	}

	if (class < 45 && operation.tree != TREE_PLAIN)
		operation.kind = OPERATION_MERGE;
	else
		operation.kind = class < 80 ? OPERATION_PUT : OPERATION_PUT_BORROWED;

	if (operation.tree == TREE_COUNTERS)
		size = 8 * random_below(random, COUNTERS_MAX + 1);
	else if (operation.kind == OPERATION_MERGE)
		size = random_below(random, random_one_in(random, 20) ? 2000 : 6);
	else
		size = random_value_size(random);
	operation.value = random_value(random, size);
	return operation;
}

void operation_add_to(const struct operation *operation, const struct key_set *keys,
		      struct lsm_batch *batch)
{
	const struct blob *key = keys->keys[operation->key], *end = keys->keys[operation->end];
	const struct blob *value = operation->value;
	unsigned tree = operation->tree;

	switch (operation->kind) {
	case OPERATION_PUT:
		lsm_batch_put(batch, tree, key->bytes, key->size, value->bytes, value->size);
		break;
	case OPERATION_PUT_BORROWED:
		lsm_batch_put_borrowed(batch, tree, key->bytes, key->size, value->bytes,
				       value->size);
		break;
	case OPERATION_MERGE:
		lsm_batch_merge(batch, tree, key->bytes, key->size, value->bytes, value->size);
		break;
	case OPERATION_DELETE:
		lsm_batch_delete(batch, tree, key->bytes, key->size);
		break;
	case OPERATION_DELETE_RANGE:
		lsm_batch_delete_range(batch, tree, key->bytes, key->size, end->bytes, end->size);
		break;
	}
}

int operation_add_to_txn(const struct operation *operation, const struct key_set *keys,
			 struct lsm_txn *txn)
{
	const struct blob *key = keys->keys[operation->key], *end = keys->keys[operation->end];
	const struct blob *value = operation->value;
	unsigned tree = operation->tree;

	switch (operation->kind) {
	case OPERATION_MERGE:
		return lsm_txn_merge(txn, tree, key->bytes, key->size, value->bytes, value->size);
	case OPERATION_DELETE:
		return lsm_txn_delete(txn, tree, key->bytes, key->size);
	case OPERATION_DELETE_RANGE:
		return lsm_txn_delete_range(txn, tree, key->bytes, key->size, end->bytes,
					    end->size);
	default:
		return lsm_txn_put(txn, tree, key->bytes, key->size, value->bytes, value->size);
	}
}

static uint64_t counter_at(const struct blob *blob, size_t offset)
{
	return offset < blob->size ? load_le64(blob->bytes + offset) : 0;
}

static struct blob *merged(unsigned tree, const struct blob *older, const struct blob *newer)
{
	uint8_t result[MAX(TAIL_SIZE, 8 * COUNTERS_MAX + 8)];
	size_t size = 0;

	if (tree == TREE_TAILS)
		size = (size_t)merge_tails(NULL, older->bytes, older->size, newer->bytes,
					   newer->size, result);
	else
		for (; size < MAX(older->size, newer->size); size += 8)
			store_le64(result + size,
				   counter_at(older, size) + counter_at(newer, size));
	return blob_new(slice_of(result, size));
}

void model_apply(struct model *model, const struct operation *operation)
{
	struct blob **values = model->values + operation->tree * model->keys->count;
	size_t end =
		operation->kind == OPERATION_DELETE_RANGE ? operation->end : operation->key + 1;

	for (size_t key = operation->key; key < end; key++) {
		struct blob *old = values[key];

		if (operation->kind == OPERATION_MERGE && old)
			values[key] = merged(operation->tree, old, operation->value);
		else
			values[key] = blob_ref(operation->value);
		blob_unref(old);
	}
}

/* How the place that a move gave, with result `r`, differs from the model's `key`; or NULL. */
static const char *compare_place(const struct model *model, unsigned tree, size_t key,
				 struct lsm_iter *iter, int r)
{
	const struct lsm_value *value;
	struct slice found;
	int order;

	if (r <= 0)
		return r < 0 ? lsm_strerror(r) : "it is missing";

	found.data = lsm_iter_key(iter, &found.size);
	order = slice_compare(found, model_key(model, key));
	if (order != 0)
		return order > 0 ? "it is missing" : "a key before it should not be there";

	r = lsm_iter_load(iter);
	if (r < 0)
		return lsm_strerror(r);

	value = lsm_iter_value(iter);
	if (!slice_equal(slice_of(value->data, value->size),
			 blob_slice(model_get(model, tree, key))))
		return "its value is wrong";
	return NULL;
}

static const char *compare_tree(const struct model *model, unsigned tree, struct lsm_iter *iter,
				size_t *key)
{
	int r = lsm_iter_first(iter);

	for (*key = 0; *key < model->keys->count; ++*key) {
		const char *difference;

		if (!model_get(model, tree, *key))
			continue;
		difference = compare_place(model, tree, *key, iter, r);
		if (difference)
			return difference;
		r = lsm_iter_next(iter);
	}
	if (r != 0)
		return r < 0 ? lsm_strerror(r) : "a key before it should not be there";
	return NULL;
}

bool model_matches(const struct model *model, struct lsm *db, const struct lsm_snapshot *snapshot,
		   struct lsm_error *difference)
{
	for (unsigned tree = 0; tree < MODEL_TREES; tree++) {
		struct lsm_iter *iter;
		const char *text;
		size_t key;

		assert_ok(lsm_iter_new(db, tree, &(struct lsm_iter_options){ .snapshot = snapshot },
				       &iter));
		text = compare_tree(model, tree, iter, &key);
		lsm_iter_free(iter);
		if (text) {
			snprintf(difference->message, sizeof(difference->message),
				 "tree %u, key number %zu: %s", tree, key, text);
			return false;
		}
	}
	return true;
}
