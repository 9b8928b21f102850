/*
 * The committed state of a store, and the one way to change it.
 *
 * The state is a version (the tables and the losses), the value files, the named snapshots and a
 * few counters. A version edit changes it atomically: first in both copies of the manifest, then
 * in memory. Readers never wait for that. They take a read state, which joins a version to the
 * memtables over it, and which keeps readable all that it can reach.
 *
 * Invariants:
 *   - Every write up to the visible sequence number is in the current read state.
 *   - For any one key, a newer memtable or run has newer versions.
 *   - A file is removed only after an edit has dropped it, and its last reader has let go.
 *
 * Thread-safe. It may be called with the locks of later components held, and calls none of them.
 */
#pragma once

#include "log/log.h"
#include "version/manifest.h"
#include "version/read_state.h"
#include "version/snapshot.h"
#include "version/version_edit.h"

/* ---- Opening and closing: in this order, and on one thread ---- */

/* `env` and `values` must outlive it. */
MUST_CHECK int version_set_new(struct env *env, struct value_store *values,
			       struct version_set **ret);

/* What recovery found. It takes the features over, and references on the rest. */
struct recovered_state {
	struct catalog *catalog; /* for the features, the counters and the snapshots */
	struct version *version;
	struct memtable_set *memtables;
	uint64_t last_seq;
};

MUST_CHECK int version_set_restore(struct version_set *versions,
				   const struct recovered_state *state);

/* Takes the manifest over. The log is borrowed, and is needed only for a flush or a snapshot. */
void version_set_adopt_manifest(struct version_set *versions, struct manifest *manifest);
void version_set_adopt_log(struct version_set *versions, struct log *log);

void version_set_free(struct version_set *versions);

/* ---- What it holds ---- */

struct env *version_set_env(const struct version_set *versions);
struct value_store *version_set_values(const struct version_set *versions);
const struct features *version_set_features(const struct version_set *versions);
/* NULL in a store that is read-only. */
struct log *version_set_log(const struct version_set *versions);

/* The last operation that readers see. */
uint64_t version_set_sequence(struct version_set *versions);

struct counters version_set_counters(struct version_set *versions);
/* The same, after waiting for an edit that is under way, which may have removed files already. */
struct counters version_set_counters_between_edits(struct version_set *versions);

/* The current version, with a reference. */
struct version *version_set_current(struct version_set *versions);

/* The work that waits for flushes and compactions. */
struct backlog {
	unsigned memtable_sets; /* with the one that takes writes */
	unsigned level0_runs;   /* in the tree that has the most */
};

struct backlog version_set_backlog(struct version_set *versions);

/* How far the store has come since it was opened. Equal stamps mean that nothing changed. */
struct stamp {
	uint64_t seq;
	uint64_t snapshot_edits; /* and those of the configuration */
	uint64_t edits; /* all of the manifest's, so also those that only move bytes around */
};

struct stamp version_set_stamp(struct version_set *versions);

/* Counts a change of the key slots as one of the snapshots: a push must not pass it over. */
void version_set_note_slots(struct version_set *versions);

/* Whether `a` has all the writes and snapshots that `b` has. */
static inline bool stamp_covers(struct stamp a, struct stamp b)
{
	return a.seq >= b.seq && a.snapshot_edits >= b.snapshot_edits;
}

/* ---- For the one writer ---- */

/* Shows readers the operations up to `seq`, which are all in the newest memtables. */
void version_set_publish(struct version_set *versions, uint64_t seq);

/* Makes `memtables` the newest. `memory`, from malloc(), is taken over, so this cannot fail. */
void version_set_add_memtables(struct version_set *versions, struct memtable_set *memtables,
			       struct read_state *memory);

/* ---- Edits ---- */

/*
 * The new files must be synced; this syncs their names. On success the files
 * that went are retired. On failure the caller retires the new ones, which is
 * safe even if the edit did land, since no file is removed after such a failure.
 */
MUST_CHECK int version_set_apply(struct version_set *versions, const struct version_edit *edit);

/* As lsm_tree_create(), for a tree below the limit. */
MUST_CHECK int version_set_create_tree(struct version_set *versions, unsigned tree);

/* As lsm_feature_require(). */
MUST_CHECK int version_set_require_feature(struct version_set *versions, const char *name);
/* As lsm_config_set(). */
MUST_CHECK int version_set_store_config(struct version_set *versions, const char *text);
/* Into LSM_CONFIG_MAX + 1 bytes that are zero. It waits for an edit that is under way. */
void version_set_copy_config(struct version_set *versions, char *text);

/* Starts the manifest afresh from the committed state. */
MUST_CHECK int version_set_rewrite_manifest(struct version_set *versions);
/* The same, but only if its copies are absent, unequal or torn. */
MUST_CHECK int version_set_mend_manifest(struct version_set *versions);

/* As manifest_quiesce(), once copies that manifest_check() finds lost are written anew. Without
 * `waits` it gives 0 during an edit, which does both too. */
MUST_CHECK int version_set_quiesce(struct version_set *versions, bool waits);

/* As manifest_load(), between edits. `current` says which copies hold all that was written. */
MUST_CHECK int version_set_audit_manifest(struct version_set *versions,
					  struct manifest_state *state,
					  bool current[MANIFEST_COPIES]);

/* ---- Whether entries in tables may have died, and a garbage estimate is due ---- */

void version_set_note_garbage(struct version_set *versions);
bool version_set_has_garbage(struct version_set *versions);
void version_set_forget_garbage(struct version_set *versions);
