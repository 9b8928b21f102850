/* A small file system to damage, check and repair. Whatever goes wrong here fails the test. */
#pragma once

#include "core/view.h"
#include "format/totals.h"
#include "fs/unit/fixture.h"
#include "fs_check.h"
#include "support/random.h"

#define PIECE UINT64_C(8192)
#define FAR (40 * MIB)

struct scene {
	struct fixture f;
	struct lsm *db; /* open between scene_tamper() and the next check */
	struct superblock superblock;
	uint64_t seed;        /* of a round that is under way; else 0 */
	struct random random; /* the store's, so that a run can be repeated */

	uint64_t dir;    /* /dir */
	uint64_t file;   /* /dir/file and /twin: three extents of PIECE bytes, and user.tag */
	uint64_t sub;    /* /dir/sub */
	uint64_t deep;   /* /dir/sub/deep: 100 bytes */
	uint64_t sparse; /* /sparse: PIECE bytes at 0, FAR and 2 * FAR */
	uint64_t link;   /* /link, to "dir/file" */

	/* Of the last check: one line for each finding, "level code [@snapshot] place
	 * [start+size]". */
	struct buffer findings;
	struct fs_check_result result;
};

int scene_setup(void **state);
int scene_teardown(void **state);

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, scene_setup, scene_teardown)

/* Every byte of every file follows from its inode number and offset, and is not 0. */
void write_pattern(struct fs *fs, uint64_t ino, uint64_t offset, size_t size);
/* Returns 0 or the error. Any byte that it reads must be the pattern's. */
int read_pattern(struct fs *fs, uint64_t ino, uint64_t offset, size_t size);
void assert_hole(struct fs *fs, uint64_t ino, uint64_t offset);

/* 0 if the path, which is relative to the root, leads nowhere. */
uint64_t resolve(struct fs *fs, const char *path);

/* ---- Damage, through the engine ---- */

void scene_tamper(struct scene *s);
void put_key(struct scene *s, struct fs_key key, const void *value, size_t size);
void delete_key(struct scene *s, struct fs_key key);
struct inode get_inode(struct scene *s, uint64_t ino);
void put_inode(struct scene *s, uint64_t ino, const struct inode *inode);
uint32_t hash_of(const struct scene *s, const char *name);
/* Fills a bucket with one entry, and adds no back pointer. */
void put_entry(struct scene *s, uint64_t directory, uint32_t hash, struct dir_entry entry);
struct fs_key bucket_key(const struct scene *s, uint64_t directory, const char *name);
struct fs_key link_key(const struct scene *s, uint64_t ino, uint64_t directory, const char *name);

/* ---- Checking: these close whatever is open ---- */

void scene_close(struct scene *s);
struct fs_check_options scene_options(struct scene *s, enum fs_repair repair);
void scene_check_with(struct scene *s, const struct fs_check_options *options);
void scene_check(struct scene *s, enum fs_repair repair);
bool has_finding(const struct scene *s, const char *start);
void assert_finding(const struct scene *s, const char *start);
void assert_clean(struct scene *s);

/*
 * Sees the problem named by a check that changes nothing, repairs it, sees a clean
 * second run, and opens the file system. `findings` are then those of that run.
 * It also repairs what a crash at each write of the repair would have left.
 */
void assert_repaired(struct scene *s, const char *problem);

/* All of the scene is as it was made. */
void assert_intact(struct scene *s);

/* Removes everything, after which no key of any file may be left, and checks again. */
void assert_removable(struct scene *s);
