/* Reads the two copies of the manifest, and picks the one to believe. It writes nothing. */
#pragma once

#include "version/catalog.h"
#include "version/outline.h"

#define MANIFEST_COPIES 2

struct manifest_copy {
	/* 0, -ENOENT, -EUCLEAN for rot, or why it could not be read. A torn tail is no error. */
	int error;
	struct file_header header;
	uint64_t size;
	uint64_t valid_size;   /* with rot, where it is */
	uint64_t edits;        /* the number of the last that could be applied; 0 for none */
	uint64_t synced_edits; /* the number of the last that a sync marker covers */
	uint64_t first_size;   /* of the first record */
	uint64_t link;         /* for a record that follows the valid part */
	bool forged;           /* so what follows the valid part is no torn tail */
};

struct manifest_state {
	struct manifest_copy copies[MANIFEST_COPIES];
	struct file_id store;
	uint64_t edits;
};

/*
 * Fills `state` even on failure, and `catalog`, which must be zeroed, on success.
 * -ENOENT if neither copy exists; -EUCLEAN if neither reaches the last edit
 * that is known to have been durable. A refusal (format/header.h) by either copy stands.
 */
MUST_CHECK int manifest_load(struct lsm_storage *storage, const struct lsm_master_key *key,
			     struct manifest_state *state, struct catalog *catalog,
			     struct lsm_error *error);

/* For an encrypted store, without its key. Nothing is authenticated. */
MUST_CHECK int manifest_load_outline(struct lsm_storage *storage, struct manifest_state *state,
				     struct outline *outline, struct lsm_error *error);

/* For a writer, which acts on what it reads: syncs each copy first. */
MUST_CHECK int manifest_load_durable(struct lsm_storage *storage, const struct lsm_master_key *key,
				     struct manifest_state *state, struct catalog *catalog,
				     struct lsm_error *error);
