/* Seeded random numbers: the same seed gives the same run everywhere. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct random {
	uint64_t state; /* the seed; any value will do */
};

uint64_t random_next(struct random *random);

/* In [0, bound), for a bound above 0. */
uint64_t random_below(struct random *random, uint64_t bound);
bool random_one_in(struct random *random, uint64_t n);
void random_fill(struct random *random, void *bytes, size_t size);

/* The number in the environment variable `name`, or `fallback`. */
uint64_t test_setting(const char *name, uint64_t fallback);
