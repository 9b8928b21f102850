/* The inside of a revert, for revert.c and revert_data.c. */
#pragma once

#include "check/passes.h"

/* Ascending and distinct after ino_set_sort(). */
struct ino_set {
	uint64_t *items;
	size_t count, capacity;
};

struct revert {
	struct checker *check;
	struct lsm_snapshot *sound; /* the tree as it could be read; the checker's view */
	struct lsm_snapshot *left;  /* with the newest version that is left of each stale key */
	struct ino_set reverted;
	bool reported;                    /* their paths are, so their contents may change */
	struct ino_set named_directories; /* by entries that could be read */

	/* The file whose extents are going by. */
	uint64_t ino;
	uint64_t limit;     /* no stale byte from here on belongs to it */
	uint64_t taken_end; /* of the stale extents so far */
};

/* As lsm_find() in the sound view: -EUCLEAN if the key may be stale. */
int revert_probe(struct revert *revert, struct fs_key key);

void revert_note(struct revert *revert, uint64_t ino);

/* These take the stale key that the cursor stands on. */
void revert_extent(struct revert *revert, struct cursor *stale);
void revert_inode(struct revert *revert, struct cursor *stale);
