/*
 * The directory that a checkpoint fills. From before its first file until its
 * manifest is durable it holds UNFINISHED_NAME, so it never passes for a store.
 */
#pragma once

#include "checkpoint/progress.h"
#include "version/manifest.h"

/* Zero-initialise it. */
struct destination {
	struct env *env; /* never opened: just enough of a store to write tables and a manifest */
	bool owns_storage, locked;
	const char *made_path; /* the directory, if it was absent */
	bool claimed;          /* all files in it are ours */
	bool finished;
};

/* Removes all that was made, unless it was finished. */
void destination_release(struct destination *destination);

/* Takes `storage` or else the directory `path`, for a store with the options of `source`. */
MUST_CHECK int destination_claim(struct destination *destination, const struct env *source,
				 const char *path, struct lsm_storage *storage,
				 struct lsm_error *error);

/* A file of the source, of which `size` bytes are wanted. */
struct shared_file {
	struct store_file *file;
	uint64_t size;
	bool may_grow;        /* so it must be copied */
	bool may_be_unsynced; /* it was left by a process that died */
};

/* Links the file, or copies it. Its bytes are durable afterwards, but not its name. */
MUST_CHECK int destination_add(struct destination *destination, struct lsm_storage *source,
			       const struct shared_file *shared, struct progress *progress);

/* Makes it a store, durably. `state` is the first record of its manifest. */
MUST_CHECK int destination_finish(struct destination *destination, struct slice state);

/* The two halves of that. Between them it can be opened only as an unfinished store. */
MUST_CHECK int destination_write_manifest(struct destination *destination, struct slice state);
MUST_CHECK int destination_publish(struct destination *destination);
