/* The checksum behind format/seal.h: a hash of the bytes, hashed again with their place. */
#pragma once

#include "base/codec.h"
#include "format/hash.h"

/* XXH3 of hash:le64 salt:le64 offset:le64. */
uint64_t checksum_bind(uint64_t hash, uint64_t salt, uint64_t offset);

static inline uint64_t checksum_of(struct slice bytes, uint64_t salt, uint64_t offset)
{
	return checksum_bind(hash_bytes(bytes), salt, offset);
}
