/*
 * Every stored checksum is an XXH3 hash bound to the place where it belongs, so
 * bytes that are intact but stale or misplaced fail too. Hashing is the slow
 * half and needs no place, so it can run before the log's lock is taken.
 */
#pragma once

#include "env/file_name.h"

#define CHECKSUM_SIZE 8

static inline uint64_t file_id_salt(const struct file_id *id)
{
	return load_le64(id->bytes) ^ load_le64(id->bytes + 8);
}

/* XXH3, 64 bits, seed 0. */
uint64_t hash_bytes(struct slice bytes);

/* XXH3 of hash:le64 salt:le64 offset:le64. */
uint64_t checksum_bind(uint64_t hash, uint64_t salt, uint64_t offset);

static inline uint64_t checksum_of(struct slice bytes, uint64_t salt, uint64_t offset)
{
	return checksum_bind(hash_bytes(bytes), salt, offset);
}
