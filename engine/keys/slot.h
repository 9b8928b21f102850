/*
 * One key slot: the master key, encrypted under a key that Argon2id derives from a secret.
 *
 * slot := kind:le32 passes:le32 memory_kib:le32 created_s:le64 salt:16 nonce:24 wrapped:32 tag:16
 *
 * The fields before the nonce are the associated data. A slot of an unknown kind opens with
 * nothing, and is kept as it is.
 */
#pragma once

#include "format/cipher.h"

#define SLOT_SIZE 108

/* All zeros if it is free. */
struct slot {
	uint32_t kind, passes, memory_kib;
	uint64_t created_s;
	uint8_t salt[LSM_SLOT_SALT_SIZE];
	uint8_t nonce[NONCE_SIZE];
	uint8_t wrapped[MASTER_KEY_SIZE];
	uint8_t tag[TAG_SIZE];
};

void slot_encode(const struct slot *slot, struct buffer *out);

/* Fails the decoder for a cost that is out of bounds. */
struct slot slot_decode(struct decoder *d);

/* -EINVAL unless `recipe` is as lsm_slot_derive() makes them. */
MUST_CHECK int slot_wrap(const struct lsm_slot_recipe *recipe, const struct lsm_master_key *key,
			 uint64_t now_ns, struct slot *ret);

/* 1 with the master key, or 0 if the slot is not for this secret. */
MUST_CHECK int slot_unwrap(const struct slot *slot, struct slice secret,
			   struct lsm_master_key **ret);
