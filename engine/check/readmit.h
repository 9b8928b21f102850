/* Undoing a loss whose table can be read whole again. */
#pragma once

#include "check/check.h"

/*
 * 1 with a handle to release, if the table of a loss that is not accepted is whole; else 0. It is
 * read like any other, so its parity and the backup count.
 */
MUST_CHECK int readmit_find_table(struct lsm *db, const struct loss *loss,
				  struct table_handle **ret);

/* Adds the store's losses that are not accepted to `ret`. */
MUST_CHECK int readmit_list_open_losses(struct lsm *db, struct loss_list *ret);

/* What the reads of such a table have needed. */
enum lsm_source readmit_source(const struct table_handle *handle);

/*
 * Puts back what `loss` stands for, from that table, and ends the loss: 1, or 0 if the table has
 * failed again. No compaction may run meanwhile.
 */
MUST_CHECK int readmit_loss(struct lsm *db, struct loss *loss, struct table_handle *handle);

/* For an open store: undoes those that the backup can. -EREMOTEIO if that is out of reach. */
int readmit_from_backup(struct lsm *db);
