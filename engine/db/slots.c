/* The public functions that change the key slots of an open store. */
#include "db/db_private.h"

static int change_slots(struct lsm *db, struct slot_change *change, struct lsm_error *error)
{
	int r = env_writable(db->env);

	if (!db->keyring)
		return error_set(error, -EINVAL, "the store is not encrypted");
	if (r < 0)
		return error_set(error, r, "cannot change the key slots: %s", lsm_strerror(r));

	change->now_ns = env_realtime_ns(db->env);
	r = keyring_change(db->keyring, change, error);
	/* A change that failed may be half made. */
	version_set_note_slots(db->versions);
	return r;
}

int lsm_slot_add(struct lsm *db, const struct lsm_slot_recipe *recipe, unsigned *number,
		 struct lsm_error *error)
{
	struct slot_change change = { recipe, .adds = true };
	int r = change_slots(db, &change, error);

	if (r == 0 && number)
		*number = change.number;
	return r;
}

int lsm_slot_replace(struct lsm *db, unsigned number, const struct lsm_slot_recipe *recipe,
		     struct lsm_error *error)
{
	return change_slots(db, &(struct slot_change){ recipe, .number = number }, error);
}

int lsm_slot_remove(struct lsm *db, unsigned number, struct lsm_error *error)
{
	return change_slots(db, &(struct slot_change){ .number = number }, error);
}
