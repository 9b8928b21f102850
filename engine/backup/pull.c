/*
 * Restores a head as a store. The directory holds UNFINISHED_NAME until all of it is durable.
 * Files there may be hard links from a checkpoint that was cut short, so none is changed in place.
 */
#include "backup/parallel_for.h"
#include "checkpoint/rollback.h"
#include "db/listing.h"
#include "env/explain.h"
#include "env/health.h"
#include "env/suffixed.h"
#include "env/whole_file.h"
#include "remote/image.h"
#include "remote/remote.h"
#include "remote/remote_state.h"
#include "remote/stub.h"

#include <limits.h>
#include <stdio.h>

struct pull {
	struct lsm_objects *objects;
	const struct lsm_pull_options *options;
	struct lsm_transfer_options transfer;
	struct lsm_options store; /* with the storage set */
	struct lsm_error *error;
	bool owns_storage, locked;

	struct head head;
	struct catalog *catalog;
	bool unfinished, has_own, has_foreign; /* what the directory held */
	_Atomic uint64_t moved_files, moved_bytes, damaged_files;
};

static void pull_release(struct pull *pull)
{
	if (pull->locked)
		storage_unlock(pull->store.storage);
	if (pull->owns_storage)
		storage_free(pull->store.storage);
	catalog_freep(&pull->catalog);
	head_release(&pull->head);
}

/* The description of a file that is to be left in the remote, or NULL. */
static const struct value_file_info *stays_evicted(const struct pull *pull,
						   const struct head_file *file)
{
	const struct catalog_file *listed = catalog_find(pull->catalog, file->kind, file->number);

	return pull->options->evicted && listed && listed->field.tag == FIELD_VALUES
		       ? &listed->field.values
		       : NULL;
}

/* ---- The directory ---- */

/* What a pull of a snapshot may add, while it has the store open for writing. */
static bool is_left_by_rollback(const char *name)
{
	struct witness witness;
	enum file_kind kind;
	uint64_t number;

	return witness_parse(name, &witness) || is_healing_name(name) || is_reserve_name(name) ||
	       parity_name_parse(name, &kind, &number) ||
	       suffixed_name_parse(name, DAMAGED_SUFFIX, &kind, &number);
}

static bool is_own(const char *name)
{
	const char *suffix = strrchr(name, '.');
	char stem[NAME_MAX + 1];
	enum file_kind kind;
	uint64_t number;

	if (!suffix || strcmp(suffix, REPLACEMENT_SUFFIX) != 0)
		suffix = name + strlen(name);
	snprintf(stem, sizeof(stem), "%.*s", (int)(suffix - name), name);
	return file_name_parse(stem, &kind, &number) || stub_name_parse(stem, &kind, &number) ||
	       strcmp(stem, REMOTE_STATE_NAME) == 0 || is_slot_file(stem) ||
	       is_left_by_rollback(name);
}

static int note_content(void *context, const char *name)
{
	struct pull *pull = context;

	if (strcmp(name, UNFINISHED_NAME) == 0)
		pull->unfinished = true;
	else if (is_own(name))
		pull->has_own = true;
	else
		pull->has_foreign |= strcmp(name, "lost+found") != 0;
	return 0;
}

static int remove_unwanted(void *context, const char *name)
{
	const struct pull *pull = context;
	const struct head_file *file = NULL;
	enum file_kind kind;
	uint64_t number;

	if (file_name_parse(name, &kind, &number))
		file = head_find(&pull->head, kind, number);
	if (!is_own(name) || (file && !stays_evicted(pull, file)))
		return 0;
	return storage_remove(pull->store.storage, name);
}

static int claim_directory(struct pull *pull, const char *path)
{
	struct lsm_storage **storage = &pull->store.storage;
	int r = 0;

	if (!*storage) {
		r = posix_storage_new(path, true, false, storage);
		pull->owns_storage = r == 0;
	}
	if (r != 0)
		return r;

	r = storage_lock(*storage, true);
	pull->locked = r == 0;
	if (r == 0)
		r = storage_list(*storage, note_content, pull);
	if (r == -EBUSY || (r == 0 && (pull->has_foreign || (pull->has_own && !pull->unfinished))))
		return error_set(pull->error, -ENOTEMPTY,
				 "the directory is not empty, or is in use");

	if (r == 0 && !pull->unfinished)
		r = whole_file_write(*storage, NULL, UNFINISHED_NAME, slice_of(NULL, 0));
	if (r == 0)
		r = storage_sync(*storage);
	return r ?: storage_list(*storage, remove_unwanted, pull);
}

