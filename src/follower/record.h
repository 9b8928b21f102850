/*
 * What a mount that follows a store leaves to its next daemon, whenever it moves on.
 *
 * record := shift highest snapshot_id snapshot_created_ns root_birth_ns head:bytes*
 *
 * The numbers are varints. The heads are those of the present state and then of the earlier ones.
 * A record is written beside the one before, which holds until a single store switches over.
 */
#pragma once

#include "base/buffer.h"
#include "follow/states.h"
#include "restart/handover.h"

/* Zero-initialise it. */
struct follower_record {
	struct fs_snapshot_numbering numbering;
	uint64_t snapshot_id, snapshot_created_ns; /* 0 for a mount of the present */
	uint64_t root_birth_ns;                    /* tells the file system from any other */
	struct slice heads[1 + EARLIER_STATES_MAX];
	size_t head_count;
};

MUST_CHECK int follower_record_save(struct handover *handover,
				    const struct follower_record *record);

/* The heads are borrowed from `bytes`. */
MUST_CHECK int follower_record_load(const struct handover *handover, struct buffer *bytes,
				    struct follower_record *ret);
