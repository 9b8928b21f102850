/* What the tests of snapshots, clones and diffs share. */
#pragma once

#include "fixture.h"
#include "fs_check.h"
#include "fs_snapshot.h"

static inline struct fs *fs_of(void **state)
{
	return ((struct fixture *)*state)->fs;
}

/* Returns the snapshot's root. */
static inline uint64_t snap(struct fs *fs, const char *name)
{
	return make(fs, FS_SNAPSHOTS_INO, name, S_IFDIR);
}

static inline void put_text(struct fs *fs, uint64_t ino, uint64_t offset, const char *text)
{
	assert_int_equal(fs_write(fs, &root, ino, offset, strlen(text), text), strlen(text));
}

static inline uint64_t make_text(struct fs *fs, uint64_t parent, const char *name, const char *text)
{
	uint64_t ino = make(fs, parent, name, S_IFREG | 0644);

	put_text(fs, ino, 0, text);
	return ino;
}

static inline void assert_text(struct fs *fs, uint64_t ino, const char *expected)
{
	char text[64] = "";

	assert_int_equal(fs_read(fs, ino, 0, sizeof(text) - 1, text), strlen(expected));
	assert_string_equal(text, expected);
}

/* The same bytes for the same seed, and they do not compress. To free(). */
static inline uint8_t *noise(uint64_t seed, size_t size)
{
	uint8_t *bytes = malloc(size);

	assert_non_null(bytes);
	for (size_t i = 0; i < size; i++) {
		seed = seed * 6364136223846793005U + 1442695040888963407U;
		bytes[i] = (uint8_t)(seed >> 56);
	}
	return bytes;
}

static inline uint64_t make_noise(struct fs *fs, uint64_t parent, const char *name, uint64_t seed,
				  size_t size)
{
	CLEANUP(freep) uint8_t *bytes = noise(seed, size);
	uint64_t ino = make(fs, parent, name, S_IFREG | 0644);

	assert_int_equal(fs_write(fs, &root, ino, 0, size, bytes), size);
	return ino;
}

static inline void assert_noise(struct fs *fs, uint64_t ino, uint64_t seed, size_t size)
{
	CLEANUP(freep) uint8_t *expected = noise(seed, size);
	CLEANUP(freep) uint8_t *found = malloc(size + 1);

	assert_int_equal(fs_read(fs, ino, 0, size + 1, found), size);
	assert_memory_equal(found, expected, size);
}

static inline uint64_t used_bytes(struct fs *fs)
{
	struct lsm_space space;

	assert_ok(lsm_compact(fs_store(fs)));
	assert_ok(lsm_space(fs_store(fs), &space));
	return space.used;
}

/* The store in it must be closed. */
static inline void assert_checks_clean(struct lsm_storage *storage)
{
	struct fs_check_options options = { 0 };
	struct fs_check_result result;

	lsm_options_init(&options.store);
	options.store.storage = storage;
	assert_ok(fs_check("store", &options, &result, NULL));
	assert_int_equal(result.problems, 0);
}
