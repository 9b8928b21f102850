#include "version/manifest.h"

#include "version/outline.h"

#include <assert.h>

struct copy {
	struct file *file; /* NULL if it cannot be appended to */
	uint64_t size;     /* as counted against the store's space */
	struct record_chain chain;
	bool is_lost; /* another program has cut, deleted or replaced it */
};

/* An edit that is ready for both copies. Zero-initialise it. */
struct sealed_edit {
	struct record record;
	struct sealed_body body;
	struct buffer memory;
};

struct manifest {
	struct env *env;
	struct copy copies[MANIFEST_COPIES];
	uint64_t edits;
	uint64_t rewrite_size, first_size;
	uint64_t postponed_size; /* a rewrite found no room, and waits until a copy is this long */
	bool unsynced;
};

void manifest_free(struct manifest *manifest)
{
	for (size_t i = 0; i < MANIFEST_COPIES; i++)
		file_closep(&manifest->copies[i].file);
	free(manifest);
}
DEFINE_CLEANUP(struct manifest, manifest_free)

static void sealed_edit_release(struct sealed_edit *edit)
{
	buffer_release(&edit->memory);
}

static int seal_edit(const struct manifest *manifest, struct slice edit, struct sealed_edit *ret)
{
	return edit_seal(manifest->env->options.key, edit, &ret->record, &ret->memory, &ret->body);
}

static int open_copy(struct manifest *manifest, size_t number, const struct manifest_copy *loaded)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct copy *copy = &manifest->copies[number];
	int r;

	copy->size = loaded->size;
	space_add(manifest->env->space, copy->size);
	if (loaded->edits == 0 || loaded->edits < manifest->edits)
		return 0;

	r = storage_open(manifest->env->storage, file_name_of(FILE_MANIFEST, number).text,
			 OPEN_WRITE, &file);
	if (r < 0)
		return r;

	manifest->first_size = loaded->first_size;
	copy->chain = (struct record_chain){ manifest->env->options.key,
					     file_id_salt(&loaded->header.id), loaded->link };
	if (loaded->error == 0 && loaded->valid_size == loaded->size)
		copy->file = TAKE(file);
	return 0;
}

/* Grows the reserve so that a large manifest can be rewritten. A small one fits as it is. */
static void claim_room(struct manifest *manifest)
{
	uint64_t size = MAX(manifest->copies[0].size, manifest->copies[1].size);
	uint64_t step = 4 * manifest->rewrite_size;

	space_set_manifest_room(manifest->env->space, step > 0 ? size - size % step : 0);
}

int manifest_open(struct env *env, const struct manifest_state *state, uint64_t rewrite_size,
		  struct manifest **ret)
{
	CLEANUP(manifest_freep) struct manifest *manifest = calloc(1, sizeof(*manifest));

	if (!manifest)
		return -ENOMEM;

	manifest->env = env;
	manifest->edits = state->edits;
	manifest->rewrite_size = rewrite_size;
	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		int r = open_copy(manifest, i, &state->copies[i]);

		if (r < 0)
			return r;
	}
	claim_room(manifest);
	*ret = TAKE(manifest);
	return 0;
}

bool manifest_needs_rewrite(const struct manifest *manifest)
{
	return !manifest->copies[0].file || !manifest->copies[1].file;
}

bool manifest_wants_rewrite(const struct manifest *manifest)
{
	uint64_t size = manifest->copies[0].size;
	uint64_t limit = manifest->rewrite_size + manifest->first_size;

	if (space_is_ample(manifest->env->space, 0))
		limit += manifest->first_size;
	return manifest_needs_rewrite(manifest) || size > MAX(limit, manifest->postponed_size);
}

bool manifest_copy_is_current(const struct manifest *manifest, size_t number,
			      const struct manifest_copy *loaded)
{
	const struct copy *copy = &manifest->copies[number];

	assert(number < MANIFEST_COPIES);

	/* A copy that a crash left torn or behind waits for room to be rewritten. */
	return !copy->file ||
	       (loaded->edits == manifest->edits && loaded->valid_size == copy->size &&
		file_id_salt(&loaded->header.id) == copy->chain.salt);
}

/* What cannot be looked at is not known to be lost. */
static bool is_as_written(const struct manifest *manifest, size_t number)
{
	const struct copy *copy = &manifest->copies[number];
	uint64_t size;

	if (file_size(copy->file, &size) == 0 && size != copy->size)
		return false;
	return storage_check_in_place(manifest->env->storage,
				      file_name_of(FILE_MANIFEST, number).text,
				      copy->file) != -ESTALE;
}

int manifest_check(struct manifest *manifest)
{
	int found = 0;

	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		struct copy *copy = &manifest->copies[i];

		if (!copy->file || is_as_written(manifest, i))
			continue;
		if (storage_check_in_place(manifest->env->storage, NULL, NULL) == -ESTALE)
			return -ESTALE;

		env_warn(manifest->env,
			 "%s was cut short, deleted or replaced, and is written anew from memory",
			 file_name_of(FILE_MANIFEST, i).text);
		file_close(TAKE(copy->file));
		copy->is_lost = true;
		found = 1;
	}
	return found;
}

