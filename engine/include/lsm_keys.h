/*
 * The keys of encrypted stores. The conventions are those of lsm.h.
 *
 * A store that is created with lsm_options.key is encrypted and authenticated under that master
 * key, and so are its forks and its remote. Calls that read it then need the same key:
 *
 *   -ENOKEY        the store is encrypted, and no key was given
 *   -EKEYREJECTED  the key is another store's, or the store is not encrypted
 *
 * Neither is damage, and nothing was written.
 */
#pragma once

#include "lsm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* 256 random bits, in memory that is locked, left out of core dumps, and wiped when freed. */
struct lsm_master_key;

LSM_MUST_CHECK int lsm_master_key_generate(struct lsm_master_key **ret);

/* A store that is open keeps its own hold on the key. NULL is allowed. */
LSM_API void lsm_master_key_free(struct lsm_master_key *key);

/* A number that tells keys apart, and is in every file's header. It is no secret, and never 0. */
LSM_API uint64_t lsm_master_key_id(const struct lsm_master_key *key);

#define LSM_MASTER_KEY_SIZE 32

/* For handing a key to another process. The caller wipes `bytes`. No slots go with them. */
LSM_API void lsm_master_key_export(const struct lsm_master_key *key,
				   uint8_t bytes[LSM_MASTER_KEY_SIZE]);
LSM_MUST_CHECK int lsm_master_key_import(const uint8_t bytes[LSM_MASTER_KEY_SIZE],
					 struct lsm_master_key **ret);

/* Call it in the child of a fork(2), which inherits no locks on memory. NULL is allowed. */
LSM_API void lsm_master_key_relock(const struct lsm_master_key *key);

/*
 * ---- Key slots ----
 *
 * A slot holds the master key, encrypted under a secret: a passphrase, or any bytes. A store
 * keeps its slots in two files, mends either from the other, and gives them to its forks and its
 * remote. A program that keeps the master key somewhere else needs no slots.
 *
 * A secret's UTF-8 byte order mark does not count, nor do blanks and line ends at either end.
 */

#define LSM_SLOTS_MAX 16
#define LSM_SLOT_SALT_SIZE 16
#define LSM_SLOT_PASSES_MAX 16
#define LSM_SLOT_MEMORY_KIB_MAX (1024 * 1024)

enum lsm_slot_kind {
	LSM_SLOT_PASSPHRASE = 1,
	LSM_SLOT_RECOVERY = 2, /* for a secret from lsm_recovery_key_generate() */
};

#define LSM_RECOVERY_KEY_SIZE 40

/* Eight groups of four digits, and a NUL. Case, blanks and dashes do not count in it. */
LSM_MUST_CHECK int lsm_recovery_key_generate(char text[LSM_RECOVERY_KEY_SIZE]);

/* All that a new slot needs but the master key. It opens that slot, so wipe it after use. */
struct lsm_slot_recipe {
	uint32_t kind;
	/* Argon2id's cost; 0 for the default, which for a passphrase is 3 passes over 256 MiB. */
	uint32_t passes, memory_kib;
	uint8_t salt[LSM_SLOT_SALT_SIZE];
	uint8_t key[LSM_MASTER_KEY_SIZE];
};

/*
 * Sets the salt and the key, from the first three fields and the secret. This is the slow step,
 * and needs no store. -EINVAL for an empty secret, or a cost out of bounds.
 */
LSM_MUST_CHECK int lsm_slot_derive(struct lsm_slot_recipe *recipe, const void *secret, size_t size);

/* For a store that is yet to be created with `key`, which no other thread may be using. */
LSM_MUST_CHECK int lsm_master_key_add_slot(struct lsm_master_key *key,
					   const struct lsm_slot_recipe *recipe);

/* The slots of a store as they were at one moment. */
struct lsm_slots;

/*
 * Reads them from `storage`, or else from the directory `path`, which may be in use. Returns 1,
 * or 0 if the store is not encrypted.
 *
 *   -ENOENT   there are no slots, no manifest and no encrypted files
 *   -ENOKEY   the store is encrypted, and has no slots that can be read
 *   -EUCLEAN  the slots fit the store's files, but its manifest is another store's
 */
LSM_MUST_CHECK int lsm_slots_read(const char *path, struct lsm_storage *storage,
				  struct lsm_slots **ret, struct lsm_error *error);

/* NULL is allowed. */
LSM_API void lsm_slots_free(struct lsm_slots *slots);

struct lsm_slot_info {
	uint32_t kind; /* a later release may have more kinds */
	uint32_t passes, memory_kib;
	uint64_t created_ns; /* since the epoch */
	uint64_t reserved[4];
};

/* 1, or 0 if the slot is free. Without the master key, none of this is authenticated. */
LSM_API int lsm_slots_info(const struct lsm_slots *slots, unsigned number,
			   struct lsm_slot_info *ret);

/*
 * Tries the secret on each slot in turn. `number`, which may be NULL, is set to the one that
 * opened. The key carries the slots, as from lsm_master_key_add_slot().
 *
 *   -EKEYREJECTED  no slot opens with it
 *   -EUCLEAN       one does, but the list was altered by someone without the master key
 */
LSM_MUST_CHECK int lsm_slots_unlock(const struct lsm_slots *slots, const void *secret, size_t size,
				    struct lsm_master_key **ret, unsigned *number);

/*
 * Each change is durable on return, and a crash leaves it either made or not. It rewrites no
 * data and works on a full disk. The next push takes it to the remote; forks that exist keep
 * their own slots. After an error from the storage, `error` says whether the change was made.
 *
 *   -EROFS   the store is read-only
 *   -EINVAL  it is not encrypted, or the recipe is not from lsm_slot_derive()
 *   -EMLINK  no slot is free
 *   -ENOENT  there is no such slot
 *   -EPERM   it is the last
 */
LSM_MUST_CHECK int lsm_slot_add(struct lsm *db, const struct lsm_slot_recipe *recipe,
				unsigned *number, struct lsm_error *error);
LSM_MUST_CHECK int lsm_slot_replace(struct lsm *db, unsigned number,
				    const struct lsm_slot_recipe *recipe, struct lsm_error *error);
LSM_MUST_CHECK int lsm_slot_remove(struct lsm *db, unsigned number, struct lsm_error *error);

#ifdef __cplusplus
}
#endif
