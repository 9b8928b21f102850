/* The steps of fs_clone(), which making a branch shares. */
#pragma once

#include "fs_snapshot.h"
#include "snapshot/pinned_view.h"
#include "snapshot/tree_copy.h"

struct cloning {
	const struct fs_clone *request;
	struct pinned_view source;
	struct staged_tree copy, base;
};

/* Pins the source and tries the destination, so that a hopeless clone fails at once. */
MUST_CHECK int cloning_begin(struct cloning *cloning, struct fs *fs);

/* Stages `copy`, and perhaps `base`. */
MUST_CHECK int cloning_stage(struct cloning *cloning, struct fs *fs, bool with_base);

/* Gives the copy its name. */
MUST_CHECK int cloning_place(const struct cloning *cloning, struct txn *txn,
			     struct txn_inode **ret);

/* Runs `steps` on a new cloning, and once more if deleted trees had the room that it lacked. */
MUST_CHECK int cloning_run(struct fs *fs, const struct fs_clone *request,
			   int (*steps)(struct cloning *cloning, struct fs *fs));
