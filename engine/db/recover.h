/* What an open learns of a store, for those who go on to check or repair it. */
#pragma once

#include "db/db.h"
#include "db/listing.h"
#include "log/replay.h"

struct recovery {
	struct lsm *db;
	struct lsm_error *error;
	struct listing listing;
	struct manifest_state manifest;
	struct catalog catalog;
	struct log_position log;
	bool trees_changed, files_missing;

	/* What `salvage` got past. */
	bool rebuilt; /* the catalog is from the files, not from a manifest */
	bool unsure;  /* no order of the tables agrees with all of their contents */
	struct log_damage log_damage;
	/* The last file that the manifest lists over the keys or segments of another. */
	const struct file_identity *overlapping;
};

void recovery_free(struct recovery *recovery);
DEFINE_CLEANUP(struct recovery, recovery_free)

/*
 * These two write nothing, and with recovery_start_writing() are the steps of db_recover().
 * The first refuses what the features forbid, and moves them from `catalog` to `db`.
 */
MUST_CHECK int recovery_read_catalog(struct recovery *recovery, const struct lsm_options *given);
MUST_CHECK int recovery_build_state(struct recovery *recovery);

/* Clears away leftovers, unless files are missing, and takes up the manifest and the log. */
MUST_CHECK int recovery_start_writing(struct recovery *recovery);

/* A store with its storage, its lock and its parts, but not recovered. It checks no option. */
MUST_CHECK int db_prepare(const char *path, const struct lsm_options *options, struct lsm **ret,
			  struct lsm_error *error);
/* lsm_open() for a pull, which has locked `options->storage` and marked it as unfinished. */
MUST_CHECK int db_open_unfinished(const struct lsm_options *options, struct lsm **ret,
				  struct lsm_error *error);
/* Writes nothing, unlike lsm_close(). */
void db_free(struct lsm *db);
DEFINE_CLEANUP(struct lsm, db_free)
