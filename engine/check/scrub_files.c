/*
 * Finds the files that were deleted or replaced under a store in use. A cached descriptor hides
 * that from every read, and is the only copy until it is closed, so its bytes are saved.
 */
#include "check/healing.h"
#include "check/scrub.h"
#include "env/suffixed.h"
#include "format/heal.h"
#include "remote/fetch/object_file.h"
#include "version/pin.h"

#include <inttypes.h>
#include <stdio.h>

#define COPY_SIZE (256 * KIB)
#define REPLACED_SUFFIX ".replaced"

/* A file of the store, as its descriptor and its name each lead to it. */
struct file_pair {
	struct env *env;
	struct store_file *file;
	struct file_name name;
	struct file *in_use, *named;
	uint8_t *buffer; /* of twice COPY_SIZE */
};

static void file_pair_release(struct file_pair *pair)
{
	if (pair->in_use)
		store_file_unpin(pair->file);
	file_closep(&pair->named);
	free(pair->buffer);
}

int scrub_file_fits(struct file *handle, const struct store_file *file)
{
	struct file_header header;
	uint64_t size = 0;
	int r = file_size(handle, &size) ?: file_header_read(handle, store_file_key(file), &header);

	if (r != 0)
		return r == -ENOMEM ? r : 0;
	return size == store_file_size(file) &&
	       file_id_equal(&header.id, &store_file_identity(file)->id);
}

/* 1 or 0. What cannot be read differs. */
static int have_same_bytes(const struct file_pair *pair)
{
	uint64_t size = store_file_size(pair->file);

	for (uint64_t offset = 0; offset < size; offset += COPY_SIZE) {
		size_t part = (size_t)MIN(size - offset, COPY_SIZE);
		int r = file_read(pair->in_use, offset, pair->buffer, part)
				?: file_read(pair->named, offset, pair->buffer + COPY_SIZE, part);

		if (r != 0)
			return error_is_damage(r) ? 0 : r;
		if (memcmp(pair->buffer, pair->buffer + COPY_SIZE, part) != 0)
			return 0;
	}
	return 1;
}

static int copy_in_use(const struct file_pair *pair, struct file *copy)
{
	uint64_t size = 0;
	int r = file_size(pair->in_use, &size);

	for (uint64_t offset = 0; offset < size && r == 0; offset += COPY_SIZE) {
		size_t part = (size_t)MIN(size - offset, COPY_SIZE);

		r = file_read(pair->in_use, offset, pair->buffer, part)
			    ?: file_write(copy, offset, slice_of(pair->buffer, part));
	}
	return r ?: file_sync(copy);
}

/* Saves the file in use under its name, or beside the file that has the name if that `stays`. */
static int save_in_use(const struct file_pair *pair, bool stays)
{
	struct lsm_storage *storage = pair->env->storage;
	CLEANUP(file_closep) struct file *copy = NULL;
	const char *name = pair->name.text;
	struct suffixed_name temporary;
	struct file_id unique; /* two scrubs may run at once */
	int r = env_writable(pair->env) ?: env_new_id(pair->env, &unique);

	if (r != 0)
		return r;

	snprintf(temporary.text, sizeof(temporary.text), "%s.%016" PRIx64, name,
		 file_id_salt(&unique));
	r = storage_open(storage, temporary.text, OPEN_CREATE, &copy);
	if (r != 0)
		return r;

	r = copy_in_use(pair, copy);
	if (r == 0 && pair->named && !stays)
		r = suffixed_keep(storage, name, name, REPLACED_SUFFIX);
	if (r == 0)
		r = stays ? suffixed_keep(storage, temporary.text, name, REPLACED_SUFFIX)
			  : storage_rename(storage, temporary.text, name);
	if (r != 0 && storage_remove(storage, temporary.text) < 0)
		env_warn(pair->env, "cannot remove %s", temporary.text);
	return r ?: env_sync_directory(pair->env);
}

