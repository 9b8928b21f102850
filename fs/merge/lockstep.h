/*
 * Walking two or three trees together, path by path and in sorted order. It takes no locks and does
 * not recurse. Beside a few windows (window.h), its memory grows only with the depth.
 */
#pragma once

#include "core/context.h"
#include "fs_merge.h"
#include "merge/node.h"
#include "merge/window.h"

/* One path on all sides, of which at least one has it. */
struct place {
	const char *path;
	const char *name; /* the end of `path`; "" at the top */
	size_t depth;     /* 0 at the top */
	struct node nodes[SIDES_MAX];
	uint64_t directories[SIDES_MAX]; /* that hold it; 0 at the top, or where there is none */
};

#define LOCKSTEP_DESCEND 1

struct lockstep {
	const struct fs *fs;
	const struct node *tops[SIDES_MAX]; /* up to the first NULL */
	const char *top_path;               /* what the paths go on from; NULL for "" */
	uint64_t *visited;                  /* counts on for the progress, or is NULL */
	/* Its caller must be able to list each directory. Nothing is reported to it. */
	const struct fs_listener *listener;
	/* Returns -errno, 0, or LOCKSTEP_DESCEND to enter the sides that are directories. */
	int (*visit)(void *context, const struct place *place);
	void *context;
	size_t window_bytes; /* 0 for the default */
};

/* A path that is a directory on some sides only is sorted as on the last side that has it. */
MUST_CHECK int lockstep_walk(const struct lockstep *lockstep);
