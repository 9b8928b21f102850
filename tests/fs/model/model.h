/*
 * A reference file system in memory, written to be plainly right. Its names come
 * from two fixed lists, so that random requests often meet. It knows nothing of
 * ACLs, inode flags or access times, which have tests of their own.
 */
#pragma once

#include "fs.h"
#include "fs/model/contents.h"

#define MODEL_NAMES 16
#define MODEL_XATTRS 5

/* The name after the last is too long, and the attribute after the last has no known prefix. */
const char *model_name(unsigned number);
const char *model_xattr_name(unsigned number);
/* MODEL_NAMES if it is none of them. */
unsigned model_name_number(const char *name);

struct model_node {
	struct fs_attr attr;
	uint64_t holds;

	struct contents contents; /* a file's data, or a symlink's target */
	bool linkable;            /* made with no name, and never given one */

	uint64_t parent;                  /* of a directory */
	uint64_t entries[MODEL_NAMES];    /* inode numbers; 0 for none */
	uint64_t changed_at[MODEL_NAMES]; /* the time of each entry's last change, in ns */

	struct buffer xattrs[MODEL_XATTRS];
	bool has_xattr[MODEL_XATTRS];

	uint64_t digest; /* 0 if it must be worked out again */
};

struct model {
	struct model_node **nodes;
	size_t count, capacity;
};

/* An empty root directory, made at `now` and owned by root. */
struct model *model_new(struct timespec now);
struct model *model_copy(const struct model *model);
void model_free(struct model *model);
DEFINE_CLEANUP(struct model, model_free)

struct model_node *model_add(struct model *model, uint64_t ino);
/* NULL if there is none. */
struct model_node *model_find(const struct model *model, uint64_t ino);
/* Frees the inodes that have neither names nor holds. Returns the number of one, or 0. */
uint64_t model_collect(struct model *model);
uint64_t model_highest_ino(const struct model *model);

/* Of all that outlives a mount. It costs only as much as has changed since the last call. */
uint64_t model_digest(const struct model *model);

/* These two describe the first difference in `why`. Inodes without names are left out. */
bool model_equal(const struct model *expected, const struct model *found, struct lsm_error *why);
bool model_attr_equal(const struct fs_attr *expected, const struct fs_attr *found,
		      struct lsm_error *why);
bool model_node_equal(const struct model_node *expected, const struct model_node *found,
		      struct lsm_error *why);

/* Reads the inode from `fs` and adds it, with all that is below it. -errno is worded in `why`. */
MUST_CHECK int model_load(struct model *model, struct fs *fs, uint64_t ino, struct lsm_error *why);

static inline uint64_t node_ino(const struct model_node *node)
{
	return node->attr.stat.st_ino;
}

static inline mode_t node_type(const struct model_node *node)
{
	return node->attr.stat.st_mode & S_IFMT;
}

static inline uint64_t node_size(const struct model_node *node)
{
	return (uint64_t)node->attr.stat.st_size;
}

static inline uint64_t ns_of(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}
