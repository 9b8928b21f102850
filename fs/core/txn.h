/*
 * A request that changes something. Its body locks inodes, edits private copies
 * of them and adds other keys to one batch. The batch is written with the locks
 * still held, so dependent requests reach the log in order, and only then do
 * the copies become visible. Orphan records and counters follow from the copies.
 *
 * A thread waits for an inode's lock only if its number is above all that the
 * thread holds. Otherwise, if the lock is busy, the body gets -ERESTART, passes
 * it up, and is run again with that lock taken first. So a body has no effect
 * but through its txn, and it reads the store as it was before the request.
 */
#pragma once

#include "core/context.h"

/* A rename's two directories, two files and whiteout, and one left from a restart. */
#define TXN_INODES_MAX 6

struct txn_inode {
	uint64_t ino;
	struct inode inode;
	struct append_run run;
	bool dirty;     /* to be written; txn_touch() sets it */
	bool deleted;   /* its other keys are the body's business */
	bool only_read; /* it is dirty for its access time alone */
	struct cached_inode *node;
};

struct txn {
	struct fs *fs;
	const struct fs_view *view;
	struct workspace *work;

	/* For the body to set. */
	struct lsm_write_options write_options;
	bool changes_directory;   /* dirsync applies */
	bool incidental;          /* housekeeping: no sync option or receipt applies */
	bool nowait;              /* a busy lock or a write stall fails it */
	struct txn_inode *result; /* whose attributes are returned */
	bool holds_result;
	bool pins_tables; /* the batch has part of a stored value */
	uint64_t count;   /* for the receipt */

	/* If set, runs just before the write, which its error refuses. No other write comes
	 * between. */
	int (*before_write)(void *context);
	void *before_write_context;

	struct txn_inode *inodes; /* `few`, unless txn_lock_all() was called */
	unsigned inode_count;
	unsigned sorted_count; /* those that txn_lock_all() has locked come first */
	struct txn_inode few[TXN_INODES_MAX];
	struct timespec now;
	bool has_now;
	bool has_rename_mutex;
	bool uses_batch;
	bool out_of_memory;
	bool wants_rename_mutex;
	struct cached_inode *contended;
};

typedef int txn_body_fn(struct txn *txn, void *request);

/*
 * Runs the body, and commits what it changed unless it fails. `ret` may be NULL. The body of a
 * request that an earlier daemon has applied is not run: see receipt.h.
 */
MUST_CHECK int txn_run(struct fs *fs, txn_body_fn *body, void *request, struct fs_attr *ret);

/* As txn_run(), but does not free orphans and try again when the store is full. */
int txn_run_once(struct fs *fs, txn_body_fn *body, void *request, struct fs_attr *ret);

/*
 * After -ENOSPC, and with no lock held: frees what waits to be freed. Returns whether another try
 * is worthwhile. `reaped` is what that counter of `fs` was before the first.
 */
bool txn_make_room(struct fs *fs, uint64_t reaped);

/* Locks an inode. The same number gives the same copy. -EROFS for one in a snapshot. */
MUST_CHECK int txn_lock(struct txn *txn, uint64_t ino, struct txn_inode **ret);

/*
 * Locks any number of inodes, given in rising order, for txn_lock() to find. It must come before
 * any other inode is locked. No receipt has room for them, so the transaction is incidental.
 */
MUST_CHECK int txn_lock_all(struct txn *txn, const uint64_t *inos, size_t count);

/* The same, also for a hidden inode, for which txn_lock() gives -ESTALE. */
MUST_CHECK int txn_lock_any(struct txn *txn, uint64_t ino, struct txn_inode **ret);

/* Keeps every directory under the parent that it has. */
MUST_CHECK int txn_lock_renames(struct txn *txn);

/* Makes and locks an inode with a new number, the given fields, and the present for its times. */
MUST_CHECK int txn_create(struct txn *txn, const struct inode *inode, struct txn_inode **ret);

/* One time for the whole request. Ask once the locks are held, so that times follow the order. */
struct timespec txn_now(struct txn *txn);

/* Stamps ctime, or mtime and ctime. */
void txn_touch(struct txn *txn, struct txn_inode *changed);
void txn_touch_contents(struct txn *txn, struct txn_inode *changed);

static inline bool txn_inode_is_changed(const struct txn_inode *locked)
{
	return locked->dirty && !locked->only_read;
}

/* For adding keys. Whatever is added is committed, whether or not an inode is dirty. */
struct lsm_batch *txn_batch(struct txn *txn);

/* An empty buffer, to encode a value in for txn_put_record(). */
struct buffer *txn_record(struct txn *txn);
void txn_put_record(struct txn *txn, struct fs_key key);

void txn_put_empty(struct txn *txn, struct fs_key key);
void txn_delete(struct txn *txn, struct fs_key key);
void txn_delete_range(struct txn *txn, struct fs_key start, struct fs_key end);