bool manifest_is_lost(const struct manifest *manifest)
{
	const struct copy *copies = manifest->copies;

	return (copies[0].is_lost || copies[1].is_lost) && !copies[0].file && !copies[1].file;
}

static int append_bytes(struct manifest *manifest, struct copy *copy, struct slice head,
			struct slice body, enum space_class class, bool *dirtied)
{
	struct iovec vectors[] = { iovec_of(head), iovec_of(body) };
	int r;

	r = space_append(manifest->env->space, copy->file, copy->size, vectors,
			 body.size > 0 ? 2 : 1, class, dirtied);
	if (r == 0)
		copy->size += head.size + body.size;
	return r;
}

static int append_edit(struct manifest *manifest, struct copy *copy, uint64_t number,
		       const struct sealed_edit *edit, enum space_class class, bool *dirtied)
{
	struct record record = { .type = RECORD_EDIT, .offset = copy->size, .seq = number };
	struct record_head head;
	int r;

	record_head_encode(&record, &edit->body, copy->chain, &head);
	r = append_bytes(manifest, copy, record_head_slice(&head), edit->body.bytes, class,
			 dirtied);
	if (r == 0)
		copy->chain.link = head.link;
	return r;
}

/* Makes a copy what it was `before` a write that found no room. Any other failure sticks. */
static int undo(struct manifest *manifest, struct copy *copy, struct copy before, bool dirtied,
		int error)
{
	uint64_t size = before.size;
	int r = error;

	if (error == -ENOSPC)
		r = dirtied || copy->size > size ? record_undo_append(copy->file, size) : 0;
	if (r < 0)
		return env_fail(manifest->env, r, "a write to the manifest");

	space_subtract(manifest->env->space, copy->size - size);
	*copy = before;
	return 0;
}

static int sync_copy(struct manifest *manifest, struct copy *copy)
{
	int r = file_sync(copy->file);

	return r < 0 ? env_fail(manifest->env, r, "a sync of the manifest") : 0;
}

static int sync_copies(struct manifest *manifest)
{
	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		int r = manifest->copies[i].file ? sync_copy(manifest, &manifest->copies[i]) : 0;

		if (r < 0)
			return r;
	}
	manifest->unsynced = false;
	return 0;
}

/* A sync marker only helps to tell rot from a torn tail, so without room it is left out. */
static int append_sync_markers(struct manifest *manifest)
{
	for (struct copy *copy = manifest->copies; copy < manifest->copies + MANIFEST_COPIES;
	     copy++) {
		struct record_chain chain = copy->chain;
		struct record_head marker;
		bool dirtied = false;
		int r;

		chain.salt = sync_marker_salt(&manifest->env->store, chain.salt);
		sync_marker_encode(manifest->edits, copy->size, chain, copy->size, &marker);
		r = append_bytes(manifest, copy, record_head_slice(&marker), slice_of(NULL, 0),
				 SPACE_MAINTENANCE, &dirtied);
		if (r == 0)
			copy->chain.link = marker.link;
		else if ((r = undo(manifest, copy, *copy, dirtied, r)) < 0)
			return r;
	}
	manifest->unsynced = true;
	return 0;
}

int manifest_append(struct manifest *manifest, struct slice edit, enum space_class class)
{
	CLEANUP(sealed_edit_release) struct sealed_edit sealed = { 0 };
	struct copy before[MANIFEST_COPIES];
	int r = env_failure(manifest->env) ?: seal_edit(manifest, edit, &sealed);

	assert(r < 0 || !manifest_needs_rewrite(manifest));

	for (size_t i = 0; i < MANIFEST_COPIES && r == 0; i++) {
		bool dirtied = false;

		before[i] = manifest->copies[i];
		r = append_edit(manifest, &manifest->copies[i], manifest->edits + 1, &sealed, class,
				&dirtied);
		for (size_t j = 0; r < 0 && j <= i; j++)
			if (undo(manifest, &manifest->copies[j], before[j], dirtied, r) < 0)
				return env_failure(manifest->env);
	}
	if (r == 0)
		r = sync_copies(manifest);
	if (r < 0)
		return r;

	manifest->edits++;
	r = append_sync_markers(manifest);
	claim_room(manifest);
	return r;
}

static int write_fresh_copy(struct manifest *manifest, size_t number,
			    const struct sealed_edit *state, struct copy *copy)
{
	uint8_t bytes[FILE_HEADER_SIZE];
	struct file_header header;
	int r;

	r = file_header_new(manifest->env, FILE_MANIFEST, number, &header);
	if (r < 0)
		return r;

	file_header_encode(&header, bytes);
	copy->chain = (struct record_chain){ manifest->env->options.key,
					     .salt = file_id_salt(&header.id) };
	r = append_bytes(manifest, copy, slice_of(bytes, sizeof(bytes)), slice_of(NULL, 0),
			 SPACE_MAINTENANCE, NULL);
	if (r == 0)
		r = append_edit(manifest, copy, manifest->edits, state, SPACE_MAINTENANCE, NULL);
	return r != 0 ? r : sync_copy(manifest, copy);
}