static int rescue(struct check *check, struct file_pair *pair)
{
	const char *outcome = "mended: saved again from the open file";
	struct lsm_problem problem;
	int fits, r;

	pair->buffer = malloc(2 * COPY_SIZE);
	if (!pair->buffer)
		return -ENOMEM;

	/* It may be a sound copy put over a damaged file, or the reverse, so both are kept. */
	fits = pair->named ? scrub_file_fits(pair->named, pair->file) : 0;
	r = fits > 0 ? have_same_bytes(pair) : fits;
	if (r > 0)
		store_file_reopen(pair->file);
	if (r != 0)
		return MIN(r, 0);

	if (fits)
		outcome = "the one that was open is kept with the suffix " REPLACED_SUFFIX;
	else if (pair->named)
		outcome = "mended: saved again from the open file; the other is kept with the "
			  "suffix " REPLACED_SUFFIX;
	r = save_in_use(pair, fits);
	if (r == 0)
		store_file_reopen(pair->file);
	check->result.opens &= r == 0;
	problem = error_of(pair->named ? LSM_PROBLEM_MISMATCH : LSM_PROBLEM_MISSING, 0,
			   r == 0 ? AFFECTS_NOTHING : AFFECTS_UNKNOWN);
	return check_report(check, store_file_identity(pair->file),
			    check_after_mending(check, problem, r == 0 && !fits),
			    "was %s while in use; %s%s", pair->named ? "replaced" : "deleted",
			    r == 0 ? outcome
				   : "copy out what you need before the store is closed, since it "
				     "cannot be saved: ",
			    r == 0 ? "" : lsm_strerror(r));
}

/* Returns 1 if the file is missing and no descriptor has it either. */
static int scrub_file(struct check *check, struct store_file *file, bool deleted_only)
{
	const struct file_identity *identity = store_file_identity(file);
	CLEANUP(file_pair_release)
	struct file_pair pair = { db_env(check->db), file,
				  .name = file_name_of(identity->kind, identity->number) };
	struct file *in_use;
	int r = storage_open(pair.env->storage, pair.name.text, OPEN_READ, &pair.named);

	if (r != 0 && r != -ENOENT)
		return error_is_damage(r) ? 0 : r;
	if (heal_is_evicted(file))
		return !pair.named;
	if (pair.named && deleted_only)
		return 0;

	r = store_file_pin(file, &in_use);
	if (r != 0)
		return error_is_damage(r) ? !pair.named : r;

	pair.in_use = in_use;
	if (is_object_file(in_use))
		return 0;

	r = pair.named ? storage_check_in_place(pair.env->storage, pair.name.text, in_use)
		       : -ESTALE;
	if (r != -ESTALE)
		return r;

	/* An eviction notes the file before it removes it. */
	return heal_is_evicted(file) ? 0 : rescue(check, &pair);
}

static int scrub_listed_files(struct check *check, bool deleted_only)
{
	CLEANUP(pin_release) struct pin pin = { 0 };
	const struct version *version;
	int r;

	/* Without the lock, another process may be removing files. */
	if (db_env(check->db)->options.unlocked)
		return 0;

	r = version_set_pin_committed(db_versions(check->db), &pin);
	if (r != 0)
		return r;

	/* check_table() reports a table that is gone for good. */
	version = pin.read_state->version;
	for (size_t i = 0; i < version->table_count && r >= 0; i++)
		r = scrub_file(check, version->tables[i].handle->file, deleted_only);

	for (size_t i = 0; i < pin.value_count && r >= 0; i++) {
		struct store_file *file = pin.values[i]->file;

		r = scrub_file(check, file, deleted_only);
		if (r <= 0 || deleted_only || healing_covers(check, file))
			continue;
		r = check_report(check, store_file_identity(file),
				 error_of(LSM_PROBLEM_MISSING, 0, AFFECTS_NOTHING), "%s",
				 heal_is_evicted(file) ? "is evicted, and its stub is missing; a "
							 "repair asks the remote for it"
						       : "is missing");
	}
	return MIN(r, 0);
}

int scrub_deleted_files(struct check *check)
{
	return scrub_listed_files(check, true);
}

int scrub_files(struct check *check)
{
	return scrub_listed_files(check, false);
}
