/*
 * Fuzz targets for the decoders. libfuzzer.c drives them by coverage, and
 * fuzz_test.c by seeded mutations. A broken promise aborts.
 */
#pragma once

#include "base/codec.h"
#include "fs.h"
#include "lsm_inspect.h"
#include "support/storage/memory.h"

#include <stdio.h>

#define REQUIRE(condition)                                                                         \
	((condition) ? (void)0                                                                     \
		     : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Inputs that the product's own encoders have made. Zero-initialise it. */
struct seeds {
	struct buffer *items;
	size_t count, capacity;
};

void seeds_add(struct seeds *seeds, struct slice input);
void seeds_release(struct seeds *seeds);

struct fuzz_target {
	const char *name;
	void (*make_seeds)(struct seeds *seeds);
	/* Returns whether the product took the input for intact. */
	bool (*run)(struct slice input);
};

extern const struct fuzz_target fuzz_log, fuzz_table, fuzz_pack, fuzz_manifest, fuzz_store;
extern const struct fuzz_target fuzz_key, fuzz_value, fuzz_tree;
extern const struct fuzz_target fuzz_head, fuzz_stub, fuzz_ties, fuzz_slots;

#define FUZZ_TARGETS(each)                                                                         \
	each(log) each(table) each(pack) each(manifest) each(store) each(key) each(value)          \
		each(tree) each(head) each(stub) each(ties) each(slots)

/* Stores a file after recomputing every checksum in it that its own structure leads to. */
void put_resealed(struct lsm_storage *storage, const char *name, struct slice file);

/* Replaces the contents of `out` by `input`, with the checksum of an envelope at its end. */
void reseal_envelope(struct slice input, struct buffer *out);

struct lsm_storage *storage_new(void);

/* Small sizes, no threads, a clock that stands still, and ids drawn from `seed` until the close. */
void options_for_fuzzing(struct lsm_options *options, struct lsm_storage *storage, uint64_t *seed);

/* Touches the bytes that a fact points to, and counts the facts of damage or a torn tail. */
struct lsm_inspector touching_inspector(unsigned *flaws);
