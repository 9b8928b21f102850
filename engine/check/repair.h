/* The inside of a repair, for the files that do its parts. */
#pragma once

#include "check/check.h"

struct repair {
	struct check check;
	struct lsm_repair_options how;
	struct lsm_repair_result result;

	/* The files that must leave the store, missing ones too. */
	struct listed_file *damaged;
	size_t damaged_count, damaged_capacity;
};

/* Call it before the change is committed, so that an interruption cannot hide a loss. */
MUST_CHECK int repair_tell(struct repair *repair, enum lsm_action_kind kind,
			   const struct file_identity *file, struct lsm_affected affected,
			   const char *format, ...) PRINTF_LIKE(5, 6);

bool repair_is_damaged(const struct repair *repair, const struct file_identity *file);

/* Adds a file that the verification had found sound to the damaged ones, durably. */
MUST_CHECK int repair_condemn(struct repair *repair, const struct file_identity *file);

/* Replaces the table with what can be read of it, and with records of what cannot. */
MUST_CHECK int repair_rewrite_table(struct repair *repair, const struct version *version,
				    const struct placed_table *table);

/* 1 with a handle to release, if the table of a loss that is not accepted is whole; else 0. */
MUST_CHECK int repair_find_table(struct repair *repair, const struct loss *loss,
				 struct table_handle **ret);

/* Puts back what `loss` stands for, from that table, and ends the loss. `how` is a phrase. */
MUST_CHECK int repair_readmit(struct repair *repair, struct loss *loss, struct table_handle *handle,
			      const char *how);

/* Does the same from the log, if that still has all of the flush that made the table. */
MUST_CHECK int repair_reflush(struct repair *repair, struct loss *loss);

/* Writes a damaged or missing copy of the key slots anew, before the verification. */
MUST_CHECK int repair_slots(struct repair *repair);
