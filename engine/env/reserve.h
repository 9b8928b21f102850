/*
 * The host's blocks that a store keeps for a full disk. For one thread at a time.
 *
 * A block that goes back to a full host belongs to whoever asks first. So besides
 * RESERVE, which grows and shrinks, there are spares: dead files that were renamed to
 * RESERVE.N instead of removed, and that new tables and packs overwrite.
 */
#pragma once

#include "env/storage.h"

#include <stdatomic.h>

#define RESERVE_FILE_NAME "RESERVE"
#define HOST_BLOCK_BYTES (4 * KIB)
#define SPARES_MAX 32

struct spare {
	uint64_t size; /* 0 for a free slot */
	bool was_table;
};

/* Set `storage` and zero the rest. */
struct reserve {
	struct lsm_storage *storage;
	struct file *file; /* NULL until it was opened */
	uint64_t file_size;
	bool thin;   /* the host sets space aside only for bytes that were written */
	bool listed; /* the spares of earlier runs were looked for */
	struct spare spares[SPARES_MAX];

	/* Any thread may read these. */
	_Atomic uint64_t held; /* by RESERVE and the spares */
	_Atomic uint64_t spare_bytes;
};

/* A file that is about to be written. */
struct file_forecast {
	const char *name;
	bool is_table;
	uint64_t size; /* 0 if it is large, and not known */
};

bool is_reserve_name(const char *name);

void reserve_release(struct reserve *reserve);

/* Grows or shrinks to `goal`, as far as the host has room. Lack of room is not an error. */
MUST_CHECK int reserve_fit(struct reserve *reserve, uint64_t goal);

/* Hands the host all but `size` bytes. The spares go last. */
MUST_CHECK int reserve_cut(struct reserve *reserve, uint64_t size);

/* Makes a spare of a dead file: 1, or 0 if the file does not suit and is left alone. */
MUST_CHECK int reserve_keep(struct reserve *reserve, const char *name, bool is_table);

/* Puts a spare in the place of an empty file and opens it: 1, or 0 if none suits. */
MUST_CHECK int reserve_recycle(struct reserve *reserve, const struct file_forecast *forecast,
			       struct file **ret);
