/*
 * A header alone is not enough to rename a file by: a crash can leave a new file with the header
 * of the dead one whose space it took. So the manifest must want the file, or its name must be
 * mixed up with that of another misnamed file, which no crash brings about.
 * One that a mount has set aside under the wrong name counts too, if the manifest wants it.
 *
 * Where two need each other's names, one is first parked as NAME.misnamed, after its own name.
 */
#include "check/misnamed.h"

#include "db/aside.h"
#include "remote/fetch/bucket.h"
#include "remote/fetch/tier.h"
#include "version/load.h"

#include <stdio.h>

#define PARKED_SUFFIX ".misnamed"

struct stray {
	struct file_name name, own_name;
	struct file_header header;
	uint64_t size;
	bool is_parked, is_aside, is_wanted;
	bool is_short; /* of the size that the manifest gives it */
};

struct strays {
	struct check *check;
	struct env *env;
	struct stray *items;
	size_t count, capacity;
};

static void strays_release(struct strays *strays)
{
	free(strays->items);
}

static bool same_name(const struct file_name *a, const struct file_name *b)
{
	return strcmp(a->text, b->text) == 0;
}

static struct file_name parked_name_of(const struct stray *stray)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "%.30s" PARKED_SUFFIX, stray->own_name.text);
	return name;
}

/* Fills in what the file under `stray->name` says of itself. */
static int inspect(const struct env *env, struct stray *stray)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(env->storage, stray->name.text, OPEN_READ, &file);

	if (r == 0)
		r = file_size(file, &stray->size)
			    ?: file_header_read(file, env->options.key, &stray->header);
	if (r == 0)
		stray->own_name = file_name_of(stray->header.kind, stray->header.number);
	return r;
}

static bool is_evicted(const struct strays *strays, const struct file_identity *file)
{
	return tier_is_evicted(remote_of(strays->check->db)->tier, file);
}

/* ---- Finding them ---- */

static int note_name(void *context, const char *name)
{
	struct strays *strays = context;
	const char *suffix = strrchr(name, '.');
	struct stray stray = { .is_parked = suffix && strcmp(suffix, PARKED_SUFFIX) == 0 };
	struct file_identity file = { 0 };

	if (strlen(name) >= sizeof(stray.name.text))
		return 0;

	stray.is_aside = suffix && strcmp(suffix, DAMAGED_SUFFIX) == 0;
	if (!stray.is_parked && !stray.is_aside &&
	    (!file_name_parse(name, &file.kind, &file.number) || file.kind == FILE_MANIFEST))
		return 0;
	if (ARRAY_RESERVE(strays->items, strays->capacity, strays->count + 1) < 0)
		return -ENOMEM;

	snprintf(stray.name.text, sizeof(stray.name.text), "%s", name);
	strays->items[strays->count++] = stray;
	return 0;
}

/* 1 or 0. A file that cannot say what it is is left to the rest of the check. */
static int is_stray(const struct strays *strays, struct stray *file)
{
	struct file_identity named = { 0 };
	int r;

	if (file_name_parse(file->name.text, &named.kind, &named.number) &&
	    is_evicted(strays, &named))
		return 0;

	r = inspect(strays->env, file);
	if (r != 0)
		return r == -ENOENT || error_is_damage(r) || error_is_refusal(r) ? 0 : r;
	if (file->header.kind == FILE_MANIFEST)
		return 0;
	if (file->is_aside)
		return strncmp(file->name.text, file->own_name.text, strlen(file->own_name.text)) !=
		       0;
	return !same_name(&file->name, &file->own_name);
}

static int list_strays(struct strays *strays)
{
	size_t kept = 0;
	int r = storage_list(strays->env->storage, note_name, strays);

	for (size_t i = 0; i < strays->count && r >= 0; i++)
		if ((r = is_stray(strays, &strays->items[i])) > 0)
			strays->items[kept++] = strays->items[i];
	strays->count = kept;
	return MIN(r, 0);
}

static bool manifest_wants(const struct catalog *stored, const struct file_id *store,
			   const struct file_header *header)
{
	const struct catalog_file *listed = catalog_find(stored, header->kind, header->number);
	const struct loss *loss =
		header->kind == FILE_TABLE ? loss_list_find(&stored->losses, header->number) : NULL;

	if (listed)
		return file_id_equal(&catalog_file_identity(listed)->id, &header->id);
	if (loss)
		return loss->accepted_seq == 0 &&
		       file_id_equal(&loss->table.identity.id, &header->id);
	return header->kind == FILE_SEGMENT && header->number >= stored->counters.replay_segment &&
	       file_id_equal(&header->store, store);
}

static bool is_mixed_up(const struct strays *strays, const struct stray *stray)
{
	for (size_t i = 0; i < strays->count && !stray->is_aside; i++) {
		const struct stray *other = &strays->items[i];

		if (!other->is_aside && (same_name(&other->name, &stray->own_name) ||
					 same_name(&other->own_name, &stray->name)))
			return true;
	}
	return stray->is_parked;
}

