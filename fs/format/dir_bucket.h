/*
 * A directory bucket: the entries of one directory whose names have the same hash.
 * lsmdump and lsmfs-format(5) call it "bucket"; outside fs/ that word is S3's.
 *
 * bucket := entry+                                  by rising slot
 * entry  := slot_and_type:u8 ino:varint name:bytes  slot << 4 | S_IFMT bits >> 12
 *
 * hash   = the low 28 bits of SipHash-2-4(secret, name) as le64, or 1 if they are 0
 * cookie = hash << 3 | slot
 *
 * An entry keeps its slot while it exists, so a cookie resumes a listing after
 * any change. Cookies below 8 are left for the start, "." and "..". A bucket
 * that becomes empty is deleted.
 */
#pragma once

#include "base/buffer.h"

#define DIR_BUCKET_SLOTS 8
#define DIR_BUCKET_HASH_MAX ((UINT32_C(1) << 28) - 1)
#define NAME_SECRET_SIZE 16

struct dir_entry {
	uint64_t ino;      /* 0 in a free slot */
	uint32_t type;     /* the S_IFMT bits */
	struct slice name; /* borrowed */
};

struct dir_bucket {
	struct dir_entry slots[DIR_BUCKET_SLOTS];
};

uint32_t dir_bucket_hash(const uint8_t secret[NAME_SECRET_SIZE], struct slice name);

static inline uint32_t cookie_of(uint32_t hash, unsigned slot)
{
	return hash * DIR_BUCKET_SLOTS + slot;
}

/* Appends nothing for an empty bucket. */
void dir_bucket_encode(const struct dir_bucket *bucket, struct buffer *out);

/* Returns 0, or -EUCLEAN, also for a name that no entry may have. */
MUST_CHECK int dir_bucket_decode(struct slice in, struct dir_bucket *ret);

/* These return a slot, or -1 if there is none. */
int dir_bucket_find(const struct dir_bucket *bucket, struct slice name);
int dir_bucket_free_slot(const struct dir_bucket *bucket);

/* Whether it is "." or "..". */
bool name_is_dots(struct slice name);
