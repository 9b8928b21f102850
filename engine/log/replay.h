/* Reads the log from the replay point on, and tells a torn tail from rot. It writes nothing. */
#pragma once

#include "log/log.h"
#include "log/op.h"

/* Stands for the offset of the damage in a segment of another history: log/chain.h. */
#define FOREIGN_SEGMENT_OFFSET 1
#define FOREIGN_SEGMENT_PHRASE "continues the log of another copy of the store"

/* The rot that a salvage passed over. */
struct log_damage {
	uint64_t *addresses; /* to free(); at offset 0 the header is bad or the file is missing */
	size_t count, capacity;
	uint64_t lost_ops;  /* synced operations that could not be read */
	uint64_t whole_seq; /* with lost_ops: the last operation before the first of them */
	bool unreadable;    /* a page gave -EIO and may hide sync markers, so more may be lost */
};

/* A start of the log that is known to have been durable. */
struct log_extent {
	uint64_t end_segment;
	uint64_t last_seq;
};

struct replay {
	struct env *env;
	struct value_store *values; /* gets each segment that is kept */
	const uint64_t *segments;   /* those present from the replay point on, ascending */
	size_t segment_count;

	/* Replay only what is durable, after a sync: writes will be acknowledged on top of it. */
	bool sync;
	/* Pass over rot, with a warning, and apply every batch that can still be read. */
	bool salvage;
	struct log_damage *damage; /* needed with `salvage` */
	/* For a salvage from before the last flush, which leaves no sync marker. Else zeros. */
	struct log_extent flushed;
	/* The log must reach this far. Zeros, unless it is in a segment that is to be replayed. */
	struct witness witness;

	/* Gets each batch, whose operations are known to decode. */
	int (*apply)(void *argument, const struct record *record, uint64_t segment);
	void *argument;

	/*
	 * In: next_segment is the replay point, last_seq the last in the tables, and link the
	 * manifest's, or 0 to accept any.
	 * Out: where the log ends. Segments from next_segment on are part of a torn
	 * tail, and must be durably removed before the log is written to.
	 */
	struct log_position position;
};

/* -EUCLEAN, with the file and offset in `error`, for rot. */
MUST_CHECK int log_replay(struct replay *replay, struct lsm_error *error);
