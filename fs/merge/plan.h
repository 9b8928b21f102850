/*
 * What a restore or a merge is going to do to the live tree, worked out from views of one instant.
 *
 * A step pairs what a path has, in the present, with what is wanted there, from another tree.
 * Making the plan checks the caller's permissions, and changes nothing.
 */
#pragma once

#include "core/lookup_counts.h"
#include "merge/lockstep.h"

enum step_action {
	STEP_NONE,     /* it is only reported */
	STEP_UPDATE,   /* the inode stays, and gets the wanted attributes */
	STEP_EXCHANGE, /* the entry comes to name a copy of what is wanted, or nothing */
};

struct step {
	enum step_action action;
	enum fs_difference_kind kind;
	mode_t type;
	uint64_t directory;  /* that holds the entry */
	uint64_t have, want; /* either may be 0 */
	uint64_t copy;       /* once it is staged */
	char *path;
	const char *name; /* lies behind `path` */
};

/* A path as a plan is told of it. */
struct pairing {
	const char *path, *name;
	uint64_t directory;
	const struct node *have, *want;
};

/* Set the first group of fields and zero the rest. */
struct plan {
	struct fs *fs;
	const struct fs_listener *listener;
	const struct fs_view *present, *wanted;
	/* Modification times and hard links are wanted too, and a racing write is no obstacle. */
	bool is_restore;
	const char *only; /* if not NULL, nothing is copied but this path and the way there */
	uint64_t top;     /* the live directory that the steps' paths start from */
	uint64_t above;   /* the directory that holds a restore's top, and is not restored */

	struct step *steps; /* in the order of their paths */
	size_t count, capacity;
	uint64_t bytes; /* of paths, and of the xattrs that the commit is to write */
	uint64_t conflicts, visited;
	bool needs_undo; /* it takes away what may be nowhere else, so a snapshot is to keep that */

	/* For files with several names; each `count` is an inode's number. */
	struct lookup_counts partners; /* a wanted file -> the live one that stands for it */
	struct lookup_counts claims;   /* the other way round */

	struct timespec *mtimes; /* of the files that a merge brings, as far as they fit */
	size_t mtime_count, mtime_capacity;
};

void plan_release(struct plan *plan);

/* Plans whatever makes the path as wanted. For two directories that leaves out their entries. */
MUST_CHECK int plan_match(struct plan *plan, const struct pairing *pairing);

/* Notes that a file is as wanted already, so that new names of the wanted one can link to it. */
MUST_CHECK int plan_keep(struct plan *plan, const struct pairing *pairing);

/* Adds a step that changes nothing. */
MUST_CHECK int plan_note(struct plan *plan, const struct pairing *pairing,
			 enum fs_difference_kind kind);

/* Visits what a step copies, each directory before its entries. `visit` returns 0 or -errno. */
MUST_CHECK int plan_walk_wanted(struct plan *plan, const struct node *want, const char *path,
				int (*visit)(void *context, const struct place *place),
				void *context);

/* Tells the listener of the steps, or of the conflicts alone. */
MUST_CHECK int plan_report(const struct plan *plan, bool only_conflicts);
