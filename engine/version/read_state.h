/*
 * All that a reader needs: the memtables and the tables of one moment. Whatever a read state
 * that is still held can reach, in tables or in the log, stays readable. RocksDB calls this
 * a SuperVersion.
 */
#pragma once

#include "base/list.h"
#include "version/memtable_set.h"
#include "version/version.h"

/* One that takes writes, and those that wait to be flushed. */
#define MEMTABLE_SETS_MAX 3

struct version_set;

/* Immutable, but for what the writer adds to the newest memtables. */
struct read_state {
	atomic_uint refs;
	struct env *env;
	struct value_store *values;
	struct memtable_set *memtable_sets[MEMTABLE_SETS_MAX]; /* newest first */
	unsigned memtable_set_count;
	struct version *version;

	/* For the version set. */
	struct version_set *owner;
	struct list link;
	uint64_t serial;
};

/* Returns the current one. `seq`, if not NULL, gets the last visible sequence number. */
struct read_state *read_state_acquire(struct version_set *versions, uint64_t *seq);
struct read_state *read_state_ref(struct read_state *state);
void read_state_unref(struct read_state *state);
DEFINE_CLEANUP(struct read_state, read_state_unref)

static inline struct memtable_set *read_state_oldest(const struct read_state *state)
{
	return state->memtable_sets[state->memtable_set_count - 1];
}

/* The read states that were held at some moment: the current one, and how many older. */
struct held_states {
	uint64_t serial;
	size_t older;
};

/*
 * Copies of all that are held, oldest first and `held->older + 1` in number. A copy keeps the
 * memtables and the version, but does not count as held.
 */
MUST_CHECK int read_states_copy(struct version_set *versions, struct read_state **ret,
				struct held_states *held);
void read_states_free_copies(struct read_state *copies, size_t count);

/* Whether any of the older ones has been released since. */
bool read_states_were_released(struct version_set *versions, struct held_states held);
