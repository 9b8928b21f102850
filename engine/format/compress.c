#include "format/compress_private.h"

#include <errno.h>
#include <limits.h>
#include <lz4.h>
#include <pthread.h>
#include <zstd.h>

/* zstd's contexts cost more to make than a block costs to code, so each thread keeps its own. */
static pthread_key_t compressor_key, decompressor_key;
static pthread_once_t keys_once = PTHREAD_ONCE_INIT;
static bool have_keys;

static void free_compressor(void *context)
{
	ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
	ZSTD_freeDCtx(context);
}

static void create_keys(void)
{
	have_keys = pthread_key_create(&compressor_key, free_compressor) == 0 &&
		    pthread_key_create(&decompressor_key, free_decompressor) == 0;
}

static void *zstd_context(bool compressor)
{
	pthread_key_t key;
	void *context;

	pthread_once(&keys_once, create_keys);
	if (!have_keys)
		return NULL;

	key = compressor ? compressor_key : decompressor_key;
	context = pthread_getspecific(key);
	if (context)
		return context;

	context = compressor ? (void *)ZSTD_createCCtx() : (void *)ZSTD_createDCtx();
	if (pthread_setspecific(key, context) == 0)
		return context;

	(compressor ? free_compressor : free_decompressor)(context);
	return NULL;
}

size_t codec_compress(enum lsm_codec codec, unsigned level, struct slice raw, void *out,
		      size_t limit)
{
	ZSTD_CCtx *context;
	size_t size;

	if (raw.size == 0 || raw.size > LZ4_MAX_INPUT_SIZE || limit == 0 || limit > INT_MAX)
		return 0;

	switch (codec) {
	case LSM_CODEC_LZ4:
		return (size_t)LZ4_compress_default((const char *)raw.data, out, (int)raw.size,
						    (int)limit);
	case LSM_CODEC_ZSTD:
		context = zstd_context(true);
		if (!context)
			return 0;
		size = ZSTD_compressCCtx(context, out, limit, raw.data, raw.size, (int)level);
		return ZSTD_isError(size) ? 0 : size;
	default:
		return 0;
	}
}

int codec_decompress(enum lsm_codec codec, struct slice stored, void *out, size_t raw_size)
{
	ZSTD_DCtx *context;
	size_t size;

	if (stored.size > INT_MAX || raw_size > INT_MAX)
		return -EUCLEAN;

	switch (codec) {
	case LSM_CODEC_LZ4:
		size = (size_t)LZ4_decompress_safe((const char *)stored.data, out, (int)stored.size,
						   (int)raw_size);
		break;
	case LSM_CODEC_ZSTD:
		context = zstd_context(false);
		if (!context)
			return -ENOMEM;
		size = ZSTD_decompressDCtx(context, out, raw_size, stored.data, stored.size);
		break;
	default:
		return -EUCLEAN;
	}
	return size == raw_size ? 0 : -EUCLEAN;
}
