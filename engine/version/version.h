/* The set of tables at one moment. Versions are immutable and counted, and so are tables. */
#pragma once

#include "env/env.h"
#include "version/loss.h"

struct table_handle {
	atomic_uint refs;
	struct store_file *file;
	struct cache *cache;
	_Atomic(struct table *) table; /* opened on first use */
	unsigned tree, flags;
	struct table_summary summary;
	struct segment_bounds segments;
	uint64_t epoch; /* of the snapshots when it was written; 0 if not known */
};

/* Takes a reference on `file`, and copies the summary. */
MUST_CHECK int table_handle_new(struct store_file *file, struct cache *cache,
				const struct table_info *info, struct table_handle **ret);
void table_handle_unref(struct table_handle *handle);

MUST_CHECK int table_handle_open_slowly(struct table_handle *handle, struct table **ret);

/* The table lasts as long as the handle. */
MUST_CHECK static inline int table_handle_open(struct table_handle *handle, struct table **ret)
{
	*ret = atomic_load_explicit(&handle->table, memory_order_acquire);
	return *ret ? 0 : table_handle_open_slowly(handle, ret);
}

static inline uint64_t table_handle_size(const struct table_handle *handle)
{
	return store_file_size(handle->file);
}

static inline uint64_t table_handle_number(const struct table_handle *handle)
{
	return store_file_identity(handle->file)->number;
}

/* Whether a reader at `snapshot` sees nothing of the table, and so need not be able to read it. */
static inline bool table_is_after(const struct table_handle *handle, uint64_t snapshot)
{
	return handle->summary.seq_min > snapshot && !(handle->flags & TABLE_HAS_LOST);
}

struct placed_table {
	struct table_handle *handle;
	struct placement placement;
	uint64_t end_head; /* in a version: the head of its end, after its run's prefix */
};

struct table_info placed_table_info(const struct placed_table *table);

static inline struct key_range table_range(const struct table_handle *handle)
{
	return (struct key_range){ handle->summary.start, handle->summary.end };
}

/* Tables in key order that do not overlap: a level, a run of level 0, or part of either. */
struct run {
	const struct placed_table *tables;
	size_t count;
	struct placement placement;
	bool has_fragments, has_lost; /* of a part: the whole may */
	/* What its keys begin with. Outside a version it has no data, and the heads are not set. */
	struct slice prefix;
};

/* The index of the first table that ends after `key`; `count` if there is none. */
size_t run_search(const struct run *run, struct slice key);
/* The table whose range holds `key`, or NULL. */
struct table_handle *run_find(const struct run *run, struct slice key);
/* The part of the run that overlaps `range`; it may have no tables. */
struct run run_overlap(const struct run *run, struct key_range range);
uint64_t run_bytes(const struct run *run);
/* Of a run that has tables. */
struct key_range run_range(const struct run *run);

struct tree_runs {
	const struct run *runs; /* newest first; none is empty */
	size_t count;
	size_t level0_count;
};

struct version {
	atomic_uint refs;
	struct placed_table *tables; /* by tree, then run, then key */
	size_t table_count;
	uint64_t seq_max; /* over the tables */
	struct run *runs;
	struct tree_runs trees[LSM_TREES_MAX];
	struct loss_list losses;
};

/* A table that moves is both removed and added. */
struct version_change {
	const struct placed_table *removed, *added;
	size_t removed_count, added_count;
	const struct loss_list *losses,
		*dropped_losses; /* new or changed, and ended; may be NULL */
};

static inline bool version_change_is_empty(const struct version_change *change)
{
	return change->removed_count + change->added_count == 0 && !change->losses &&
	       !change->dropped_losses;
}

/* `base` may be NULL. -EUCLEAN if tables of one run would overlap; -EAGAIN if a loss has ended
 * already. */
MUST_CHECK int version_new(const struct version *base, const struct version_change *change,
			   struct version **ret);
struct version *version_ref(struct version *version);
void version_unref(struct version *version);
DEFINE_CLEANUP(struct version, version_unref)
