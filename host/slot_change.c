#include "fs_key.h"

#include <string.h>

int fs_slot_change_apply(struct fs_slot_change *change, struct lsm *db, struct lsm_error *error)
{
	if (change->action == FS_SLOT_ADD)
		return lsm_slot_add(db, &change->recipe, &change->number, error);
	if (change->action == FS_SLOT_REPLACE)
		return lsm_slot_replace(db, change->number, &change->recipe, error);
	return lsm_slot_remove(db, change->number, error);
}

void fs_slot_change_wipe(struct fs_slot_change *change)
{
	explicit_bzero(&change->recipe, sizeof(change->recipe));
}
