/*
 * All that a reader needs: the memtables and the tables of one moment. Whatever
 * a view that is still held can reach, in tables or in the log, stays readable.
 */
#pragma once

#include "base/list.h"
#include "db/generation.h"
#include "db/version.h"

/* One that takes writes, and those that wait to be flushed. */
#define GENERATIONS_MAX 3

struct view {
	atomic_uint refs;
	struct lsm *db;
	struct list link; /* among all views that are held, oldest first */
	uint64_t serial;
	struct generation *generations[GENERATIONS_MAX]; /* newest first */
	unsigned generation_count;
	struct version *version;
};

/* Returns the present view. `seq`, if not NULL, gets the last visible sequence number. */
struct view *view_acquire(struct lsm *db, uint64_t *seq);
struct view *view_ref(struct view *view);
void view_unref(struct view *view);
DEFINE_CLEANUP(struct view, view_unref)

struct view_change {
	struct generation *newest; /* to add, or NULL */
	bool drop_oldest;
	struct version *version; /* NULL to keep it */
};

/*
 * Makes `memory`, from malloc(), the present view, so that this cannot fail.
 * Call it under the store's mutex, and release the view that it returns, which
 * may remove files, after dropping that.
 */
struct view *view_install(struct lsm *db, struct view *memory, const struct view_change *change);
