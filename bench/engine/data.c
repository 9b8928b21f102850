#include "data.h"

#include "driver.h"

#include <math.h>

/* Larger than any codec's window on a block, so that values never match each other. */
#define POOL_SIZE MIB
#define PREFETCH_SIZE 256
#define STRETCH_SIZE 25
#define ZIPF_EXPONENT 0.99

static struct slice key_format(struct key *key, uint64_t number)
{
	for (int at = KEY_SIZE - 1; at >= 0; at--, number >>= 4)
		key->bytes[at] = (uint8_t) "0123456789abcdef"[number & 15];
	return slice_of(key->bytes, KEY_SIZE);
}

struct slice key_present(struct key *key, uint64_t number)
{
	return key_format(key, 2 * number);
}

struct slice key_absent(struct key *key, uint64_t number)
{
	return key_format(key, 2 * number + 1);
}

/* SplitMix64. */
static uint64_t draw(uint64_t *state)
{
	uint64_t x = *state += 0x9e3779b97f4a7c15;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

uint64_t draw_uniform(uint64_t *state, uint64_t bound)
{
	return (uint64_t)((unsigned __int128)draw(state) * bound >> 64);
}

struct values values_new(size_t size, bool compressible)
{
	struct values values = { allocate(POOL_SIZE + size), size };
	uint64_t state = 0;

	for (size_t at = 0; at < POOL_SIZE + size; at++)
		values.pool[at] = compressible && at / STRETCH_SIZE % 2 == 1
					  ? values.pool[at - STRETCH_SIZE]
					  : (uint8_t)draw(&state);
	return values;
}

struct slice values_pick(const struct values *values, uint64_t number)
{
	size_t offset = number * values->size % POOL_SIZE;

	/* The pool's cache misses are no cost of the store's. */
	for (size_t at = 0; at < MIN(values->size, PREFETCH_SIZE); at += 64)
		__builtin_prefetch(values->pool + (offset + 2 * values->size + at) % POOL_SIZE);
	return slice_of(values->pool + offset - offset % (2 * STRETCH_SIZE), values->size);
}

uint64_t shuffled(uint64_t number, uint64_t count)
{
	int bits = 64 - __builtin_clzll(count | 2);
	uint64_t mask = UINT64_MAX >> (64 - bits);

	/* Each step permutes the numbers of that many bits; repeating skips those too large. */
	do {
		for (int round = 0; round < 3; round++) {
			number = (number * 0x9e3779b97f4a7c15 + 1) & mask;
			number ^= number >> bits / 2;
		}
	} while (number >= count);
	return number;
}

/* Rank k takes the area under x^-0.99 from k - 1/2 to k + 1/2, which has an inverse. */
struct zipf zipf_new(uint64_t count)
{
	double low = pow(0.5, 1 - ZIPF_EXPONENT);

	return (struct zipf){ count, low, pow((double)count + 0.5, 1 - ZIPF_EXPONENT) - low };
}

uint64_t draw_zipf(uint64_t *state, const struct zipf *zipf)
{
	double area = zipf->low + zipf->span * (double)(draw(state) >> 11) * 0x1p-53;
	uint64_t rank = (uint64_t)fdim(pow(area, 1 / (1 - ZIPF_EXPONENT)), 0.5);

	return shuffled(MIN(rank, zipf->count - 1), zipf->count);
}
