/* Reads the records of a stretch of the log without applying them. Frames are not read. */
#pragma once

#include "env/env.h"

struct log_audit {
	uint64_t first, end; /* the segments */
	uint64_t end_size;   /* the valid length of the last of them, or 0 if that is not known */
	bool ends_log;       /* any later segment is part of a torn tail, and is not asked */
	/* In: the last operation before the stretch, or 0 to accept any. Out: the last one read. */
	uint64_t last_seq;
	/* Likewise, the link that the next record must have (log/chain.h). A 0 stays. */
	uint64_t link;

	/* The results. Zero them. */
	uint64_t fault; /* the address of the first place that a replay would not get past, or 0 */
	uint64_t stop;  /* the address after the last record that was read */
	uint32_t trees; /* a bit for each tree in which a readable batch puts a value */
	bool lacks_segment;
	/* A later segment was begun with an empty log, so those before it were flushed. */
	bool restarted;
};

/* Damage is no failure: it sets `fault`, and the audit goes on behind it. */
MUST_CHECK int log_audit(const struct env *env, struct log_audit *audit);

struct segment_start {
	uint64_t seq;    /* of the first operation */
	bool begins_log; /* all before it had been flushed */
};

/* 1, or 0 if it starts with no readable batch. -ENOENT, or -EUCLEAN for no header of this store. */
MUST_CHECK int log_segment_start(const struct env *env, uint64_t number, struct segment_start *ret);
