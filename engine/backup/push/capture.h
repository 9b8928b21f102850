/* A prefix of an open store, as whole, durable files that are kept from being removed. */
#pragma once

#include "remote/head.h"
#include "remote/remote.h"

struct captured_file {
	struct head_file entry; /* of the object, only the id is set */
	struct store_file *file;
	/* For a segment or a pack behind the replay point: a private copy of its description. */
	struct value_file *values;
};

/* Zero-initialise it. */
struct capture {
	struct stamp stamp;
	struct read_state *read_state; /* may be let go of early */
	struct buffer state;
	struct buffer slots; /* as in a head */
	uint64_t log_end, log_link;
	struct captured_file *files; /* in a head's order */
	size_t count, capacity;
};

void capture_release(struct capture *capture);

/* Seals and syncs the log, if it holds anything that the tables do not. */
MUST_CHECK int capture_take(struct lsm *db, struct capture *ret);

static inline bool captured_in_log(const struct captured_file *file)
{
	return file->entry.kind == FILE_SEGMENT && !file->values;
}
