/* The parent of each directory in each snapshot, kept once for as long as it stays the same. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct parent_link {
	uint64_t ino, parent;
	size_t first, end; /* the snapshots in which it holds */
	size_t last_climb; /* from 1 */
};

/* Zero-initialise it. */
struct ancestry {
	struct parent_link *links;
	size_t count, capacity;
};

void ancestry_release(struct ancestry *ancestry);

/* By rising inode, and then by rising snapshot. */
MUST_CHECK int ancestry_add(struct ancestry *ancestry, struct parent_link link);

/*
 * Whether the link at `index` leads to a cycle in its first snapshot. Asked once of
 * each link, this finds every cycle, at a link that holds wherever the cycle does.
 */
bool ancestry_leads_to_cycle(struct ancestry *ancestry, size_t index);
