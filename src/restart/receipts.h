/*
 * Makes each request of a supervised mount take effect exactly once.
 *
 * While a request that may change something is handled, it has a slot in memory that outlives the
 * daemon. fs/ notes there the sequence number of its batch before it logs that (fs_handover.h).
 * The next daemon keeps the slots whose batches it finds in the log, and when the kernel resends
 * such a request, it is answered and not applied.
 *
 * The caller of such a request may also have been killed meanwhile, or have got an error from a
 * kernel that cannot resend. Then the kernel never hears of the change, so it is told to expire
 * what it has cached of it.
 */
#pragma once

#include "fs_handover.h"
#include "session/takeover.h"

/* Half are for a daemon's own requests, which is more than its lanes can run at once. */
#define RECEIPT_SLOTS 512

struct receipt_slot {
	_Atomic uint64_t unique; /* 0 in a free slot */
	uint64_t generation;     /* of the daemon that made it */
	struct fs_receipt receipt;
	uint32_t head_size, is_tmpfile;
	uint8_t head[SESSION_REQUEST_HEAD_MAX];
};

/* Part of struct handover_record. */
struct receipts {
	uint64_t generation;    /* counts the daemons */
	uint64_t expired_below; /* the kernel has been told of the generations before this */
	/* The oldest resent request that is being handled, commands aside; or 0. */
	_Atomic uint64_t oldest_resent;
	struct receipt_slot slots[RECEIPT_SLOTS];
	_Atomic uint64_t answered_sequence; /* the log must reach this far */
};

/* For a new daemon, before anything is written to `fs`. */
void receipts_settle(struct receipts *receipts, struct fs *fs);

/* The hooks of the session that is to serve. */
struct session_hooks receipts_hooks(struct receipts *receipts);

/* What the kernel may not know of an earlier daemon's work, and the other way round. */
struct aftermath;

/* Before any request is read. NULL if there is no memory. */
struct aftermath *aftermath_new(struct receipts *receipts, struct fs *fs, struct session *session);

/* An errand, which sets that right and frees the aftermath. */
void aftermath_clear(void *argument);
