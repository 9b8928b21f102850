/*
 * Group commit: decides whether a sync waits for more callers to share it.
 *
 * Callers that a sync releases are usually back a moment later. If the next sync
 * began at once, they would miss it, and the writers would settle into two halves
 * that take turns. So it waits for as many as were there when the last one ended,
 * but only until half of that one's duration has passed. A lone caller never waits.
 *
 * A sync covers all that was appended before it, so bulk writes make it long, and a long sync lets
 * more of them pile up for the next. While syncs follow each other closely, bulk writes are
 * therefore held to a short backlog for each.
 */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

#define SYNC_PATIENCE_MAX_NS (2 * NS_PER_MS)
/* So many syncs, each this soon after the last, mean that someone's pace is set by them. */
#define SYNC_STREAK_MIN 4
#define SYNC_STREAK_GAP_NS (2 * NS_PER_MS)
#define SYNC_BACKLOG_MAX (512 * KIB)

/* Zero-initialise it. Under the log's mutex. */
struct sync_group {
	uint64_t begun_seq;      /* that the latest sync covers */
	unsigned served, queued; /* callers of the latest sync, and of the next */
	unsigned expected;
	uint64_t deadline_ns;
	bool has_leader; /* a caller will begin the next sync by the deadline */

	uint64_t end_ns;
	unsigned streak;
	uint64_t backlog; /* bytes of bulk writes that were admitted since the latest began */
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

static inline void sync_group_begin(struct sync_group *group, uint64_t seq, uint64_t now_ns)
{
	bool is_close = now_ns <= group->end_ns + SYNC_PATIENCE_MAX_NS + SYNC_STREAK_GAP_NS;

	*group = (struct sync_group){
		.begun_seq = seq,
		.served = group->queued,
		.streak = is_close ? MIN(group->streak + 1, SYNC_STREAK_MIN) : 0,
	};
}

/* During a sync: whether a bulk write of `size` bytes may go on. If so, it is counted. */
static inline bool sync_group_admit(struct sync_group *group, uint64_t size)
{
	if (group->streak >= SYNC_STREAK_MIN && group->backlog > 0 &&
	    group->backlog + size > SYNC_BACKLOG_MAX)
		return false;

	group->backlog += size;
	return true;
}

static inline void sync_group_end(struct sync_group *group, uint64_t start_ns, uint64_t end_ns)
{
	group->end_ns = end_ns;
	group->expected = group->served + group->queued;
	group->deadline_ns = end_ns + MIN((end_ns - start_ns) / 2, SYNC_PATIENCE_MAX_NS);
}
