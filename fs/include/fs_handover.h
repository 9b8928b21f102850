/*
 * What a daemon must leave to a successor on the same connection, since the kernel goes on as if
 * nothing had happened: the lookup counts, and whether each unanswered request has taken effect.
 * Both are kept in memory that outlives the daemon, so neither adds a byte to the store.
 *
 * The successor opens with `lsm.handover->taken_over`, which writes nothing and frees no orphan.
 * Before anything else it calls fs_receipt_settle() on every receipt, and then
 * fs_inherit_lookups(). If it then cannot go on, it exits without fs_close(), which would free
 * files that are still open.
 */
#pragma once

#include "fs.h"

/* ---- Lookup counts ---- */

/*
 * Makes sure that `memory`, a memfd that was empty at first, has the lookup counts and the notes
 * of fs_cache.h. No request may be running, or come before the successor has taken over.
 */
MUST_CHECK int fs_bequeath_lookups(struct fs *fs, int memory);

/*
 * Takes them from there, and frees the orphans that nobody holds. From then on they are kept in
 * `memory`, which must stay open. A death at any instant leaves no count lower than the kernel's.
 */
MUST_CHECK int fs_inherit_lookups(struct fs *fs, int memory);

/* ---- Receipts ---- */

#define FS_RECEIPT_INODES 6

/* What has become of one request. Zero-initialise it. Later releases read this layout. */
struct fs_receipt {
	uint64_t sequence;                   /* of its batch, as in struct lsm_write_options */
	uint64_t result;                     /* the inode whose attributes it returns, or 0 */
	uint64_t count;                      /* the bytes that a copy has shared */
	uint64_t changed[FS_RECEIPT_INODES]; /* the inodes that it changes, and then zeros */
	uint32_t applied;                    /* by an earlier daemon */
	/* It passed its checks and began a change that is not a batch, such as of a snapshot. */
	uint32_t begun;
	uint64_t reported; /* for the daemon: the caller has seen part of the result */
};

/*
 * Names the receipt of the request that this thread is about to handle, or none if NULL. If that
 * has been applied, the call of fs/ that would change something gives its first result instead.
 */
void fs_receipt_use(struct fs_receipt *receipt);

/* That receipt, or NULL. */
struct fs_receipt *fs_receipt_in_use(void);

/* Sets `applied` in a receipt that an earlier daemon left. */
void fs_receipt_settle(struct fs *fs, struct fs_receipt *receipt);
