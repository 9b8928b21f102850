/* A store with every kind of file and entry in it, and a model of what it holds. */
#pragma once

#include "db/listing.h"
#include "lsm_check.h"
#include "support/memory_fixture.h"
#include "support/random.h"
#include "support/test_key.h"

#define TREES 2
#define COUNTS 0 /* small values and merge operands */
#define BLOBS 1  /* large values too */
#define KEYS 160
#define KEY_SIZE 4

struct key {
	char text[KEY_SIZE + 1];
};

struct key key_of(unsigned number);

struct contents {
	struct buffer values[TREES][KEYS]; /* empty for none */
};

struct world {
	struct lsm_storage *storage;
	struct lsm *db; /* while it is written */
	struct random random, ids;
	struct contents present, snapshot;
	bool has_snapshot;
	bool in_log[TREES][KEYS]; /* written since the last flush */
};

struct lsm_options options_on(struct lsm_storage *storage);

/* An open, empty store. */
struct world *world_new(uint64_t seed);
/* As after a crash: tables on several levels, segments, packs, a snapshot and a synced log. */
struct world *world_crashed(uint64_t seed);
void world_free(struct world *world);
DEFINE_CLEANUP(struct world, world_free)

#define WORLD CLEANUP(world_freep) struct world *
#define STORAGE CLEANUP(storage_freep) struct lsm_storage *

void world_put(struct world *world, unsigned tree, unsigned key, size_t size, bool compressible);
void world_delete_range(struct world *world, unsigned tree, unsigned start, unsigned end);
void world_write(struct world *world, unsigned batches);
void world_flush(struct world *world);
void world_close(struct world *world);
/* Syncs, and leaves the storage as a power loss would. */
void world_crash(struct world *world);

struct lsm_storage *copy_of(struct lsm_storage *storage);
struct lsm *open_read_only(struct lsm_storage *storage, bool salvage);

/* What gave an error. Wrong data fails the test. */
struct losses {
	uint64_t keys, value_bytes;
	uint64_t snapshot_reads;
	bool lost[TREES][KEYS]; /* the key, or part of its value */
};

static inline bool lost_nothing(struct losses losses)
{
	return losses.keys + losses.value_bytes + losses.snapshot_reads == 0;
}

/* Reads all by gets, and by iterators both ways. `log_lost` excuses the keys in the log. */
struct losses world_compare(const struct world *world, struct lsm *db, bool log_lost);
struct losses world_compare_stored(const struct world *world, struct lsm_storage *storage,
				   bool log_lost);

/* ---- findings.c ---- */

#define FINDINGS_MAX 64

/* A problem or an action. */
struct finding {
	int kind;
	bool is_error;
	struct file_name file;
	uint64_t offset;
	struct lsm_affected affected; /* without the pointers */
	char start[KEY_SIZE + 2], end[KEY_SIZE + 2];
};

struct findings {
	struct finding items[FINDINGS_MAX];
	size_t count;
	struct lsm_verify_result verified;
	struct lsm_repair_result repaired;
	bool named[TREES][KEYS]; /* as lost or damaged */
};

/* Also asserts that nothing was written. */
struct findings verify(struct lsm_storage *storage, bool quick);
struct findings verify_without_key(struct lsm_storage *storage);
/* Also asserts that the store is clean afterwards, and that a second run does nothing. */
struct findings repair(struct lsm_storage *storage);

/* The first of that kind in that file, which may be NULL for any. It must be there. */
const struct finding *finding_of(const struct findings *findings, int kind, const char *file);

/* The name of the file of that kind at `index`, counted from the end if negative. */
struct file_name file_at(struct lsm_storage *storage, enum file_kind kind, int index);
size_t file_count(struct lsm_storage *storage, enum file_kind kind);
void remove_file(struct lsm_storage *storage, const char *name);
void remove_manifests(struct lsm_storage *storage);
/* Whether NAME.damaged has the bytes that NAME has in `before`. */
bool is_set_aside(struct lsm_storage *storage, struct lsm_storage *before, const char *name);

/* Where the block of that kind at `index` starts in a table or a pack; -1 if there is none. */
int64_t block_offset(struct lsm_storage *storage, const char *name, int kind, unsigned index);

void flip(struct lsm_storage *storage, const char *name, int64_t offset);
/* Cuts the file, or adds up to eight bytes. */
void resize(struct lsm_storage *storage, const char *name, int64_t size);

/* A closed store. Every key has an old version in one table, and a new one in the last. */
struct world *two_tables(void);

void assert_found(struct world *world, int kind, const char *name, int64_t offset);
/* Repairs and compares. The repair must name all that it lost, and keep the file `name`. */
struct losses mend(struct world *world, const char *name);
