/*
 * XAES-256-GCM (https://c2sp.org/XAES-256-GCM) over OpenSSL, and a MAC from libsodium.
 *
 * The first half of a nonce derives an AES-256-GCM key, and the second is that key's nonce. The
 * last few derived keys are kept, so messages whose nonces share the first half cost less.
 * Any thread may call these functions.
 */
#pragma once

#include "base/codec.h"
#include "format/master_key.h"

#define NONCE_SIZE 24
#define TAG_SIZE 16
#define MAC_SIZE 16

/* Up to 256 bytes, straight from the kernel: lsm_environment.random has no say in keys or nonces.
 */
MUST_CHECK int cipher_random(void *bytes, size_t size);

/*
 * Encrypts `plain` to as many bytes at `out`, which may be the same place. A nonce that is used
 * twice gives away both messages. Fails only for lack of memory.
 */
MUST_CHECK int cipher_encrypt(const struct lsm_master_key *key, const uint8_t nonce[NONCE_SIZE],
			      struct slice associated, struct slice plain, uint8_t *out,
			      uint8_t tag[TAG_SIZE]);

/* The reverse. -EUCLEAN if the tag fails, and `out` is then zeroed; or -ENOMEM. */
MUST_CHECK int cipher_decrypt(const struct lsm_master_key *key, const uint8_t nonce[NONCE_SIZE],
			      struct slice associated, struct slice stored, uint8_t *out,
			      const uint8_t tag[TAG_SIZE]);

/* Keyed BLAKE2b, for bytes that are no secret. It needs no nonce. */
void cipher_mac(const struct lsm_master_key *key, struct slice message, uint8_t mac[MAC_SIZE]);
bool cipher_mac_holds(const struct lsm_master_key *key, struct slice message,
		      const uint8_t mac[MAC_SIZE]);

/* The MAC of `prefix` and then `bytes`. */
void cipher_mac_prefixed(const struct lsm_master_key *key, struct slice prefix, struct slice bytes,
			 uint8_t mac[MAC_SIZE]);

/* For a key that is being made: computes its CMAC subkey. */
MUST_CHECK int cipher_prepare(struct lsm_master_key *key);

/* For a key that is being freed: wipes the keys that were derived from it. */
void cipher_forget(struct lsm_master_key *key);
