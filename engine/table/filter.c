#include "table/filter.h"

#define LINE_SIZE ((size_t)64)
#define LINE_BITS (LINE_SIZE * 8)

unsigned filter_probes(unsigned bits)
{
	/* A little under ln 2 a bit, since some lines get more than their share of keys. */
	return (unsigned)MIN(((uint64_t)bits * 3 + 4) / 5, FILTER_PROBES_MAX);
}

static size_t line_offset(size_t filter_size, uint64_t hash)
{
	return (size_t)((hash >> 32) * (filter_size / LINE_SIZE) >> 32) * LINE_SIZE;
}

static uint32_t next_bit(uint32_t *state)
{
	*state *= UINT32_C(0x9e3779b1);
	return *state >> 23;
}

void filter_build(const uint64_t *hashes, size_t count, unsigned bits, struct buffer *out)
{
	size_t size = (count * bits / LINE_BITS + 1) * LINE_SIZE;
	uint8_t *filter = buffer_extend(out, size);
	unsigned probes = filter_probes(bits);

	if (!filter)
		return;

	memset(filter, 0, size);
	for (size_t i = 0; i < count; i++) {
		uint8_t *line = filter + line_offset(size, hashes[i]);
		uint32_t state = (uint32_t)hashes[i];

		for (unsigned probe = 0; probe < probes; probe++) {
			uint32_t bit = next_bit(&state);

			line[bit / 8] |= (uint8_t)(1U << bit % 8);
		}
	}
}

bool filter_may_hold(struct slice filter, unsigned probes, uint64_t hash)
{
	uint32_t state = (uint32_t)hash, all = 1;
	const uint8_t *line;

	if (filter.size == 0 || filter.size % LINE_SIZE != 0)
		return true;

	/* No early exit: a mispredicted branch costs more than the remaining probes. */
	line = filter.data + line_offset(filter.size, hash);
	for (unsigned probe = 0; probe < probes; probe++) {
		uint32_t bit = next_bit(&state);

		all &= (uint32_t)line[bit / 8] >> bit % 8;
	}
	return all;
}