/* 1 unless a file that may have a right to the name holds it, as when the stray is a mere copy. */
static int may_take_name(const struct strays *strays, const struct stray *stray)
{
	struct file_identity own = { .kind = stray->header.kind, .number = stray->header.number };
	struct stray holder = { .name = stray->own_name };
	int r;

	if (is_evicted(strays, &own))
		return 0;

	r = inspect(strays->env, &holder);
	if (r == 0 || error_is_refusal(r))
		return r == 0 && !same_name(&holder.name, &holder.own_name);
	if (error_is_damage(r))
		return !stray->is_short || stray->size >= holder.size;
	return r == -ENOENT ? 1 : r;
}

/* Of several copies, one that is parked wins, and then the longest. */
static void want(struct strays *strays, struct stray *stray)
{
	for (struct stray *rival = strays->items; rival < stray; rival++) {
		if (!rival->is_wanted || !same_name(&rival->own_name, &stray->own_name))
			continue;
		if (rival->is_parked || (!stray->is_parked && rival->size >= stray->size))
			return;
		rival->is_wanted = false;
	}
	stray->is_wanted = true;
}

static int find_strays(struct strays *strays)
{
	const struct recovery *recovery = strays->check->recovery;
	CLEANUP(catalog_release) struct catalog stored = { 0 };
	const struct env *env = strays->env;
	struct manifest_state state = { 0 };
	int r = bucket_head(env->storage) ? 0 : list_strays(strays);

	/* The check's own catalog may have been worked out from the files, without these. */
	if (r == 0 && strays->count > 0 && recovery->had_catalog)
		r = manifest_load(env->storage, env->options.key, &state, &stored, recovery->error);

	for (size_t i = 0; i < strays->count && r >= 0; i++) {
		struct stray *stray = &strays->items[i];
		const struct catalog_file *listed;

		if (!is_mixed_up(strays, stray) &&
		    !(recovery->had_catalog &&
		      manifest_wants(&stored, &state.store, &stray->header)))
			continue;
		listed = catalog_find(&stored, stray->header.kind, stray->header.number);
		stray->is_short = listed && stray->size < catalog_file_size(listed);
		if ((r = may_take_name(strays, stray)) > 0)
			want(strays, stray);
	}
	return MIN(r, 0);
}

int misnamed_check(struct check *check)
{
	CLEANUP(strays_release) struct strays strays = { check, .env = db_env(check->db) };
	int r = find_strays(&strays);

	for (size_t i = 0; i < strays.count && r == 0; i++) {
		const struct stray *stray = &strays.items[i];

		if (stray->is_wanted)
			r = check_report(
				check,
				&(struct file_identity){ .kind = stray->header.kind,
							 .number = stray->header.number },
				error_of(LSM_PROBLEM_MISMATCH, 0, AFFECTS_NOTHING),
				"lies under the name %s, and cannot be read until a repair "
				"renames it, which loses nothing",
				stray->name.text);
	}
	return r;
}

/* ---- Renaming them ---- */

/* Each step is durable before the next, which would otherwise replace the file after a crash. */
static int move(struct env *env, struct stray *stray, struct file_name to)
{
	int r = storage_rename(env->storage, stray->name.text, to.text);

	if (r != 0)
		return r;

	stray->name = to;
	return env_sync_directory(env);
}

/* Setting a file aside renames the one that was set aside under its name before. */
static int park_those_aside(struct strays *strays, const struct file_name *name)
{
	int r = 0;

	for (struct stray *s = strays->items; s < strays->items + strays->count && r == 0; s++)
		if (s->is_wanted && s->is_aside &&
		    strncmp(s->name.text, name->text, strlen(name->text)) == 0)
			r = move(strays->env, s, parked_name_of(s));
	return r;
}

static int vacate_name_of(struct repair *repair, struct strays *strays, const struct stray *stray)
{
	struct listed_file own = { .kind = stray->header.kind, .number = stray->header.number };
	CLEANUP(file_closep) struct file *holder = NULL;
	struct env *env = strays->env;
	int r;

	for (struct stray *other = strays->items; other < strays->items + strays->count; other++)
		if (other->is_wanted && same_name(&other->name, &stray->own_name))
			return move(env, other, parked_name_of(other));

	r = storage_open(env->storage, stray->own_name.text, OPEN_READ, &holder);
	if (r == -ENOENT)
		return 0;

	r = park_those_aside(strays, &stray->own_name);
	if (r == 0)
		r = aside_move(env->storage, &own) ?: env_sync_directory(env);
	if (r != 0)
		return r;
	return repair_tell(
		repair, LSM_ACTION_SET_ASIDE,
		&(struct file_identity){ .kind = own.kind, .number = own.number }, AFFECTS_NOTHING,
		"the file that had its name is kept as %s" DAMAGED_SUFFIX, stray->own_name.text);
}

int misnamed_repair(struct repair *repair)
{
	CLEANUP(strays_release)
	struct strays strays = { &repair->check, .env = db_env(repair->check.db) };
	uint64_t mended = repair->result.mended;
	int r = find_strays(&strays);

	for (size_t i = 0; i < strays.count && r == 0; i++) {
		struct stray *stray = &strays.items[i];

		if (!stray->is_wanted)
			continue;

		r = vacate_name_of(repair, &strays, stray)
			    ?: move(strays.env, stray, stray->own_name);
		if (r == 0)
			r = repair_tell(repair, LSM_ACTION_MENDED,
					&(struct file_identity){ .kind = stray->header.kind,
								 .number = stray->header.number },
					AFFECTS_NOTHING,
					"lay under another name, and has its own again");
	}
	return r ?: repair->result.mended > mended;
}
