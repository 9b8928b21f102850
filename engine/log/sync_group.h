/*
 * Group commit: decides whether a sync waits for more callers to share it.
 *
 * Callers that a sync releases are usually back a moment later. If the next sync
 * began at once, they would miss it, and the writers would settle into two halves
 * that take turns. So it waits for as many as were there when the last one ended,
 * but only until half of that one's duration has passed. A lone caller never waits.
 */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

#define SYNC_PATIENCE_MAX_NS (2 * NS_PER_MS)

/* Zero-initialise it. Under the log's mutex. */
struct sync_group {
	uint64_t begun_seq;      /* that the latest sync covers */
	unsigned served, queued; /* callers of the latest sync, and of the next */
	unsigned expected;
	uint64_t deadline_ns;
	bool has_leader; /* a caller will begin the next sync by the deadline */
};

static inline void sync_group_join(struct sync_group *group, uint64_t seq)
{
	group->queued += seq > group->begun_seq;
}

/* How much longer the next sync should wait. */
static inline uint64_t sync_group_patience_ns(const struct sync_group *group, uint64_t now_ns)
{
	if (group->queued >= group->expected || now_ns >= group->deadline_ns)
		return 0;
	return group->deadline_ns - now_ns;
}

static inline void sync_group_begin(struct sync_group *group, uint64_t seq)
{
	*group = (struct sync_group){ .begun_seq = seq, .served = group->queued };
}

static inline void sync_group_end(struct sync_group *group, uint64_t start_ns, uint64_t end_ns)
{
	group->expected = group->served + group->queued;
	group->deadline_ns = end_ns + MIN((end_ns - start_ns) / 2, SYNC_PATIENCE_MAX_NS);
}
