/*
 * The key slots of an open store that is encrypted.
 *
 * The list is read once, at the open. After that the one in memory counts, and the files are
 * compared with it and mended from it. Its mutex is held across I/O, and no lock is taken under
 * it but the environment's. Any thread may call these functions.
 */
#pragma once

#include "keys/slot_files.h"

struct keyring;

/* Writes nothing. If no copy is sound, it takes the slots that the store's key carries. */
MUST_CHECK int keyring_open(struct env *env, struct keyring **ret, struct lsm_error *error);
void keyring_free(struct keyring *keyring);

/* Whether the open found the list in the files. */
bool keyring_was_stored(const struct keyring *keyring);

struct slot_list keyring_list(struct keyring *keyring);

/* Reads the copies, and gives the list that both should hold. */
MUST_CHECK int keyring_audit(struct keyring *keyring, struct slot_files *files,
			     struct slot_list *list);

/* Writes anew each copy that does not hold the list, if there is one. */
MUST_CHECK int keyring_mend(struct keyring *keyring);

/*
 * Mends copies that were deleted or damaged while the store is open, with a warning: after the
 * close nothing else could. It leaves alone a directory that no longer holds the store. It fails
 * if the list is then in neither file.
 */
MUST_CHECK int keyring_preserve(struct keyring *keyring);

/* The same for a timer. After a mend has failed, it rests for a while. */
void keyring_tick(struct keyring *keyring);

/* After an error from the storage, the list is the one that the next open would find. */
MUST_CHECK int keyring_change(struct keyring *keyring, struct slot_change *change,
			      struct lsm_error *error);

/* Gives the slots to a new store. */
MUST_CHECK int keyring_copy_to(struct keyring *keyring, struct env *destination);
