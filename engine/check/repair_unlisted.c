/*
 * Heals files before a catalog is worked out from them. That goes by their own headers and sizes,
 * so whatever damage it finds there is given up, and the usual healing never sees the file.
 */
#include "check/repair.h"
#include "format/header.h"
#include "format/heal.h"
#include "format/parity.h"
#include "version/load.h"

static struct env *env_of(const struct repair *repair)
{
	return db_env(repair->check.db);
}

/* Parity knows the id and the size of its file. 1 if it replaced that. */
static int heal_by_parity(struct repair *repair, const struct listed_file *listed)
{
	struct file_identity identity = { .kind = listed->kind, .number = listed->number };
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	CLEANUP(file_closep) struct file *parity = NULL;
	uint8_t header[PARITY_HEADER_SIZE];
	struct heal_report report = { 0 };
	struct parity_shape shape;
	int r = storage_open(env_of(repair)->storage,
			     parity_name_of(listed->kind, listed->number).text, OPEN_READ, &parity);

	if (r == 0)
		r = file_read(parity, 0, header, sizeof(header));
	if (r != 0)
		return r == -ENOENT || heal_may_help(r) ? 0 : r;
	if (parity_header_decode(header, &identity.id, &shape) != 0)
		return 0;

	r = store_file_new(env_of(repair)->files, &identity, shape.file_size, &file)
		    ?: heal_file(file, &report);
	if (r != 0 || !report.replaced)
		return r == -EREMOTEIO ? 0 : r;

	return repair_tell_healed(repair, file_name_of(listed->kind, listed->number).text,
				  report.used_source ? LSM_SOURCE_BACKUP : LSM_SOURCE_PARITY,
				  report.used_source ? "was damaged, and is healed from the backup"
						     : "was damaged, and is healed from its parity")
		       ?: 1;
}

/* Under a stale manifest, a file of another history may belong here, but not a misnamed one. */
static bool is_misnamed(struct env *env, const struct file_identity *identity)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct file_header header;

	return storage_open(env->storage, file_name_of(identity->kind, identity->number).text,
			    OPEN_READ, &file) == 0 &&
	       file_header_read(file, env->options.key, &header) == 0 &&
	       (header.kind != identity->kind || header.number != identity->number);
}

/* 1 if it did. */
static int replace_misnamed(struct repair *repair, const struct catalog_file *listed)
{
	const struct file_identity *identity = catalog_file_identity(listed);
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;

	if (!is_misnamed(env_of(repair), identity))
		return 0;
	return store_file_new(env_of(repair)->files, identity, catalog_file_size(listed), &file)
		       ?: repair_put_back(repair, file);
}

int repair_heal_unlisted(struct repair *repair)
{
	CLEANUP(catalog_release) struct catalog stored = { 0 };
	const struct recovery *recovery = repair->check.recovery;
	uint64_t mended = repair->result.mended;
	struct env *env = env_of(repair);
	struct manifest_state state;
	int r = 0;

	if (!recovery->rebuilt)
		return 0;

	if (recovery->had_catalog)
		r = manifest_load(env->storage, env->options.key, &state, &stored, recovery->error);
	for (size_t i = 0; i < stored.file_count && r >= 0; i++)
		r = replace_misnamed(repair, &stored.files[i]);
	for (size_t i = 0; i < recovery->listing.count && r >= 0; i++)
		r = heal_by_parity(repair, &recovery->listing.files[i]);
	return r < 0 ? r : repair->result.mended > mended;
}
