/* The keys, the values and the orders of access. They are the same for every system. */
#pragma once

#include "base/slice.h"

#define KEY_SIZE 16

struct key {
	uint8_t bytes[KEY_SIZE];
};

/* Keys sort as their numbers do. */
struct slice key_present(struct key *key, uint64_t number);
/* Lies between the present keys `number` and `number` + 1. */
struct slice key_absent(struct key *key, uint64_t number);

struct values {
	uint8_t *pool;
	size_t size; /* of one value */
};

/* Random bytes; if `compressible`, every second stretch repeats the one before it. */
struct values values_new(size_t size, bool compressible);
struct slice values_pick(const struct values *values, uint64_t number);

/* In [0, bound). `state` is the seed at first. */
uint64_t draw_uniform(uint64_t *state, uint64_t bound);

/* Maps [0, count) onto itself, in an order that looks random. */
uint64_t shuffled(uint64_t number, uint64_t count);

/* Zipf's law with the exponent 0.99, the popular numbers scattered over [0, count). */
struct zipf {
	uint64_t count;
	double low, span;
};

struct zipf zipf_new(uint64_t count);
uint64_t draw_zipf(uint64_t *state, const struct zipf *zipf);
