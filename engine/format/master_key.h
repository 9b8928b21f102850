/* The master key of a store, and what is derived from it once. Any thread may use a key. */
#pragma once

#include "base/macros.h"
#include "lsm_keys.h"

#include <stdatomic.h>

#define MASTER_KEY_SIZE LSM_MASTER_KEY_SIZE

/* Threads beyond this many share the places in which the cipher's contexts wait. */
#define IDLE_CONTEXTS 64

/* In guarded memory. */
struct key_secrets {
	uint8_t master[MASTER_KEY_SIZE];
	uint8_t mac[MASTER_KEY_SIZE];
	uint8_t cmac_subkey[16]; /* K1 of XAES-256-GCM */
};

struct lsm_master_key {
	atomic_uint references;
	uint64_t id;
	struct key_secrets *secrets;
	struct slot_list *slots; /* from malloc(), or NULL: for a store that has none of its own */
	_Atomic(struct cipher_context *) idle[IDLE_CONTEXTS];
};

/* The key with these bytes, which the caller then wipes. */
MUST_CHECK int master_key_new(const uint8_t bytes[MASTER_KEY_SIZE], struct lsm_master_key **ret);

/* Another hold, for lsm_master_key_free(). NULL gives NULL. */
struct lsm_master_key *master_key_ref(const struct lsm_master_key *key);
DEFINE_CLEANUP(struct lsm_master_key, lsm_master_key_free)
