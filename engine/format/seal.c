#include "format/seal.h"

#include "env/options.h"
#include "format/checksum_private.h"
#include "format/compress_private.h"

#include <assert.h>

size_t seal_compress(enum lsm_codec codec, struct slice raw, void *out, size_t limit)
{
	return codec_compress(codec, ZSTD_LEVEL_DEFAULT, raw, out, limit);
}

size_t seal_compress_value(const struct lsm_options *options, struct slice raw, void *out,
			   size_t limit)
{
	return codec_compress(options->codec, (unsigned)options->zstd_level ?: ZSTD_LEVEL_DEFAULT,
			      raw, out, limit);
}

struct half_seal seal_begin(struct slice stored)
{
	return (struct half_seal){ hash_bytes(stored) };
}

void seal_finish(struct half_seal half, struct seal_place place, uint8_t checksum[CHECKSUM_SIZE])
{
	store_le64(checksum, checksum_bind(half.hash, place.salt, place.offset));
}

void seal_in_place(uint8_t *bytes, size_t size, struct seal_place place)
{
	assert(size >= CHECKSUM_SIZE);

	size -= CHECKSUM_SIZE;
	seal_finish(seal_begin(slice_of(bytes, size)), place, bytes + size);
}

struct seal_place seal_head(struct slice head, struct seal_place place,
			    uint8_t checksum[SHORT_CHECKSUM_SIZE])
{
	uint64_t full = checksum_of(head, place.salt, place.offset);

	store_le32(checksum, (uint32_t)full);
	return (struct seal_place){ full, place.offset };
}

uint64_t seal_whole(struct slice bytes)
{
	return hash_bytes(bytes);
}
