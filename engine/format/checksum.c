#include "format/checksum.h"

#include <xxhash.h>

#if HAVE_XXH3_DISPATCH
/* The plain entry points use SSE2 only; this one picks the widest vectors of the CPU. */
XXH64_hash_t XXH3_64bits_dispatch(const void *input, size_t size);
#define XXH3_64bits_widest XXH3_64bits_dispatch
#else
#define XXH3_64bits_widest XXH3_64bits
#endif

/* It chooses on its first call, without a lock; make that call before there are threads. */
__attribute__((constructor)) static void choose_hash_implementation(void)
{
	static const uint8_t long_input[1024];
	volatile uint64_t hash = XXH3_64bits_widest(long_input, sizeof(long_input));

	(void)hash;
}

uint64_t hash_bytes(struct slice bytes)
{
	return XXH3_64bits_widest(bytes.data, bytes.size);
}

uint64_t checksum_bind(uint64_t hash, uint64_t salt, uint64_t offset)
{
	uint8_t input[24];

	store_le64(input, hash);
	store_le64(input + 8, salt);
	store_le64(input + 16, offset);
	return XXH3_64bits(input, sizeof(input));
}