/* ---- The files ---- */

/* Whether an earlier pull left the file whole. If so, it is synced. */
static bool is_already_pulled(struct lsm_storage *storage, const struct head_file *file,
			      const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	CLEANUP(file_closep) struct file *handle = NULL;

	if (storage_open(storage, name, OPEN_READ, &handle) != 0 || file_sync(handle) != 0)
		return false;

	file_drop_cache(handle, 0);
	return whole_file_read(storage, name, file->size, &bytes) == 0 &&
	       head_file_is_whole(file, buffer_slice(&bytes));
}

static int download(struct pull *pull, const struct head_file *file, struct buffer *ret,
		    struct lsm_error *error)
{
	int r = head_file_download(pull->objects, file, ret, error);

	if (r != 0)
		return r;

	pull->moved_files++;
	pull->moved_bytes += file->size;
	return 0;
}

/* `bytes` is what has come of the object. Another file's would pass for a stale manifest. */
static int keep_damaged(struct pull *pull, const struct head_file *file, const char *name,
			struct slice bytes)
{
	pull->damaged_files++;
	if (bytes.size > 0 && !head_file_is_swapped(file, bytes))
		return whole_file_write(pull->store.storage, NULL, name, bytes);

	return whole_file_remove(pull->store.storage, name);
}

static bool is_bad_object(int error)
{
	return error == -EUCLEAN || error == -ESTALE;
}

static int pull_one(void *context, size_t index, struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct pull *pull = context;
	const struct head_file *file = &pull->head.files[index];
	const struct value_file_info *info = stays_evicted(pull, file);
	struct stub_name stub = stub_name_of(file->kind, file->number);
	struct file_name own = file_name_of(file->kind, file->number);
	const char *name = info ? stub.text : own.text;
	int r;

	if (!info && is_already_pulled(pull->store.storage, file, name))
		return 0;

	r = info ? stub_make(pull->objects, &pull->head, info, &bytes, error)
		 : download(pull, file, &bytes, error);
	if (info && is_bad_object(r) && pull->options->salvage) {
		buffer_release(&bytes);
		name = own.text;
		r = download(pull, file, &bytes, error);
	}
	if (is_bad_object(r) && !pull->options->salvage) {
		struct lsm_error cause = *error;

		return error_set(error, r, "%s; add --salvage to restore all that is sound",
				 cause.message);
	}
	if (r != 0 && !is_bad_object(r))
		return r;

	r = r == 0 ? whole_file_write(pull->store.storage, NULL, name, buffer_slice(&bytes))
		   : keep_damaged(pull, file, name, buffer_slice(&bytes));
	return r < 0 ? error_set(error, r, "cannot write %s: %s", name, strerror(-r)) : 0;
}

static uint64_t bytes_of(void *context, size_t index)
{
	const struct pull *pull = context;
	const struct head_file *file = &pull->head.files[index];

	return stays_evicted(pull, file) ? FILE_HEADER_SIZE : file->size;
}

static int pull_files(struct pull *pull)
{
	struct progress progress = { .report = pull->options->progress,
				     .context = pull->options->progress_context };
	struct parallel_for loop = {
		pull->store.manual ? 1 : pull->transfer.transfers,
		pull->head.file_count,
		pull_one,
		bytes_of,
		pull,
		&progress,
	};

	for (size_t i = 0; i < loop.count; i++)
		progress.total_bytes += bytes_of(pull, i);
	return progress_add(&progress, 0) ?: parallel_for_run(&loop, pull->error);
}

static int write_metadata(struct pull *pull)
{
	CLEANUP(image_release) struct image image = { 0 };
	CLEANUP(remote_state_release) struct remote_state remotes = { .store = pull->head.store };
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct lsm_storage *storage = pull->store.storage;
	int r = image_make(&pull->head, pull->store.key, &image);

	for (size_t i = 0; i < image.count && r == 0; i++)
		r = whole_file_write(storage, NULL, image.files[i].name.text,
				     buffer_slice(&image.files[i].bytes));
	if (r == 0)
		r = remote_state_use(&remotes, &pull->head.remote, pull->objects->url,
				     pull->transfer.settings);
	if (r != 0)
		return r;

	known_remote_add_commit(&remotes.items[0], &pull->head.commit);
	r = remote_state_encode(&remotes, &bytes);
	return r ?: whole_file_write(storage, NULL, REMOTE_STATE_NAME, buffer_slice(&bytes));
}

