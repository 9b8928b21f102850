#include "data.h"

#include "driver.h"

#include <math.h>

/* Larger than any codec's window on a block, so that values never match each other. */
#define POOL_SIZE MIB
#define PREFETCH_SIZE 256
#define STRETCH_SIZE 25
#define ZIPF_EXPONENT 0.99
#define UNIFORM_KEY_SIZE 16
#define REALISTIC_VALUE_MIN 20
#define REALISTIC_VALUE_MAX 400
/* The bits of a key's number that count within one folder. */
#define FOLDER_BITS 12
#define NAME_SIZE_MAX 16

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

static uint8_t *put_hex(uint8_t *out, uint64_t number, size_t digits)
{
	for (size_t at = digits; at-- > 0; number >>= 4)
		out[at] = (uint8_t) "0123456789abcdef"[number & 15];
	return out + digits;
}

/* Such as "tenant/0001c4/sessions/9e2/5be01f". */
static uint8_t *put_path(uint8_t *out, uint64_t number)
{
	static const char *const folders[] = { "/log/", "/orders/", "/sessions/",
					       "/notifications/" };
	const char *folder = folders[(number >> FOLDER_BITS) % ARRAY_SIZE(folders)];
	uint64_t state = number, name = draw(&state);

	out = mempcpy(out, "tenant/", strlen("tenant/"));
	out = put_hex(out, number >> FOLDER_BITS, 6);
	out = mempcpy(out, folder, strlen(folder));
	out = put_hex(out, number, FOLDER_BITS / 4);
	*out++ = '/';
	return put_hex(out, name, draw_uniform(&state, NAME_SIZE_MAX + 1));
}

static struct slice key_format(const struct data *data, struct key *key, uint64_t number)
{
	uint8_t *end = data->realistic ? put_path(key->bytes, number)
				       : put_hex(key->bytes, number, UNIFORM_KEY_SIZE);

	return slice_of(key->bytes, (size_t)(end - key->bytes));
}

struct slice key_present(const struct data *data, struct key *key, uint64_t number)
{
	return key_format(data, key, 2 * number);
}

struct slice key_absent(const struct data *data, struct key *key, uint64_t number)
{
	return key_format(data, key, 2 * number + 1);
}

struct data data_new(size_t value_size, bool compressible, bool realistic)
{
	size_t size = POOL_SIZE + MAX(value_size, REALISTIC_VALUE_MAX);
	struct data data = { allocate(size), value_size, realistic };
	uint64_t state = 0;

	if (realistic)
		data.value_size = (REALISTIC_VALUE_MIN + REALISTIC_VALUE_MAX) / 2;
	for (size_t at = 0; at < size; at++)
		data.pool[at] = compressible && at / STRETCH_SIZE % 2 == 1
					? data.pool[at - STRETCH_SIZE]
					: (uint8_t)draw(&state);
	return data;
}

size_t values_size(const struct data *data, uint64_t first, uint64_t count)
{
	size_t size = 0;

	if (!data->realistic)
		return count * data->value_size;

	for (uint64_t number = first; number < first + count; number++) {
		uint64_t state = ~number;

		size += REALISTIC_VALUE_MIN +
			draw_uniform(&state, REALISTIC_VALUE_MAX - REALISTIC_VALUE_MIN + 1);
	}
	return size;
}

struct slice value_pick(const struct data *data, uint64_t key_number, uint64_t step)
{
	size_t offset = step * data->value_size % POOL_SIZE;

	/* The pool's cache misses are no cost of the store's. */
	for (size_t at = 0; at < MIN(data->value_size, PREFETCH_SIZE); at += 64)
		__builtin_prefetch(data->pool + (offset + 2 * data->value_size + at) % POOL_SIZE);
	return slice_of(data->pool + offset - offset % (2 * STRETCH_SIZE),
			values_size(data, key_number, 1));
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
