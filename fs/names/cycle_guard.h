/*
 * Ends a climb from parent to parent that damage has led into a cycle, in constant memory. This is
 * Brent's algorithm: a landmark moves at each power of two, so a cycle comes back to it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero-initialise it. */
struct cycle_guard {
	uint64_t landmark, steps;
};

/* Takes each inode of the climb in turn, and returns true once it has gone round. */
static inline bool cycle_guard_trips(struct cycle_guard *guard, uint64_t ino)
{
	if (ino == guard->landmark)
		return true;

	guard->steps++;
	if ((guard->steps & (guard->steps - 1)) == 0)
		guard->landmark = ino;
	return false;
}
