/*
 * Accounts for every byte of the store, against its capacity and its host.
 *
 * A full store must still flush, compact and reclaim, since that is how it
 * frees space. So ordinary writes leave room below the capacity, and the reserve
 * holds as much on the host. When the host is full, the writes that may do so
 * take what they need from the reserve, and ordinary writes are refused until it
 * has grown back.
 *
 * Under a capacity, the files and the reserve together never exceed it. A store that opens
 * over it has an overdraft: ordinary writes wait until it is under, but only the host limits the
 * work that frees space.
 * Thread-safe; the common write takes no lock and makes no extra system call.
 */
#pragma once

#include "env/reserve.h"

/* How much of the reserve a write must leave in place. */
enum space_class {
	SPACE_ORDINARY,    /* all of it */
	SPACE_SNAPSHOT,    /* a new snapshot: three quarters; together they may take a 64th */
	SPACE_FREEING,     /* a user's deletes: seven eighths */
	SPACE_CORNERED,    /* deletes, while no background job can free anything: half */
	SPACE_DRAINED,     /* deletes, once more than half is gone: space_accept_drain() */
	SPACE_MAINTENANCE, /* tables, packs, sync markers and the manifest: nothing */
	SPACE_SPECULATIVE, /* a pack that copies more than it frees: nothing, but all if contested
			    */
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

/* The same, with a new capacity. One that leaves no room for the reserve counts as exceeded. */
MUST_CHECK int space_resize(struct space *space, uint64_t capacity, uint64_t reserve_size);

/* The reserve is this much larger, so that the manifest can be rewritten. It may do I/O. */
void space_set_manifest_room(struct space *space, uint64_t size);

/*
 * Lets SPACE_DRAINED take half of the room that there is. Until the reserve has been whole
 * again, a later call only raises that floor.
 */
MUST_CHECK int space_accept_drain(struct space *space);

/* Whether the host's other users have taken a 16th of the reserve since it was last whole. */
bool space_is_contested(const struct space *space);

/* For files found at open. */
void space_add(struct space *space, uint64_t bytes);
/* For bytes that were removed. A reserve that is short takes them at once, which is I/O. */
void space_subtract(struct space *space, uint64_t bytes);

/*
 * Ends an overdraft, if the store is under its capacity. Call it only when the reserve is enough
 * to rewrite any file: those from before the cap was lowered may be far larger.
 */
void space_end_overdraft(struct space *space);

/*
 * Removes a dead file that is closed, and subtracts `size` unless that fails with another error
 * than -ENOENT. On a full host, a reserve that is short keeps the file as a spare.
 */
MUST_CHECK int space_remove(struct space *space, const char *name, bool is_table, uint64_t size);

/*
 * On a full host, puts a spare in the place of a new, empty file: 1 with its descriptor, or 0.
 * Write it from the start, and pass it to space_trim() at the end.
 */
MUST_CHECK int space_recycle(struct space *space, const struct file_forecast *forecast,
			     struct file **ret);

/* Cuts what is left of a spare's old bytes off a file of `size` bytes. */
MUST_CHECK int space_trim(struct space *space, struct file *file, uint64_t size);

/* What is counted, and what the reserve holds beside it. */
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
