/*
 * The file FETCHED: the segments that eviction is to spare. They are listed, and not their files,
 * so that the wish follows their bytes into a pack.
 *
 * kept := an envelope (format/envelope.h) with the magic "LSMFSFET" around
 *         count:varint (segment:varint time_ns:varint)*
 */
#pragma once

#include "env/env.h"
#include "log/value_store.h"

struct kept_segment {
	uint64_t segment;
	uint64_t time_ns; /* of the last fetch that wanted it; never 0 */
};

/* Zero-initialise it. */
struct kept_set {
	struct kept_segment *items; /* ascending */
	size_t count, capacity;
};

void kept_release(struct kept_set *set);

/* Adds the segment, or gives it the new time. */
MUST_CHECK int kept_put(struct kept_set *set, uint64_t segment, uint64_t time_ns);

/* The latest time of any segment in the file, or 0 if none is in the set. */
uint64_t kept_time_of(const struct kept_set *set, const struct value_file_info *file);

/* Leaves out those whose time is up. A file that is absent or damaged has none. */
MUST_CHECK int kept_load(struct env *env, struct kept_set *ret);

/* Durably adds those of `wanted` to the file, as its latest. */
MUST_CHECK int kept_extend(struct env *env, const struct kept_set *wanted);
