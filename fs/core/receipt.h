/*
 * Keeps the receipt of the thread's request (fs_handover.h), if it has one.
 *
 * txn_run() does all that a request of one batch needs. A request of several marks all but the
 * last as incidental, and asks receipt_if_applied() before it starts.
 */
#pragma once

#include "core/txn.h"
#include "fs_handover.h"

/* Just before the write. An incidental batch is not the request's effect, and is left out. */
void receipt_fill(struct txn *txn);

/* The receipt, if an earlier daemon has applied the request; or NULL. */
const struct fs_receipt *receipt_if_applied(void);

/* For such a request: gives what txn_run() gave then. `ret` may be NULL. */
MUST_CHECK int receipt_repeat(struct fs *fs, struct fs_attr *ret);

/* Before a change that is not a batch, once it is known that nobody else has made it. */
void receipt_begin(void);

/* Whether that was called, so that the change, if it is found made, is this request's own. */
bool receipt_was_begun(void);
