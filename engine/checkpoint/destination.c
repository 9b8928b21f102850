#include "checkpoint/destination.h"

#include "db/listing.h"

#include <unistd.h>

#define COPY_PIECE_SIZE MIB

static int create_marker(struct lsm_storage *storage)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(storage, UNFINISHED_NAME, OPEN_CREATE, &file);

	return r < 0 && r != -EEXIST ? r : storage_sync(storage);
}

/* A file system of the store's own comes with a lost+found. */
static bool is_content(const char *name)
{
	return strcmp(name, "lost+found") != 0;
}

static int refuse_content(void *context, const char *name)
{
	return is_content(name) ? -ENOTEMPTY : 0;
}

static int remove_content(void *storage, const char *name)
{
	if (!is_content(name) || strcmp(name, UNFINISHED_NAME) == 0)
		return 0;
	return storage_remove(storage, name);
}

/* The marker goes last, so that whatever stops this leaves no part of a store without it. */
static int clear(struct lsm_storage *storage)
{
	int r = create_marker(storage);

	/* With no room even for the marker, removing is all that can be done. */
	if (r == 0 || r == -ENOSPC)
		r = storage_list(storage, remove_content, storage);
	if (r == 0)
		r = storage_sync(storage);
	return r < 0 ? r : storage_remove(storage, UNFINISHED_NAME);
}

void destination_release(struct destination *destination)
{
	struct lsm *db = destination->db;
	bool empty = !destination->finished;

	if (!db)
		return;

	if (db->context.files)
		file_set_free(db->context.files);
	if (db->context.space)
		space_free(db->context.space);
	if (destination->claimed && !destination->finished)
		empty = clear(db->context.storage) == 0;
	if (db->locked)
		storage_unlock(db->context.storage);
	if (empty && destination->made_path)
		rmdir(destination->made_path);
	if (db->owns_storage)
		storage_free(db->context.storage);
	free(db);
}

static int open_empty(struct destination *destination, const char *path, struct lsm_error *error)
{
	struct lsm *db = destination->db;
	struct lsm_storage **storage = &db->context.storage;
	int r;

	if (!*storage) {
		r = posix_storage_new(path, false, false, storage);
		if (r == -ENOENT) {
			destination->made_path = path;
			r = posix_storage_new(path, true, false, storage);
		}
		if (r < 0)
			return r;
		db->owns_storage = true;
	}

	/* The listing comes second, when nobody else can be filling the directory. */
	r = storage_lock(*storage, true);
	db->locked = r == 0;
	if (r == 0)
		r = storage_list(*storage, refuse_content, NULL);
	if (r == -EBUSY || r == -ENOTEMPTY) {
		destination->made_path = NULL;
		return error_set(error, -ENOTEMPTY, "the directory is not empty, or is in use");
	}
	return r;
}

int destination_claim(struct destination *destination, const struct lsm *source, const char *path,
		      struct lsm_storage *storage, struct lsm_error *error)
{
	struct lsm *db = destination->db = calloc(1, sizeof(*db));
	struct context *context;
	int r;

	if (!db)
		return -ENOMEM;

	db->options = source->options;
	db->options.read_only = false;
	db->tree_count = source->tree_count;
	memcpy(db->trees, source->trees, sizeof(db->trees));
	context = &db->context;
	context->storage = storage;
	context->environment = source->context.environment;

	r = open_empty(destination, path, error);
	if (r == 0)
		r = context_new_id(context, &context->store);
	if (r == 0)
		r = space_new(context->storage, 0, &context->space);
	if (r == 0)
		r = file_set_new(context->storage, context->space, 1, &context->files);
	if (r < 0)
		return r;

	destination->claimed = true;
	return create_marker(context->storage);
}

static int copy_file(struct lsm_storage *storage, const char *name,
		     const struct shared_file *shared, struct progress *progress)
{
	CLEANUP(freep) uint8_t *piece = malloc((size_t)MIN(shared->size + 1, COPY_PIECE_SIZE));
	CLEANUP(file_closep) struct file *copy = NULL;
	int r = piece ? storage_open(storage, name, OPEN_CREATE, &copy) : -ENOMEM;

	for (uint64_t at = 0; at < shared->size && r == 0; at += COPY_PIECE_SIZE) {
		size_t size = (size_t)MIN(shared->size - at, COPY_PIECE_SIZE);

		r = store_file_read(shared->file, at, piece, size);
		if (r == 0)
			r = file_write(copy, at, slice_of(piece, size));
		if (r == 0) {
			file_write_back(copy, at, size);
			r = progress_add(progress, size);
		}
	}
	return r < 0 ? r : file_sync(copy);
}

static int sync_file(struct lsm_storage *storage, const char *name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(storage, name, OPEN_READ, &file);

	return r < 0 ? r : file_sync(file);
}

int destination_add(struct destination *destination, struct lsm_storage *source,
		    const struct shared_file *shared, struct progress *progress)
{
	const struct file_identity *identity = store_file_identity(shared->file);
	struct file_name name = file_name_of(identity->kind, identity->number);
	struct lsm_storage *storage = destination->db->context.storage;
	int r = shared->may_grow ? -EXDEV : storage_link(source, name.text, storage);

	if (r == -EXDEV)
		return copy_file(storage, name.text, shared, progress);
	if (r == 0 && shared->may_be_unsynced)
		r = sync_file(storage, name.text);
	if (r < 0)
		return r == -ENOENT ? -ESTALE : r;
	return progress_add(progress, shared->size);
}

int destination_finish(struct destination *destination, struct slice state)
{
	struct context *context = &destination->db->context;
	struct manifest *manifest;
	int r;

	r = manifest_open(context, &(struct manifest_state){ 0 }, 0, &manifest);
	if (r < 0)
		return r;

	/* This syncs the directory, and so the names of all the files. */
	r = manifest_rewrite(manifest, state);
	manifest_free(manifest);
	if (r == 0)
		r = storage_remove(context->storage, UNFINISHED_NAME);
	if (r == 0)
		r = storage_sync(context->storage);
	destination->finished = r == 0;
	return r;
}
