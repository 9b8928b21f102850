/* The stretches of one tree that could not be read. */
#pragma once

#include "base/buffer.h"
#include "format/keys.h"

struct checker;

struct lost_range {
	struct buffer start, end;
};

/* In order, and apart from each other. Zero-initialise it. */
struct lost_ranges {
	struct lost_range *items;
	size_t count, capacity;
};

/* Takes damage in the order in which a forward walk meets it. */
MUST_CHECK int lost_ranges_add(struct lost_ranges *lost, struct lsm_damage damage);
void lost_ranges_release(struct lost_ranges *lost);

/* Whether an extent of the file that ends in (start, end] may be among them. */
bool lost_ranges_touch(const struct lost_ranges *lost, uint64_t ino, uint64_t start, uint64_t end);

/* Where a file's lost extents may end: at any offset from `first` to `last`. */
struct lost_ends {
	uint64_t first, last;
};

/* Finds the first such stretch that goes on past `offset`. Returns whether there is one. */
bool lost_ranges_next(const struct lost_ranges *lost, uint64_t ino, uint64_t offset,
		      struct lost_ends *ret);

void report_lost_ranges(struct checker *check, unsigned tree, const struct lost_ranges *lost);

/* Deletes what the last walk could not read in `tree`, keeping readable keys. */
void clear_lost_ranges(struct checker *check, unsigned tree);
