/*
 * The one place where bytes are sealed for storage. format/unseal.h is the way back.
 *
 * To seal bytes is to compress them, if that pays, and then to give what is stored a checksum
 * that is bound to its place: a salt, which stands for the file, and an offset. Bytes that are
 * intact but stale or misplaced then fail as damaged ones do. The place is where they were first
 * written, so a pack, a fork or a push copies sealed bytes unchanged.
 *
 * In an encrypted store, encryption comes between the two steps: see format/unit.h for large
 * values, and format/message.h for all else. The checksum stays outermost, so it needs no key.
 *
 * Callers own the layout around the bytes, and decide what saving pays. No code outside this
 * folder computes or compares a checksum, or calls a codec. Any thread may call these functions.
 */
#pragma once

#include "base/codec.h"
#include "env/file_name.h"
#include "lsm.h"

#define CHECKSUM_SIZE 8
#define SHORT_CHECKSUM_SIZE 4
#define CODEC_LAST LSM_CODEC_ZSTD

/* Flags that an encrypted store adds to the byte that names a codec. */
#define CODEC_ENCRYPTED 0x80
#define CODEC_AUTHENTICATED 0x40 /* only a MAC is added */

struct seal_place {
	uint64_t salt, offset;
};

static inline uint64_t file_id_salt(const struct file_id *id)
{
	return load_le64(id->bytes) ^ load_le64(id->bytes + 8);
}

/* Returns the compressed size, or 0 if it is not within `limit`: then seal `raw` as it is. */
size_t seal_compress(enum lsm_codec codec, struct slice raw, void *out, size_t limit);
/* The same, with the codec and the level of `options`. */
size_t seal_compress_value(const struct lsm_options *options, struct slice raw, void *out,
			   size_t limit);

/* Fills the last CHECKSUM_SIZE of the `size` bytes with the checksum of those before. */
void seal_in_place(uint8_t *bytes, size_t size, struct seal_place place);

/*
 * Sealing in two halves, for the log. The first reads every byte but needs no place, so it runs
 * before the log's lock is taken. The second takes the same short time for any size.
 */
struct half_seal {
	uint64_t hash;
};

struct half_seal seal_begin(struct slice stored);
void seal_finish(struct half_seal half, struct seal_place place, uint8_t checksum[CHECKSUM_SIZE]);

/*
 * Seals a head that gives the length of a body, so that a reader can trust the length before it
 * fetches the body. Returns the place to seal that body at, which ties it to this head.
 */
struct seal_place seal_head(struct slice head, struct seal_place place,
			    uint8_t checksum[SHORT_CHECKSUM_SIZE]);

/* The checksum of bytes that have no place: a file's header, or an object that is read whole. */
uint64_t seal_whole(struct slice bytes);
