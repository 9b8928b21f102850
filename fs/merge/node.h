/* One inode of one view, and whether two are alike. */
#pragma once

#include "core/view.h"

/* The flags that are compared and copied. The others protect an inode, or describe its keys. */
#define NODE_FLAGS (FS_FLAG_NODUMP | FS_FLAG_NOATIME)

/* Zero-initialise it. */
struct node {
	const struct fs_view *view;
	uint64_t ino;            /* as in the view's keys; 0 where a path names nothing */
	struct inode inode;      /* zeros then */
	struct lsm_value record; /* what a link's target is borrowed from */
};

/* Replaces what `node` held. An `ino` of 0 gives an absent one, and a missing inode -EIO. */
MUST_CHECK int node_load(struct node *node, const struct fs_view *view, uint64_t ino);
void node_release(struct node *node);

static inline bool node_is_directory(const struct node *node)
{
	return S_ISDIR(node->inode.mode);
}

static inline bool node_has_several_names(const struct node *node)
{
	return !node_is_directory(node) && node->inode.links > 1;
}

/* These return 1, 0 or -errno. Absent nodes are alike. */

/*
 * The type, and the data, target or device; not a directory's entries. Data that cannot be read
 * differs, so that a damaged file can be replaced.
 */
MUST_CHECK int same_contents(const struct node *a, const struct node *b);

/* The mode, owner, NODE_FLAGS and xattrs. */
MUST_CHECK int same_attributes(const struct node *a, const struct node *b);

/* Both of those. */
MUST_CHECK int same_node(const struct node *a, const struct node *b);

/* A negative result ends the walk with it. The value is loaded. */
typedef int xattr_fn(void *context, struct slice name, const struct lsm_value *value);

/* Visits its xattrs in order. -EIO if some are missing. */
MUST_CHECK int node_each_xattr(const struct node *node, xattr_fn *visit, void *context);
