/*
 * What a version edit of an encrypted store tells without the key: which files make up the store,
 * and where its log begins. A check can then tell a missing file from a deleted one, and rot from
 * what a crash has left. A listing of the directory shows as much.
 *
 * outline := item*
 * item    := 1 kind:varint number:varint salt:le64 size:varint torn_size:varint  a file is added
 *          | 2 kind:varint number:varint                                         or removed
 *          | 3 replay_segment:varint
 */
#pragma once

#include "log/record.h"

/* Makes `edit` the body of `record`. `ret` may point into `memory`. */
MUST_CHECK int edit_seal(const struct lsm_master_key *key, struct slice edit, struct record *record,
			 struct buffer *memory, struct sealed_body *ret);

/* The most that the record of an edit of `size` bytes can take. */
uint64_t edit_stored_size_max(const struct lsm_master_key *key, uint64_t size);

struct outlined_file {
	enum file_kind kind;
	uint64_t number, salt, size;
	uint64_t torn_size; /* as in struct value_file_info */
};

/* Zero-initialise it. */
struct outline {
	struct outlined_file *files; /* by kind, then number */
	size_t count, capacity;
	uint64_t replay_segment;
};

void outline_release(struct outline *outline);

/* Takes in the outline of one edit. */
MUST_CHECK int outline_apply(struct outline *outline, struct slice items);
