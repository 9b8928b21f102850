/*
 * The setting snapshots=: when a snapshot is due, and which are kept. These are pure functions.
 *
 * "24h,14d" keeps the first snapshot of each of the latest 24 hours that have any, and the same for
 * 14 days. Periods are those of UTC, and a week starts on Monday.
 *
 * Nothing is deleted for its age. "Latest" and "first" go by the order in which snapshots were
 * taken, and their times only say which share a period. So a pause costs nothing, and whatever
 * the clock does, a new snapshot pushes at most one period out of each unit.
 */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

#define RETENTION_COUNT_MAX 9999

enum retention_unit {
	RETENTION_SECONDS,
	RETENTION_MINUTES,
	RETENTION_HOURS,
	RETENTION_DAYS,
	RETENTION_WEEKS,
	RETENTION_MONTHS,
	RETENTION_YEARS,
	RETENTION_UNITS,
};

/* Zeroed, it takes no snapshots. */
struct retention {
	unsigned counts[RETENTION_UNITS];
};

/* Returns whether it is a list of counts with different units, or empty. `ret` may be NULL. */
bool retention_parse(const char *text, struct retention *ret);

bool retention_is_empty(const struct retention *retention);

/* Whether no period of a unit in use starts between the two. All times are since the epoch. */
bool retention_same_period(const struct retention *retention, uint64_t a_ns, uint64_t b_ns);

/* When the next period starts, or UINT64_MAX. */
uint64_t retention_next_ns(const struct retention *retention, uint64_t now_ns);

/*
 * Takes the times of snapshots in the order in which they were taken, and sets `keep` for each. The
 * last is always kept, and an empty retention keeps all.
 */
MUST_CHECK int retention_thin(const struct retention *retention, const uint64_t *times_ns,
			      size_t count, bool *keep);

/*
 * The same, but it clears `keep` only for those that the last snapshot has pushed out. What lay
 * outside the retention before, as when that has been shortened, stays.
 */
MUST_CHECK int retention_push_out(const struct retention *retention, const uint64_t *times_ns,
				  size_t count, bool *keep);
