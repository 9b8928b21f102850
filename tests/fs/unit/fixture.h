/* A file system on storage in memory, for cmocka. Whatever goes wrong here fails the test. */
#pragma once

#include "fs.h"
#include "support/memory_fixture.h"

#include <stdio.h>

struct fixture {
	struct fs_options options;
	struct fs *fs;
};

static const struct fs_caller root = { .umask = 022 };
static const struct fs_caller user = { .uid = 1000, .gid = 1000, .umask = 077 };

static inline void fixture_open(struct fixture *f)
{
	struct lsm_error error;

	if (fs_open("store", &f->options, &f->fs, &error) < 0)
		fail_msg("%s", error.message);
}

static inline void fixture_close(struct fixture *f)
{
	assert_ok(fs_close(TAKE(f->fs)));
}

/* Goes on with what a crash at this instant would leave. */
static inline void fixture_crash(struct fixture *f, enum memory_crash crash)
{
	struct lsm_storage *image = memory_image(f->options.lsm.storage, crash, 1);

	fixture_close(f);
	storage_free(f->options.lsm.storage);
	f->options.lsm.storage = image;
	fixture_open(f);
}

static inline int fixture_setup(void **state)
{
	struct fixture *f = calloc(1, sizeof(*f));

	assert_non_null(f);
	fs_options_init(&f->options);
	f->options.lsm.create = f->options.lsm.manual = true;
	f->options.lsm.storage = memory_new();
	fixture_open(f);
	*state = f;
	return 0;
}

static inline int fixture_teardown(void **state)
{
	struct fixture *f = *state;

	fixture_close(f);
	storage_free(f->options.lsm.storage);
	free(f);
	return 0;
}

#define FS_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

/* Makes a file or a directory that nobody holds. */
static inline uint64_t make(struct fs *fs, uint64_t parent, const char *name, mode_t mode)
{
	struct fs_attr attr;

	assert_ok(S_ISDIR(mode) ? fs_mkdir(fs, &root, parent, name, mode, &attr)
				: fs_mknod(fs, &root, parent, name, mode, 0, &attr));
	fs_forget(fs, attr.stat.st_ino, 1);
	return attr.stat.st_ino;
}

/* 0 if there is no such name. */
static inline uint64_t find(struct fs *fs, uint64_t parent, const char *name)
{
	struct fs_attr attr;
	int r = fs_lookup(fs, parent, name, &attr);

	if (r == -ENOENT)
		return 0;
	assert_ok(r);
	fs_forget(fs, attr.stat.st_ino, 1);
	return attr.stat.st_ino;
}

static inline struct stat stat_of(struct fs *fs, uint64_t ino)
{
	struct fs_attr attr;

	assert_ok(fs_getattr(fs, ino, &attr));
	return attr.stat;
}

static inline int resize(struct fs *fs, uint64_t ino, uint64_t size)
{
	return fs_setattr(fs, &root, ino, &(struct fs_changes){ FS_SET_SIZE, .size = size }, NULL);
}

static inline uint64_t count_keys(struct fs *fs, unsigned tree)
{
	struct lsm_iter *iter;
	uint64_t count = 0;
	int r;

	assert_ok(lsm_iter_new(fs_store(fs), tree, &(struct lsm_iter_options){ 0 }, &iter));
	for (r = lsm_iter_first(iter); r > 0; r = lsm_iter_next(iter))
		count++;
	lsm_iter_free(iter);
	assert_ok(r);
	return count;
}

/* The superblock, lease, counters and root. */
#define EMPTY_META_KEYS 4

struct name {
	char text[24];
};

static inline struct name numbered(uint64_t number)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "n%llu", (unsigned long long)number);
	return name;
}