/* Opening it shows that its log replays. */
static int open_pulled_store(struct pull *pull)
{
	const struct lsm_pull_options *options = pull->options;
	struct lsm_remote_options remote = remote_options_offline(NULL);
	struct lsm_rollback_options rollback = {
		options->snapshot,
		true,
		options->keep,
		.keep_count = options->keep_count,
	};
	struct lsm_options store = pull->store;
	CLEANUP(db_freep) struct lsm *db = NULL;
	int r, closed;

	store.create = store.unlocked = store.salvage = false;
	store.read_only = !options->snapshot;
	store.manual = true;
	store.remote = &remote;
	r = remote_prepare_store(NULL, &store, true, &db, pull->error)
		    ?: db_recover(db, &store, pull->error);
	if (r == 0 && !store.read_only)
		r = db_start(db);
	if (r != 0)
		return r;

	/* After a rollback the push takes a takeover, whose refusal says as much. */
	if (pull->head.evicts && !options->snapshot)
		env_warn(db_env(db), "the store that pushed there evicts files; if it is still in "
				     "use, push this "
				     "copy elsewhere, or that store will lose them");

	r = options->snapshot ? rollback_open_store(db, &rollback, pull->error) : 0;
	closed = lsm_close(TAKE(db));
	return r ?: closed;
}

static int find_snapshot(const struct pull *pull)
{
	const char *name = pull->options->snapshot;
	struct lsm_error cause;

	for (size_t i = 0; i < pull->catalog->snapshot_count; i++)
		if (strcmp(pull->catalog->snapshots[i].name, name) == 0)
			return 0;

	lsm_snapshot_unknown(name, pull->catalog->snapshots, pull->catalog->snapshot_count, &cause);
	return error_set(pull->error, -ENOENT, "%s: %s", pull->objects->url, cause.message);
}

static int run_pull(struct pull *pull, const char *path)
{
	int r = head_fetch(pull->objects, pull->store.key, &pull->head, NULL, pull->error);

	if (r == 0)
		r = head_catalog(&pull->head, &pull->catalog, pull->error);
	if (r == 0)
		r = features_check_writing(&pull->catalog->features, pull->error);
	if (r == 0 && pull->options->snapshot)
		r = find_snapshot(pull);
	if (r == 0)
		r = claim_directory(pull, path);
	if (r == 0)
		r = pull_files(pull);
	if (r == 0)
		r = write_metadata(pull);
	if (r == 0)
		r = storage_sync(pull->store.storage);
	/* A damaged store may not open before its repair. */
	if (r == 0 && (pull->damaged_files == 0 || pull->options->snapshot))
		r = open_pulled_store(pull);
	if (r == 0)
		r = storage_remove(pull->store.storage, UNFINISHED_NAME);
	return r ?: storage_sync(pull->store.storage);
}

int lsm_pull(struct lsm_objects *objects, const char *path, const struct lsm_options *store_options,
	     const struct lsm_pull_options *options, struct lsm_transfer_result *ret,
	     struct lsm_error *error)
{
	static const struct lsm_pull_options defaults;
	struct lsm_error cause = { "" };
	CLEANUP(pull_release)
	struct pull pull = { objects, options ?: &defaults, .store = *store_options,
			     .error = &cause };
	int r;

	pull.store.remote = NULL;
	lsm_transfer_options_init(&pull.transfer);
	pull.transfer.settings = pull.options->settings;
	pull.transfer.transfers = pull.options->transfers ?: pull.transfer.transfers;
	r = lsm_options_check(&pull.store, error);
	if (r == 0)
		r = CHECK_RESERVED(pull.options, error)
			    ?: transfer_options_check(&pull.transfer, error);
	if (r != 0)
		return r;
	if (!path && !pull.store.storage)
		return error_set(error, -EINVAL, "no path was given for the store");

	r = run_pull(&pull, path);
	if (r != 0)
		return error_explain(error, r, path, "pull", &cause);
	if (ret) {
		*ret = (struct lsm_transfer_result){ .moved_files = pull.moved_files,
						     .moved_bytes = pull.moved_bytes,
						     .damaged_files = pull.damaged_files };
		head_describe(&pull.head, ret);
	}
	return 0;
}
