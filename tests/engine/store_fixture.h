/* A store in memory with no threads, as a test's state, and short ways to fill it. */
#pragma once

#include "support/alloc_faults.h"
#include "support/memory_fixture.h"

#include <stdio.h>

struct store_fixture {
	struct lsm_storage *storage;
	struct lsm_options options;
	struct lsm *db;
};

static inline int store_fixture_setup(void **state)
{
	static const struct lsm_tree_options tree = { .name = "only", .merge = &lsm_merge_add64 };
	struct store_fixture *f = *state = calloc(1, sizeof(*f));

	assert_non_null(f);
	f->storage = memory_new();
	memory_storage_set_guard(f->storage, alloc_faults_pause, alloc_faults_resume);
	lsm_options_init(&f->options);
	f->options.storage = f->storage;
	f->options.trees = &tree;
	f->options.tree_count = 1;
	f->options.create = f->options.manual = true;
	f->options.memtable_size = f->options.segment_size = f->options.table_size = MIB;
	return lsm_open(NULL, &f->options, &f->db, NULL);
}

static inline int store_fixture_teardown(void **state)
{
	struct store_fixture *f = *state;
	int r = lsm_close(f->db);

	storage_free(f->storage);
	free(f);
	return r;
}

#define store_test(test)                                                                           \
	cmocka_unit_test_setup_teardown(test, store_fixture_setup, store_fixture_teardown)

/* With `options` as they are now, and an empty cache. */
static inline void store_reopen(struct store_fixture *f)
{
	assert_ok(lsm_close(TAKE(f->db)));
	assert_ok(lsm_open(NULL, &f->options, &f->db, NULL));
}

/* An empty store in its place, under `key` if that is not NULL. */
static inline void store_replace(struct store_fixture *f, const struct lsm_master_key *key,
				 enum lsm_codec codec)
{
	assert_ok(lsm_close(TAKE(f->db)));
	storage_free(f->storage);
	f->options.storage = f->storage = memory_new();
	f->options.key = key;
	f->options.codec = codec;
	assert_ok(lsm_open(NULL, &f->options, &f->db, NULL));
}

#define NUMBERED_KEY_SIZE 8

struct numbered_key {
	char text[16];
};

static inline struct numbered_key numbered_key(unsigned number)
{
	struct numbered_key key;

	snprintf(key.text, sizeof(key.text), "%08u", number);
	return key;
}

/* The value is `size` times the byte `fill`. */
static inline void store_put(struct lsm *db, unsigned number, int fill, size_t size)
{
	CLEANUP(freep) char *value = malloc(size + 1);

	assert_non_null(value);
	memset(value, fill, size);
	assert_ok(lsm_put(db, 0, numbered_key(number).text, NUMBERED_KEY_SIZE, value, size, NULL));
}

/* Reads the start of a value through a gather. */
static inline void store_gather(struct lsm *db, unsigned number, void *bytes, size_t size)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct lsm_gather *gather = NULL;

	assert_int_equal(
		lsm_find(db, NULL, 0, numbered_key(number).text, NUMBERED_KEY_SIZE, &value), 1);
	assert_ok(lsm_gather_new(db, &gather));
	assert_ok(lsm_gather_add(gather, &value, 0, size, bytes));
	assert_ok(lsm_gather_run(gather));
	lsm_gather_free(gather);
}

static inline void store_delete_range(struct lsm *db, unsigned first, unsigned end)
{
	struct lsm_batch *batch = NULL;

	assert_ok(lsm_batch_new(db, &batch));
	lsm_batch_delete_range(batch, 0, numbered_key(first).text, NUMBERED_KEY_SIZE,
			       numbered_key(end).text, NUMBERED_KEY_SIZE);
	assert_ok(lsm_write(db, batch, NULL));
	lsm_batch_free(batch);
}
