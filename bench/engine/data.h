/* The keys, the values and the orders of access. They are the same for every system. */
#pragma once

#include "base/slice.h"

#define KEY_SIZE_MAX 64

/*
 * Uniform data has keys of 16 bytes and values of one size. Realistic keys are paths of 22 to 48
 * bytes that share prefixes, and their values have 20 to 400 bytes, as each key decides.
 */
struct data {
	uint8_t *pool;
	size_t value_size; /* of realistic data, the mean */
	bool realistic;
};

/* Values are random bytes; if `compressible`, every second stretch repeats the one before it. */
struct data data_new(size_t value_size, bool compressible, bool realistic);

struct key {
	uint8_t bytes[KEY_SIZE_MAX];
};

/* Keys sort as their numbers do. */
struct slice key_present(const struct data *data, struct key *key, uint64_t number);
/* Lies between the present keys `number` and `number` + 1. */
struct slice key_absent(const struct data *data, struct key *key, uint64_t number);

/* The total size of the values of `count` keys, from the number `first` on. */
size_t values_size(const struct data *data, uint64_t first, uint64_t count);
/* A value for that key; its bytes depend on `step`. */
struct slice value_pick(const struct data *data, uint64_t key_number, uint64_t step);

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
