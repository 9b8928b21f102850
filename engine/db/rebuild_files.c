/* For a rebuild: what each file says of itself. */
#include "db/rebuild_private.h"
#include "log/pack.h"
#include "table/table_salvage.h"

static int read_header(struct rebuild *rebuild, const struct listed_file *listed,
		       struct found *found)
{
	struct file_name name = file_name_of(listed->kind, listed->number);
	CLEANUP(file_closep) struct file *file = NULL;
	int r;

	r = storage_open(rebuild->recovery->db->env->storage, name.text, OPEN_READ, &file);
	if (r == 0)
		r = file_size(file, &found->size);
	if (r == 0)
		r = file_header_salvage(file, rebuild->recovery->db->env->options.key,
					&found->header);
	if (error_is_refusal(r))
		return error_refused_header(rebuild->recovery->error, r, name.text, &found->header);

	found->has_header = r >= 0 && found->header.kind == listed->kind &&
			    found->header.number == listed->number;
	return r >= 0 || r == -ENOENT || error_is_damage(r) ? 0 : r;
}

/* A fork shares files with its origin, so failing the manifest, the newest file names the store. */
static int name_store(struct rebuild *rebuild)
{
	struct env *env = rebuild->recovery->db->env;
	const struct found *newest = NULL;
	struct found copies[MANIFEST_COPIES] = { 0 };

	if (rebuild->recovery->had_catalog)
		return 0;

	for (size_t i = 0; i < rebuild->listing->count; i++) {
		const struct found *found = &rebuild->files[i];

		if (found->has_header && found->header.kind != FILE_PACK)
			newest = found;
		/* Only the log needs the name to be read. */
		if (newest && newest->header.kind == FILE_SEGMENT &&
		    (i + 1 == rebuild->listing->count ||
		     rebuild->listing->files[i + 1].kind != FILE_SEGMENT))
			break;
	}
	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		int r = read_header(rebuild,
				    &(struct listed_file){ .kind = FILE_MANIFEST, .number = i },
				    &copies[i]);

		if (r < 0)
			return r;
	}

	if (copies[0].has_header != copies[1].has_header)
		newest = &copies[copies[1].has_header];
	else if (copies[0].has_header &&
		 (!newest || file_id_equal(&copies[0].header.store, &copies[1].header.store)))
		newest = &copies[0];
	if (!newest)
		return env_new_id(env, &env->store);

	env->store = newest->header.store;
	return 0;
}

static int read_root(struct rebuild *rebuild, struct found *found)
{
	struct file_identity identity = { found->header.kind, found->header.number,
					  found->header.id };
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	int r = store_file_new(rebuild->recovery->db->env->files, &identity, found->size, &file);

	if (r == 0)
		r = table_salvage_read_root(file, &found->root.bytes);
	if (r == 0 && identity.kind == FILE_PACK)
		r = pack_root_decode(buffer_slice(&found->root.bytes), &found->values);
	else if (r == 0)
		r = table_root_decode(&found->root);

	found->has_root = r == 0 && found->root.origin.tree < LSM_TREES_MAX;
	return error_is_damage(r) ? 0 : r;
}

static int describe(struct rebuild *rebuild, struct found *found, const struct table_hint *hint)
{
	int r = 0;

	if (hint->keys && !found->has_header) {
		found->header = (struct file_header){ .kind = FILE_TABLE,
						      .id = hint->info.identity.id,
						      .number = hint->info.identity.number };
		found->has_header = true;
	}
	if (found->has_header && found->header.kind != FILE_SEGMENT)
		r = read_root(rebuild, found);
	found->usable =
		found->has_root || (found->has_header && found->header.kind == FILE_SEGMENT);

	if (!found->usable && hint->keys) {
		found->root.summary = hint->info.summary;
		found->root.origin = (struct table_origin){ .tree = hint->info.tree };
		found->usable = true;
	}
	return r;
}

int rebuild_read_files(struct rebuild *rebuild)
{
	const struct listing *listing = rebuild->listing;
	int r = 0;

	rebuild->files = calloc(listing->count + 1, sizeof(*rebuild->files));
	if (!rebuild->files)
		return -ENOMEM;

	for (size_t i = 0; i < listing->count && r == 0; i++)
		r = read_header(rebuild, &listing->files[i], &rebuild->files[i]);
	if (r == 0)
		r = name_store(rebuild);
	if (r == 0)
		r = hints_read(&rebuild->hints, rebuild->recovery);
	for (size_t i = 0; i < listing->count && r == 0; i++)
		r = describe(rebuild, &rebuild->files[i], &rebuild->hints.tables[i]);
	return r;
}
