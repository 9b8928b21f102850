/* One version of one key, and the cursor that memtables and tables give over them. */
#pragma once

#include "base/macros.h"
#include "base/slice.h"

/* Sequence numbers start at 1 and have 56 bits. */
#define SEQ_MAX ((UINT64_C(1) << 56) - 1)

enum entry_kind {
	ENTRY_DELETE,
	ENTRY_INLINE, /* the value is the bytes */
	ENTRY_REF,    /* the value says where in the log the bytes are: format/value_ref.h */
	ENTRY_MERGE,  /* the value is an operand */
};

struct entry {
	struct slice key;
	struct slice value;
	uint64_t seq;
	enum entry_kind kind;
};

/* The keys [start, end). */
struct key_range {
	struct slice start, end;
};

static inline bool key_ranges_overlap(struct key_range a, struct key_range b)
{
	return slice_compare(a.start, b.end) < 0 && slice_compare(b.start, a.end) < 0;
}

static inline struct key_range key_ranges_hull(struct key_range a, struct key_range b)
{
	return (struct key_range){ slice_compare(a.start, b.start) < 0 ? a.start : b.start,
				   slice_compare(a.end, b.end) > 0 ? a.end : b.end };
}

/*
 * A cursor moves in two dimensions: across keys, always landing on a key's
 * newest version, and down through the versions of its key. Moves return 1, 0
 * or -errno. After a move across keys returned 0 or an error, only a seek may follow.
 *
 * The key, and the value of every version that was visited, stay valid until
 * the cursor moves across keys.
 */
struct cursor {
	const struct cursor_ops *ops;
	struct entry entry;
};

struct cursor_ops {
	/* To the first key at or after `key`. */
	int (*seek)(struct cursor *cursor, struct slice key);
	/* To the last key strictly before `key`, or the last of all if that is NULL. */
	int (*seek_before)(struct cursor *cursor, const struct slice *key);
	int (*next)(struct cursor *cursor);
	int (*prev)(struct cursor *cursor);
	/* To the next older version. At 0 the cursor stays where it is. */
	int (*older)(struct cursor *cursor);
	/* Frees what the cursor holds, but not the memory that it lies in. */
	void (*release)(struct cursor *cursor);
};
