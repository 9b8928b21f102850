/*
 * Accounts for every byte of the store, against its capacity and its host.
 *
 * A full store must still flush, compact and reclaim, since that is how it
 * frees space. So ordinary writes leave room below the capacity, and the file
 * RESERVE holds as much preallocated on the host. When the host is full, the
 * writes that may do so shrink that file and try again, and ordinary writes are
 * refused until it has grown back.
 *
 * Under a capacity, the files and RESERVE together never exceed it.
 * Thread-safe; the common write takes no lock and makes no extra system call.
 */
#pragma once

#include "storage/storage.h"

#define RESERVE_FILE_NAME "RESERVE"

enum space_class {
	SPACE_ORDINARY, /* needs the whole reserve in place */
	SPACE_FREEING,  /* a user's deletes: needs seven eighths of it in place */
	SPACE_CORNERED, /* the same, once upkeep has done all that it can: needs half of it */
	SPACE_UPKEEP,   /* tables, packs, marks and the manifest: may use all of it */
};

struct space;

/* Touches no file yet. A `capacity` of 0 is no cap. The reserve starts at 0. */
MUST_CHECK int space_new(struct lsm_storage *st, uint64_t capacity, struct space **ret);
void space_free(struct space *space);

/*
 * Sets the size of the reserve, and creates, grows or shrinks its file as far
 * as there is room. Lack of room is not an error.
 */
MUST_CHECK int space_set_reserve(struct space *space, uint64_t size);

/* For files found at open. */
void space_add(struct space *space, uint64_t bytes);
/* For bytes that were removed. A reserve that is short takes them at once, which is I/O. */
void space_subtract(struct space *space, uint64_t bytes);

/* What is counted, and what RESERVE holds beside it. */
uint64_t space_used(const struct space *space);
uint64_t space_held(const struct space *space);

/* Whether `bytes` more fit beside the whole reserve, without asking the host. */
bool space_is_ample(const struct space *space, uint64_t bytes);

/* Creates a file, drawing on the reserve as `class` allows. */
MUST_CHECK int space_create(struct space *space, const char *name, enum space_class class,
			    struct file **ret);

/*
 * Writes at the end of a file, `offset`, and counts the bytes. On failure they
 * are not counted, though a leading part may be in the file: truncate or remove
 * it. `dirtied`, if not NULL, then says whether the file was written to at all.
 * A host's quota reads as -ENOSPC too.
 */
MUST_CHECK int space_append(struct space *space, struct file *file, uint64_t offset,
			    const struct iovec *vectors, size_t count, enum space_class class,
			    bool *dirtied);

/* How many more bytes `class` could write now. Asks the host. */
MUST_CHECK int space_room(struct space *space, enum space_class class, uint64_t *ret);

MUST_CHECK int space_report(struct space *space, struct lsm_space *ret);
