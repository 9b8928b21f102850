/*
 * An ordered set of keys that only grows: a B+tree for one writer and any number
 * of readers, who never wait or retry. A reader finds at least the keys that were
 * inserted before it began.
 */
#pragma once

#include "base/slice.h"
#include "memtable/arena.h"

#include <stdatomic.h>

/* Inner nodes below the root have six children or more, so memory runs out first. */
#define INDEX_HEIGHT_MAX 20

struct index_node;
struct memtable_version;

struct index_key {
	_Atomic(const struct memtable_version *) newest;
	uint16_t size;
	uint8_t bytes[];
};

static inline struct slice index_key_slice(const struct index_key *key)
{
	return slice_of(key->bytes, key->size);
}

/* A place in a node, as that node was at one moment. */
struct index_place {
	struct index_node *node;
	uint64_t order;
	unsigned position;
	/* The node is for the keys in [low, high). NULL is no bound. */
	struct index_key *low, *high;
};

/* Zero-initialise it. */
struct key_index {
	_Atomic(struct index_node *) root;

	/* The rest is the writer's: the way to the last key that it located, leaf first. */
	struct index_place path[INDEX_HEIGHT_MAX];
	bool path_valid;
	bool clustered; /* the last two keys were in one leaf, so the next may well be */
};

/* For the writer: finds `key`, or returns NULL and remembers where it belongs. */
struct index_key *key_index_locate(struct key_index *index, struct slice key);

/* Inserts the key that was just located in vain. -ENOMEM changes nothing for readers. */
MUST_CHECK int key_index_insert(struct key_index *index, struct arena *arena,
				struct index_key *key);

/* These move `place` as a cursor moves, and return the key there or NULL. */
const struct index_key *key_index_seek(const struct key_index *index, struct slice key,
				       struct index_place *place);
const struct index_key *key_index_seek_before(const struct key_index *index,
					      const struct slice *key, struct index_place *place);
const struct index_key *key_index_next(const struct key_index *index, struct index_place *place);
const struct index_key *key_index_prev(const struct key_index *index, struct index_place *place);

const struct index_key *key_index_find(const struct key_index *index, struct slice key);
