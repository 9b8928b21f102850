/*
 * The two copies of a store's slot list. They are not in the manifest, so that a rebuilt
 * manifest loses no key, and its history keeps no slot that was removed.
 *
 * One copy is durable before the other is touched, so a crash leaves the old list or the new.
 * Of two sound copies, the one with the higher generation counts.
 */
#pragma once

#include "env/env.h"
#include "keys/slot_list.h"

#define SLOT_COPIES 2

/* "KEYS" and "KEYS.copy". */
extern const char *const slot_file_names[SLOT_COPIES];

bool is_slot_file(const char *name);
/* One that was about to replace a copy. */
bool is_slot_temporary(const char *name);

struct slot_files {
	struct slot_copy {
		int error; /* -ENOENT, -EUCLEAN or -EIO; 0 if it is sound */
		struct slot_list list;
	} copies[SLOT_COPIES];
	struct slot_list salvaged; /* from copies that are both unsound; else its generation is 0 */
};

/* Fails only for what is not damage, such as a copy from a later release. */
MUST_CHECK int slot_files_read(struct lsm_storage *storage, struct slot_files *ret,
			       struct lsm_error *error);

/* Takes for damaged each copy that was not made with `key`. */
MUST_CHECK int slot_files_authenticate(struct slot_files *files, const struct lsm_master_key *key);

/* The list of the sound copy that counts, or else the salvaged one, or NULL. */
const struct slot_list *slot_files_newest(const struct slot_files *files);

static inline bool slot_copy_holds(const struct slot_copy *copy, const struct slot_list *list)
{
	return copy->error == 0 && slot_list_equal(&copy->list, list);
}

/* Makes both copies hold `list`, durably. `before` is what they hold now. */
MUST_CHECK int slot_files_write(struct env *env, const struct slot_files *before,
				const struct slot_list *list);
