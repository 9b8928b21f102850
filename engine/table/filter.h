/*
 * A Bloom filter whose every probe stays in one cache line.
 *
 * filter := line:64+
 *
 * A hash's high half h picks line h * lines / 2^32. Its low half is multiplied by
 * 0x9e3779b1, modulo 2^32, once for each probe, and its top 9 bits then name a bit
 * of the line, counted from the lowest bit of the first byte.
 */
#pragma once

#include "base/buffer.h"

#define FILTER_PROBES_MAX 16

/* The best number of probes for so many bits a key; 0 for 0. */
unsigned filter_probes(unsigned bits);

/* Appends a filter that holds `hashes`. */
void filter_build(const uint64_t *hashes, size_t count, unsigned bits, struct buffer *out);

/* Bytes that are no filter may hold anything. */
bool filter_may_hold(struct slice filter, unsigned probes, uint64_t hash);
