/* The parity files that an open finds. It reads none of them: check/protect.h does that later. */
#include "db/db_private.h"
#include "db/recover.h"
#include "env/whole_file.h"
#include "format/heal.h"
#include "format/parity.h"

void recovery_adopt_parity(const struct recovery *recovery, struct store_file *file)
{
	const struct file_identity *identity = store_file_identity(file);
	const struct env *env = recovery->db->env;
	/* A guess, which is right unless the option has changed. */
	struct parity_shape shape = { MAX(store_file_size(file), 1),
				      parity_percent_for(env, identity->kind) ?: 1,
				      store_file_key(file) != NULL };

	if (!listing_has(&recovery->listing, identity->kind, identity->number))
		heal_suspect(file);
	if (!listing_has_parity(&recovery->listing, identity->kind, identity->number))
		return;

	store_file_health(file)->parity = PARITY_UNCHECKED;
	store_file_count_parity(file, parity_size(shape));
}

static int remove_unfinished(void *storage, const char *name)
{
	return is_healing_name(name) ? whole_file_remove(storage, name) : 0;
}

/* An unlisted file stays, with its parity, where a repair may need it. */
static bool is_orphan(const struct recovery *recovery, const struct listed_file *file)
{
	if (catalog_find(&recovery->catalog, file->kind, file->number))
		return false;
	if (!listing_has(&recovery->listing, file->kind, file->number))
		return true;
	return !recovery->files_missing &&
	       (file->kind != FILE_TABLE ||
		!loss_list_find(&recovery->catalog.losses, file->number));
}

int recovery_sweep_parity(struct recovery *recovery)
{
	const struct listing *listing = &recovery->listing;
	struct lsm_storage *storage = recovery->db->env->storage;
	int r = listing->has_healing ? storage_list(storage, remove_unfinished, storage) : 0;

	for (size_t i = 0; i < listing->parity_count && r == 0; i++) {
		const struct listed_file *file = &listing->parities[i];

		if (is_orphan(recovery, file))
			r = whole_file_remove(storage,
					      parity_name_of(file->kind, file->number).text);
	}
	return r;
}