static int rewrite_copy(struct manifest *manifest, size_t number, const struct sealed_edit *state)
{
	struct env *env = manifest->env;
	struct copy *copy = &manifest->copies[number], fresh = { 0 };
	int r;

	r = storage_remove(env->storage, MANIFEST_TEMPORARY_NAME);
	if (r == 0 || r == -ENOENT)
		r = space_create(env->space, MANIFEST_TEMPORARY_NAME, SPACE_MAINTENANCE,
				 &fresh.file);
	if (r != 0)
		return r;

	r = write_fresh_copy(manifest, number, state, &fresh);
	if (r == 0) {
		/* Even a rename that fails may take the name from the old descriptor. */
		file_closep(&copy->file);
		copy->file = NULL;
		r = storage_rename(env->storage, MANIFEST_TEMPORARY_NAME,
				   file_name_of(FILE_MANIFEST, number).text);
	}
	if (r < 0) {
		file_closep(&fresh.file);
		space_subtract(env->space, fresh.size);
		if (storage_remove(env->storage, MANIFEST_TEMPORARY_NAME) < 0)
			env_warn(env, "cannot remove " MANIFEST_TEMPORARY_NAME);
		return r;
	}

	space_subtract(env->space, copy->size);
	*copy = fresh;
	return env_sync_directory(env);
}

static uint64_t fresh_size(const struct sealed_edit *state)
{
	return FILE_HEADER_SIZE + record_end(&state->record);
}

/* A copy that is written only to be thrown away would drain the reserve for nothing. */
static int check_room(struct manifest *manifest, const struct sealed_edit *state)
{
	uint64_t room;
	int r;

	if (manifest_needs_rewrite(manifest) ||
	    space_is_ample(manifest->env->space, fresh_size(state)))
		return 0;

	r = space_room(manifest->env->space, SPACE_MAINTENANCE, &room);
	return r == 0 && room < fresh_size(state) ? -ENOSPC : r;
}

/* The fresh copies bear the last edit's number, so one old and one fresh copy still agree. */
int manifest_rewrite(struct manifest *manifest, struct slice state)
{
	CLEANUP(sealed_edit_release) struct sealed_edit sealed = { 0 };
	int r = env_failure(manifest->env) ?: seal_edit(manifest, state, &sealed);

	if (r == 0)
		r = check_room(manifest, &sealed);
	manifest->edits = MAX(manifest->edits, 1);
	for (size_t i = 0; i < MANIFEST_COPIES && r == 0; i++)
		r = rewrite_copy(manifest, i, &sealed);
	if (r == 0)
		manifest->first_size = state.size + sealed.record.overhead;

	manifest->postponed_size =
		r == -ENOSPC ? manifest->copies[0].size + manifest->rewrite_size : 0;
	claim_room(manifest);
	return r;
}

/* Reads a copy back from the disk. */
static int verify_copy(struct manifest *manifest, struct copy *copy)
{
	CLEANUP(record_reader_release)
	struct record_reader reader = {
		.file = copy->file,
		.size = copy->size,
		.salt = copy->chain.salt,
		.sync_marker_salt = sync_marker_salt(&manifest->env->store, copy->chain.salt),
		.key = copy->chain.key,
	};
	uint64_t offset = FILE_HEADER_SIZE;
	struct file_header header;
	struct record record;
	int r = sync_copy(manifest, copy);

	if (r < 0)
		return r;

	file_drop_cache(copy->file, 0);
	r = file_header_read(copy->file, reader.key, &header);
	while (r >= 0 && (r = record_read(&reader, offset, &record)) > 0)
		offset = record_end(&record);
	return r == 0 && offset < copy->size ? -EUCLEAN : r;
}

int manifest_make_room(struct manifest *manifest, struct slice state, uint64_t edit_size)
{
	CLEANUP(sealed_edit_release) struct sealed_edit sealed = { 0 };
	struct copy *first = &manifest->copies[0], *second = &manifest->copies[1];
	uint64_t gain = edit_stored_size_max(manifest->env->options.key, edit_size);
	int r = seal_edit(manifest, state, &sealed);

	if (r < 0)
		return r;
	if (manifest_needs_rewrite(manifest) || second->size < fresh_size(&sealed) + gain)
		return -ENOSPC;

	r = verify_copy(manifest, first);
	if (r < 0) {
		env_warn(manifest->env, "%s: %s; give the store room to write it anew",
			 file_name_of(FILE_MANIFEST, 0).text, lsm_strerror(r));
		return env_failure(manifest->env) ?: -ENOSPC;
	}

	file_close(TAKE(second->file));
	r = space_remove(manifest->env->space, file_name_of(FILE_MANIFEST, 1).text, false,
			 second->size);
	if (r == 0 || r == -ENOENT)
		second->size = 0;
	return r == -ENOENT ? 0 : r;
}

int manifest_quiesce(struct manifest *manifest)
{
	int r = env_failure(manifest->env);

	if (r < 0 || !manifest->unsynced)
		return r;

	r = sync_copies(manifest);
	return r < 0 ? r : 1;
}
