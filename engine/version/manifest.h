/*
 * Writes the manifest: the only commit point for the set of files and the named snapshots.
 *
 * It is a log of version edits, in the records of log/record.h, kept in two copies. The first
 * edit of a copy is the whole state, and the rest are numbered on without gaps. An edit counts
 * once it is durable in both copies, so either alone is enough to open the store. A sync marker
 * follows it, by which version/load.h tells a copy that has rotted from one that a crash tore.
 *
 * When edits pile up, each copy in turn is written afresh and renamed into place, so there is
 * always a whole one. For one thread at a time.
 */
#pragma once

#include "env/env.h"
#include "version/load.h"

#define MANIFEST_TEMPORARY_NAME "MANIFEST.new"

struct manifest;

/*
 * Takes up the copies that manifest_load_durable() found.
 * For a new store `state` is zeroed. `rewrite_size` is how far a copy may grow
 * before it is worth starting afresh.
 */
MUST_CHECK int manifest_open(struct env *env, const struct manifest_state *state,
			     uint64_t rewrite_size, struct manifest **ret);
void manifest_free(struct manifest *manifest);

/* The copies are absent, unequal or torn: only manifest_rewrite() may write. */
bool manifest_needs_rewrite(const struct manifest *manifest);
/*
 * A rewrite is needed or worth it: the edits have outgrown the state that they follow, or only
 * `rewrite_size` while the store is short of room.
 */
bool manifest_wants_rewrite(const struct manifest *manifest);

/*
 * Looks for copies that another program has cut, deleted or replaced: 1 if it finds any, which
 * then need a rewrite, else 0. -ESTALE if the directory is no longer the store's.
 */
MUST_CHECK int manifest_check(struct manifest *manifest);
/* Such a loss has left no copy that is known to be whole. */
bool manifest_is_lost(const struct manifest *manifest);

/* Whether a copy that manifest_load() has just read is all that was written to it, and no other. */
bool manifest_copy_is_current(const struct manifest *manifest, size_t number,
			      const struct manifest_copy *loaded);

/*
 * Replaces each copy in turn with one that starts from `state`, the whole committed state.
 * After -ENOSPC, no rewrite is wanted until the copies have grown again.
 */
MUST_CHECK int manifest_rewrite(struct manifest *manifest, struct slice state);

/*
 * The last resort when there is no room for a third copy: checks the first and removes the
 * second, for manifest_rewrite() to replace. -ENOSPC if that would gain too little for an edit of
 * `edit_size` bytes.
 */
MUST_CHECK int manifest_make_room(struct manifest *manifest, struct slice state,
				  uint64_t edit_size);

/*
 * Commits an edit. If it fails and env_failure() is 0, the edit is certainly
 * not committed; otherwise nobody knows.
 */
MUST_CHECK int manifest_append(struct manifest *manifest, struct slice edit,
			       enum space_class class);

/* Makes the sync markers after the last edit durable: 1 if they were not, else 0. */
MUST_CHECK int manifest_quiesce(struct manifest *manifest);
