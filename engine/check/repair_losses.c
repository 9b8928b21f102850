/* Undoes the losses on record whose tables can be had again. */
#include "check/repair.h"

#include "check/readmit.h"

#include <stdio.h>

int repair_readmit(struct repair *repair, struct loss *loss, struct table_handle *handle,
		   const char *how)
{
	char text[128];
	int r = readmit_loss(repair->check.db, loss, handle);

	if (r <= 0)
		return r;

	snprintf(text, sizeof(text), "%s, so its lost keys are back", how);
	return repair_tell_healed(repair, file_name_of(FILE_TABLE, loss_number(loss)).text,
				  readmit_source(handle), text);
}

static int undo_loss(struct repair *repair, struct loss *loss)
{
	struct recovery *recovery = repair->check.recovery;
	struct table_handle *handle;
	int r = readmit_find_table(repair->check.db, loss, &handle);

	if (r <= 0)
		return r ?: repair_reflush(repair, loss);

	r = recovery->is_writing ? 0 : recovery_start_writing(recovery);
	if (r == 0)
		r = repair_readmit(repair, loss, handle,
				   readmit_source(handle) == LSM_SOURCE_BACKUP
					   ? "is in the backup"
					   : "can be read again");
	table_handle_unref(handle);
	return r;
}

/* The caller goes on to accept those that are left. */
static int check_losses_left(struct repair *repair)
{
	CLEANUP(loss_list_release) struct loss_list losses = { 0 };
	int r = readmit_list_open_losses(repair->check.db, &losses);

	for (size_t i = 0; i < losses.count && r == 0; i++)
		r = repair_may_give_up(repair, &losses.items[i]->table.identity);
	return r;
}

int repair_undo_losses(struct repair *repair)
{
	struct lsm *db = repair->check.db;
	CLEANUP(loss_list_release) struct loss_list losses = { 0 };
	uint64_t mended = repair->result.mended;
	int r = readmit_list_open_losses(db, &losses);

	for (size_t i = 0; i < losses.count && r == 0; i++)
		r = undo_loss(repair, losses.items[i]);
	return r ?: check_losses_left(repair) ?: repair->result.mended > mended;
}
