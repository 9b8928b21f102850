#include "format/checksum_private.h"

#include <xxhash.h>

#if HAVE_XXH3_DISPATCH
#include <immintrin.h>

/* XXH3 uses no vectors up to this size. */
#define SCALAR_INPUT_MAX 240

/* The plain entry points use SSE2 only; this one picks the widest vectors of the CPU. */
XXH64_hash_t XXH3_64bits_dispatch(const void *input, size_t size);

/*
 * Some builds of it return with the vectors' upper halves in use. Until those are
 * cleared, each switch between our SSE code and libc's AVX stalls for hundreds of cycles.
 */
__attribute__((target("avx"))) static void clear_upper_halves(void)
{
	_mm256_zeroupper();
}

uint64_t hash_bytes(struct slice bytes)
{
	uint64_t hash;

	if (bytes.size <= SCALAR_INPUT_MAX)
		return XXH3_64bits(bytes.data, bytes.size);

	hash = XXH3_64bits_dispatch(bytes.data, bytes.size);
	if (__builtin_cpu_supports("avx"))
		clear_upper_halves();
	return hash;
}

/* It chooses on its first call, without a lock; make that call before there are threads. */
__attribute__((constructor)) static void choose_hash_implementation(void)
{
	static const uint8_t long_input[1024];

	__builtin_cpu_init();
	(void)hash_bytes(slice_of(long_input, sizeof(long_input)));
}
#else
uint64_t hash_bytes(struct slice bytes)
{
	return XXH3_64bits(bytes.data, bytes.size);
}
#endif

uint64_t checksum_bind(uint64_t hash, uint64_t salt, uint64_t offset)
{
	uint8_t input[24];

	store_le64(input, hash);
	store_le64(input + 8, salt);
	store_le64(input + 16, offset);
	return XXH3_64bits(input, sizeof(input));
}
