/* Changes the committed state: first in the manifest, then in memory. Under commit_mutex. */
#pragma once

#include "db/db.h"

struct edit {
	const char *cause;
	struct version_change tables;
	bool moves; /* the tables that are removed are added again */

	/* For a flush: the oldest generation, whose segments pass behind the replay point. */
	const struct generation *flushed;

	/* For reclamation: files that go, and the pack, if any, that has their live bytes. */
	struct value_file *const *reclaimed;
	size_t reclaimed_count;
	struct value_file *pack; /* taken over on success */

	const struct item *item;    /* anything else, which the caller applies */
	struct slice encoded_items; /* likewise */
	uint64_t last_seq; /* if not 0: the added tables use numbers up to this, past the log's */
	bool settled;
};

/*
 * The new files must be synced; this syncs their names. On success the files
 * that went are retired. On failure the caller retires the new ones, which is
 * safe even if the edit did land, since no file is removed after such a failure.
 */
MUST_CHECK int db_commit(struct lsm *db, const struct edit *edit);

/* The features and the trees, which every whole state starts with. */
void db_encode_preamble(const struct lsm *db, struct buffer *out);

/* Appends the whole committed state, with `counters` for its own. */
MUST_CHECK int db_encode_state(struct lsm *db, const struct counters *counters, struct buffer *out);

/* Starts the manifest afresh from the committed state. */
MUST_CHECK int db_rewrite_manifest(struct lsm *db);
