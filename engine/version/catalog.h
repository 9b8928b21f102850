/* The state that a manifest's edits add up to, as plain data. */
#pragma once

#include "version/features.h"
#include "version/loss.h"

struct catalog_file {
	struct edit_field field; /* FIELD_TABLE or FIELD_VALUES */
	void *keys;              /* what a table's summary points into */
};

/* Zero-initialise it. */
struct catalog {
	struct features features;
	struct tree_names trees[LSM_TREES_MAX];
	unsigned tree_count;
	struct counters counters;
	struct catalog_file *files; /* by kind, then number */
	size_t file_count, file_capacity;
	struct lsm_snapshot_info *snapshots; /* oldest first */
	size_t snapshot_count, snapshot_capacity;
	struct loss_list losses;
};

void catalog_release(struct catalog *catalog);
/* For one on the heap. */
void catalog_free(struct catalog *catalog);
DEFINE_CLEANUP(struct catalog, catalog_free)

/*
 * Applies one edit. -EUCLEAN if it contradicts the state, and -EPROTONOSUPPORT,
 * with the name in `error`, if it requires a feature. Either leaves it half applied.
 */
MUST_CHECK int catalog_apply(struct catalog *catalog, struct slice edit, struct lsm_error *error);

const struct file_identity *catalog_file_identity(const struct catalog_file *file);
uint64_t catalog_file_size(const struct catalog_file *file);

/* NULL if it is not listed. */
const struct catalog_file *catalog_find(const struct catalog *catalog, enum file_kind kind,
					uint64_t number);
