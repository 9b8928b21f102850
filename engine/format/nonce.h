/*
 * Nonces: 20 bytes of fresh randomness from the kernel, and the index of a message under them.
 *
 * No nonce follows from an address, a file's id or a sequence number. Forks, pulls, rollbacks and
 * appends that are undone use all of those again.
 */
#pragma once

#include "format/cipher.h"

#define NONCE_RANDOM_SIZE (NONCE_SIZE - sizeof(uint32_t))

struct nonce {
	uint8_t random[NONCE_RANDOM_SIZE];
	uint32_t index;
};

/* The nonces of one batch or one file. Zero it, at first and to start afresh. For one thread. */
struct nonce_source {
	struct nonce next;
};

/* Hands out `ret` and the `count` - 1 indexes after it, which the source never gives again. */
MUST_CHECK int nonce_take(struct nonce_source *source, uint32_t count, struct nonce *ret);

static inline struct nonce nonce_after(struct nonce nonce, uint32_t distance)
{
	nonce.index += distance;
	return nonce;
}

static inline void nonce_store(const struct nonce *nonce, uint8_t out[NONCE_SIZE])
{
	memcpy(out, nonce->random, NONCE_RANDOM_SIZE);
	store_le32(out + NONCE_RANDOM_SIZE, nonce->index);
}
