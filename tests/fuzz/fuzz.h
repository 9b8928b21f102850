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

/* How a target's stores are encrypted. Those that are get used both with the key and without. */
enum protection {
	PLAIN,
	NULL_CIPHER, /* tags and MACs do not depend on the bytes, so changes get past them */
	REAL_CIPHER, /* only checksums are made right, as someone without the key could */
	PROTECTION_COUNT,
};

/* For all that follows. A driver calls it before it uses a target. */
void protection_set(enum protection protection);
enum protection protection_get(void);
/* NULL for PLAIN. */
const struct lsm_master_key *protection_key(void);

struct fuzz_target {
	const char *name;
	void (*make_seeds)(struct seeds *seeds);
	/* Returns whether the product took the input for intact; with REAL_CIPHER, without the key.
	 */
	bool (*run)(struct slice input);
	enum protection protection;
};

#define DEFINE_TARGET(name, base, protection)                                                      \
	const struct fuzz_target fuzz_##name = { #name, seed_##base, run_##base, protection }

/* clang-format off */
#define FUZZ_TARGETS(each) \
	each(log) each(table) each(pack) each(manifest) each(store) \
	each(key) each(value) each(tree) \
	each(head) each(stub) each(remote_state) each(slots) \
	each(encrypted_log) each(encrypted_table) each(encrypted_pack) each(encrypted_manifest) \
	each(encrypted_store) each(encrypted_head) each(encrypted_stub) \
	each(forged_store) each(forged_head)
/* clang-format on */

#define DECLARE_TARGET(name) extern const struct fuzz_target fuzz_##name;
FUZZ_TARGETS(DECLARE_TARGET)

/* Stores a file after recomputing every checksum in it that its own structure leads to. */
void put_resealed(struct lsm_storage *storage, const char *name, struct slice file);

/* Replaces the contents of `out` by `input`, with the checksum of an envelope at its end. */
void reseal_envelope(struct slice input, struct buffer *out);

struct lsm_storage *storage_new(void);

/*
 * Small sizes, no threads, a clock that stands still, protection_key(), and ids drawn from `seed`
 * until the close.
 */
void options_for_fuzzing(struct lsm_options *options, struct lsm_storage *storage, uint64_t *seed);

/* Touches the bytes that a fact points to, and counts the facts of damage or a torn tail. */
struct lsm_inspector touching_inspector(unsigned *flaws);
