#include "support/random.h"

#include "format/checksum_private.h"

uint64_t random_next(struct random *random)
{
	/* A counter through a hash. The stride keeps neighbouring seeds' streams apart. */
	random->state += UINT64_C(0x9e3779b97f4a7c15);
	return checksum_bind(random->state, 0, 0);
}

uint64_t random_below(struct random *random, uint64_t bound)
{
	return random_next(random) % bound;
}

bool random_one_in(struct random *random, uint64_t n)
{
	return random_below(random, n) == 0;
}

void random_fill(struct random *random, void *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += 8) {
		uint8_t word[8];

		store_le64(word, random_next(random));
		memcpy((uint8_t *)bytes + at, word, MIN(size - at, sizeof(word)));
	}
}

uint64_t test_setting(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);

	return text && *text ? strtoull(text, NULL, 0) : fallback;
}
