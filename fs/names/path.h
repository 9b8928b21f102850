/* Finding an inode's paths by its back pointers. */
#pragma once

#include "core/view.h"

/* One name of an inode. */
struct link {
	uint64_t parent;
	uint32_t cookie;
};

/* The names of one inode, in the order of their keys. Set `view` and `ino`, and zero the rest. */
struct link_scan {
	const struct fs_view *view;
	uint64_t ino;
	struct lsm_iter *iter;
};

/* Returns 1, 0 at the end, or -errno. */
MUST_CHECK int link_scan_next(struct link_scan *scan, struct link *ret);
void link_scan_end(struct link_scan *scan);

/* Returns 1, 0 if the inode has no name, or -errno. */
MUST_CHECK int first_link(const struct fs_view *view, uint64_t ino, struct link *ret);

/*
 * Both replace the contents of `out` with a path that starts with "/" and has a
 * NUL after it. They return 1, 0 if no path leads there from the root, or -errno.
 */
MUST_CHECK int path_of_link(const struct fs_view *view, struct link link, struct buffer *out);
/* By the first of its names. */
MUST_CHECK int path_of_inode(const struct fs_view *view, uint64_t ino, struct buffer *out);

/* These return 1, 0 or -errno, and 0 for a directory that does not exist. */

/* Whether a path leads to it from the root. */
MUST_CHECK int directory_is_attached(const struct fs_view *view, uint64_t ino);
/* Whether it is a detached directory (orphan.h), or lies below one. */
MUST_CHECK int directory_is_detached(const struct fs_view *view, uint64_t ino);
/* Whether it is `ancestor`, or lies below it. */
MUST_CHECK int directory_is_within(const struct fs_view *view, uint64_t ino, uint64_t ancestor);
