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

#ifdef __cplusplus
}
#endif
