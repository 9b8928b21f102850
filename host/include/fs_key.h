/*
 * How the programs come by the key of an encrypted store: from a file, from a command's output,
 * or else by asking on the terminal.
 *
 * Call these before starting threads. A failure leaves one line in `error`, escaped for the
 * terminal, and never with a secret in it. Free a key with lsm_master_key_free().
 */
#pragma once

#include "base/macros.h"
#include "lsm_keys.h"
#include "lsm_remote.h"

/* Zero-initialise it. */
struct fs_key_source {
	const char *file, *command; /* NULL where not given */
	const char *options;        /* their names, for messages; NULL for --keyfile and its like */
	bool never_asks;
};

static inline bool fs_key_is_given(const struct fs_key_source *source)
{
	return source->file || source->command;
}

static inline void fs_key_freep(struct lsm_master_key **key)
{
	lsm_master_key_free(*key);
}

DEFINE_CLEANUP(struct lsm_slots, lsm_slots_free)

/*
 * Returns 1 with the key of the store in a directory. Returns 0, and asks nothing, if the store
 * is not encrypted or if there is none, which is for the open to report.
 *
 *   -ENOKEY        nothing was given and nobody can be asked, or the slots are lost
 *   -EKEYREJECTED  the secret is wrong, or one was given for a store that is not encrypted
 */
MUST_CHECK int fs_key_unlock(const struct fs_key_source *source, const char *store,
			     struct lsm_master_key **ret, struct lsm_error *error);

/* The same for a remote, except that one without a store is an error. */
MUST_CHECK int fs_key_unlock_remote(const struct fs_key_source *source, struct lsm_objects *objects,
				    struct lsm_master_key **ret, struct lsm_error *error);

/* For a store whose daemon has the key: only refuses one that was given for a plain store. */
MUST_CHECK int fs_key_check_given(const struct fs_key_source *source, const char *store,
				  struct lsm_error *error);

/* The second half of fs_key_unlock(). `name` is for messages, and `number` may be NULL. */
MUST_CHECK int fs_key_unlock_slots(const struct fs_key_source *source, const char *name,
				   const struct lsm_slots *slots, struct lsm_master_key **ret,
				   unsigned *number, struct lsm_error *error);

/* Refuses a new key file that lies on a mount of the canonical `store`. */
MUST_CHECK int fs_key_check_outside(const struct fs_key_source *source, const char *store,
				    struct lsm_error *error);

/* A fresh key for the store `name`, with one slot. A prompt or a command must answer twice. */
MUST_CHECK int fs_key_create(const struct fs_key_source *source, const char *name,
			     struct lsm_master_key **ret, struct lsm_error *error);

/* Likewise, but only the recipe for a slot, which the caller wipes. */
MUST_CHECK int fs_key_new_recipe(const struct fs_key_source *source, const char *name,
				 struct lsm_slot_recipe *ret, struct lsm_error *error);

/*
 * Keeps this process from dumping core and from being traced: its caches hold what a key opened.
 * The functions above call it. After an exec, call it for a key that came some other way.
 */
void fs_key_guard_process(void);

/* A change of the key slots, which lsmctl makes itself or sends to the daemon. */
struct fs_slot_change {
	enum fs_slot_action {
		FS_SLOT_ADD,
		FS_SLOT_REPLACE,
		FS_SLOT_REMOVE,
	} action;
	unsigned number; /* set by an addition */
	struct lsm_slot_recipe recipe;
};

/* Its message is the engine's, and is not escaped. */
MUST_CHECK int fs_slot_change_apply(struct fs_slot_change *change, struct lsm *db,
				    struct lsm_error *error);
void fs_slot_change_wipe(struct fs_slot_change *change);
