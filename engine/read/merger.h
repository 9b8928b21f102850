/* Moves several cursors as one, key by key, in either direction. */
#pragma once

#include "format/entry.h"

struct merger_source {
	struct cursor *cursor;
	size_t age; /* its place among the sources; a lower one has newer versions */
};

/* Set `sources`, and zero the rest. Moves return 1, 0 or -errno, as a cursor's do. */
struct merger {
	/* Kept sorted: those at the present key come first, newest first. */
	struct merger_source *sources;
	size_t count;
	size_t live; /* those that have not run out */
	size_t ties; /* those at the present key */
	bool reverse;
};

static inline struct slice merger_key(const struct merger *merger)
{
	return merger->sources[0].cursor->entry.key;
}

/* Before the first move. The cursor is older than those so far; `sources` must have room. */
static inline void merger_add(struct merger *merger, struct cursor *cursor)
{
	merger->sources[merger->count] = (struct merger_source){ cursor, merger->count };
	merger->count++;
}

/* Leaves `sources` to its owner. */
void merger_release_cursors(struct merger *merger);

MUST_CHECK int merger_seek(struct merger *merger, struct slice key);
MUST_CHECK int merger_seek_before(struct merger *merger, const struct slice *key);

/* To the next key in the direction of the last seek. */
MUST_CHECK int merger_step(struct merger *merger);

/*
 * As merger_step(), but the sources at this key that are older than `age` go
 * straight past `bound`, which lies ahead.
 */
MUST_CHECK int merger_skip(struct merger *merger, size_t age, struct slice bound);
