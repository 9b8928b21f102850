/*
 * Noticing short reads that cluster in the log.
 *
 * Values that were written together lie together, and are often read together but in another order,
 * as the files of a directory are. The host sees no stream in that, and fetches each by itself. So
 * when several of the latest reads fall in one region of a file, the whole region is asked for.
 * Scattered reads of much data almost never do.
 */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

#define READ_AROUND_REGION ((uint64_t)512 * KIB)
#define READ_AROUND_HISTORY 8
#define READ_AROUND_HITS 3

/* Zero-initialise it. For one thread. */
struct read_around {
	struct recent_read {
		const void *file; /* only compared */
		uint64_t region;
		bool fetched;
	} recent[READ_AROUND_HISTORY];
	unsigned next;
};

/* Notes a read. Returns whether to fetch the region around it now. */
static inline bool read_around_note(struct read_around *around, const void *file, uint64_t offset)
{
	struct recent_read read = { file, offset / READ_AROUND_REGION, false };
	unsigned hits = 1;
	bool due;

	for (size_t i = 0; i < READ_AROUND_HISTORY; i++) {
		if (around->recent[i].file == file && around->recent[i].region == read.region) {
			read.fetched |= around->recent[i].fetched;
			hits++;
		}
	}
	due = !read.fetched && hits >= READ_AROUND_HITS;
	read.fetched |= due;
	around->recent[around->next++ % READ_AROUND_HISTORY] = read;
	return due;
}
