/* The inside of an iterator. */
#pragma once

#include "read/merger.h"
#include "read/resolver.h"
#include "read/run_cursor.h"

struct iter_source {
	struct lsm_iter *iter;
	size_t age;
	const struct memtable *memtable; /* NULL for a run */
	union {
		struct memtable_cursor memtable;
		struct run_cursor run;
	} cursor;
};

/* Keys that a source cannot give. It hides the versions up to `seq` there and in older sources. */
struct damage {
	struct key_range range; /* in `memory` */
	void *memory;
	uint64_t seq;
	size_t age;
	bool recorded;
};

enum iter_state {
	ITER_NOWHERE,
	ITER_ON_KEY,
	ITER_BEFORE_KEY, /* damage was reported, and the key after it is ready */
	ITER_BEFORE_END, /* damage was reported, and nothing follows it */
};

/* A transaction's own writes up to `seq`, which lie over all else; or none. */
struct iter_overlay {
	struct memtable_set *memtables;
	uint64_t seq;
};

struct lsm_iter {
	struct read_state *read_state;
	struct memtable_set *overlay; /* or NULL */
	uint64_t seq;
	uint64_t newest_seq; /* what is visible of the first source */
	struct key_range bounds;
	bool has_upper;
	enum iter_state state;

	struct iter_source *sources; /* newest first */
	struct merger merger;
	struct resolver resolver;
	struct lsm_value value;

	/* The range tombstones of all sources around the present key. */
	struct cover cover;
	size_t cover_age; /* of the source whose delete that is */
	bool has_cover;

	const struct loss_list *losses; /* NULL if there are none to heed */
	struct slice prefix;
	struct damage *damages;
	size_t damage_count, damage_capacity;
	/* Where the keys that were not yet passed begin or, in reverse, end. */
	struct buffer frontier;
	bool has_frontier;
	struct buffer reported_start, reported_end;
	bool reported_recorded;
};

MUST_CHECK int iter_new(struct version_set *versions, unsigned tree,
			const struct lsm_iter_options *options, struct iter_overlay overlay,
			struct lsm_iter **ret);

/* Sets the iterator's cover to that of `key`. */
MUST_CHECK int iter_find_cover(struct lsm_iter *iter, struct slice key);

static inline bool iter_knows_damage(const struct lsm_iter *iter)
{
	return iter->damage_count > 0 || iter->losses;
}

/* For a source's on_damage, with the source as its context. */
int iter_note_damage(void *context, const struct table_damage *damage);
MUST_CHECK int iter_load_lost_ranges(struct iter_source *source);
void iter_release_damage(struct lsm_iter *iter);

/* The highest sequence number that is lost for `key` in sources up to `age`, or 0. */
uint64_t iter_lost_seq(const struct lsm_iter *iter, struct slice key, size_t age);

/*
 * 1, and it becomes the reported damage, if any is left between the frontier and
 * `key`, or the bound if that is NULL. Moves the frontier past `key`.
 */
MUST_CHECK int iter_cross_gap(struct lsm_iter *iter, const struct slice *key);
