#include "remote/remote_state.h"
#include "env/whole_file.h"

#include <assert.h>
#include <stdio.h>

#define REMOTE_STATE_SIZE_MAX (16 * MIB)
#define REMOTE_STATE_MAX 1024

void remote_state_release(struct remote_state *remotes)
{
	free(remotes->items);
	*remotes = (struct remote_state){ 0 };
}

static bool has_undoable(const struct remote_state *remotes)
{
	for (size_t i = 0; i < remotes->count; i++)
		if (remotes->items[i].undoable > 0)
			return true;
	return false;
}

int remote_state_encode(const struct remote_state *remotes, struct buffer *out)
{
	assert(remotes->count <= REMOTE_STATE_MAX);
	envelope_begin(REMOTE_STATE_MAGIC, out);
	encode_id(out, &remotes->store);
	encode_varint(out, remotes->count);
	for (size_t t = 0; t < remotes->count; t++) {
		const struct known_remote *known = &remotes->items[t];

		encode_id(out, &known->remote);
		encode_bytes(out, slice_of_string(known->url));
		encode_bytes(out, slice_of_string(known->settings));
		encode_varint(out, known->kept_seq);
		encode_varint(out, known->commit_count);
		for (size_t i = 0; i < known->commit_count; i++)
			encode_id(out, &known->commits[i]);
	}
	for (size_t t = 0, count = has_undoable(remotes) ? remotes->count : 0; t < count; t++)
		encode_varint(out, remotes->items[t].undoable);
	return envelope_end(out);
}

static void decode_text(struct decoder *d, char text[LSM_SETTINGS_MAX + 1])
{
	struct slice bytes = decode_raw(d, decode_bounded(d, LSM_SETTINGS_MAX));

	slice_copy_to(bytes, text);
	text[bytes.size] = '\0';
}

int remote_state_decode(struct slice in, struct remote_state *ret)
{
	struct decoder d;
	size_t count;
	int r = envelope_open(in, REMOTE_STATE_MAGIC, &d);

	if (r != 0)
		return r;

	ret->store = decode_id(&d);
	count = (size_t)decode_bounded(&d, REMOTE_STATE_MAX);
	while (ret->count < count && !d.failed) {
		struct known_remote *known;

		if (ARRAY_RESERVE(ret->items, ret->capacity, ret->count + 1) < 0)
			return -ENOMEM;
		known = &ret->items[ret->count++];
		known->remote = decode_id(&d);
		decode_text(&d, known->url);
		decode_text(&d, known->settings);
		known->kept_seq = decode_varint(&d);
		known->undoable = 0;
		known->commit_count = (size_t)decode_bounded(&d, KNOWN_COMMITS_MAX);
		for (size_t i = 0; i < known->commit_count; i++)
			known->commits[i] = decode_id(&d);
	}
	for (size_t i = 0; i < ret->count && d.rest.size > 0; i++)
		ret->items[i].undoable = decode_varint(&d);
	return d.failed ? -EUCLEAN : 0;
}

static int explain_failed_read(struct lsm_error *error, int code)
{
	/* An empty file is a damaged one. Without any, a repair would not wait for the backup. */
	const char *advice = code == -EIO ? "; if that lasts, replace it with an empty file, and "
					    "mount once with -o remote=BACKUP,takeover"
					  : "";

	return error_set(error, code,
			 "cannot read " REMOTE_STATE_NAME ", which says where the backup is: %s%s",
			 lsm_strerror(code), advice);
}

int remote_state_read(struct lsm_storage *storage, struct remote_state *ret,
		      struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r = whole_file_read(storage, REMOTE_STATE_NAME, REMOTE_STATE_SIZE_MAX, &bytes);

	if (r == 0)
		r = remote_state_decode(buffer_slice(&bytes), ret);
	if (r != 0)
		remote_state_release(ret);
	if (r == 0 || r == -ENOENT)
		return 0;
	return r == -EUCLEAN ? r : explain_failed_read(error, r);
}

int remote_state_load(struct lsm_storage *storage, struct remote_state *ret,
		      struct lsm_error *error)
{
	int r = remote_state_read(storage, ret, error);

	return r == -EUCLEAN ? 0 : r;
}

/* Durably. */
static int save_state(struct env *env, const struct remote_state *remotes)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r = remote_state_encode(remotes, &bytes);

	if (r == 0)
		r = whole_file_replace(env->storage, env->space, REMOTE_STATE_NAME,
				       buffer_slice(&bytes));
	return r ?: env_sync_directory(env);
}

struct known_remote *remote_state_find(const struct remote_state *remotes,
				       const struct file_id *remote)
{
	for (size_t i = 0; i < remotes->count; i++)
		if (file_id_equal(&remotes->items[i].remote, remote))
			return &remotes->items[i];
	return NULL;
}

struct known_remote *remote_state_find_place(const struct remote_state *remotes, const char *url,
					     const char *settings)
{
	for (size_t i = 0; i < remotes->count; i++)
		if (strcmp(remotes->items[i].url, url) == 0 &&
		    (!settings || strcmp(remotes->items[i].settings, settings) == 0))
			return &remotes->items[i];
	return NULL;
}

int remote_state_use(struct remote_state *remotes, const struct file_id *remote, const char *url,
		     const char *settings)
{
	const struct known_remote *found = remote_state_find(remotes, remote);
	struct known_remote known = { .remote = *remote, .kept_seq = UINT64_MAX };
	size_t before = found ? (size_t)(found - remotes->items) : remotes->count;

	if (found)
		known = *found;
	else if (remotes->count == REMOTE_STATE_MAX)
		return -E2BIG;
	if (ARRAY_RESERVE(remotes->items, remotes->capacity, remotes->count + 1) < 0)
		return -ENOMEM;

	if (settings || strcmp(known.url, url) != 0)
		snprintf(known.settings, sizeof(known.settings), "%s", settings ?: url);
	snprintf(known.url, sizeof(known.url), "%s", url);
	memmove(remotes->items + 1, remotes->items, before * sizeof(known));
	remotes->items[0] = known;
	remotes->count += !found;
	return 0;
}

static size_t commit_position(const struct known_remote *known, const struct file_id *commit)
{
	size_t at = 0;

	while (at < known->commit_count && !file_id_equal(&known->commits[at], commit))
		at++;
	return at;
}

bool known_remote_has_commit(const struct known_remote *known, const struct file_id *commit)
{
	return commit_position(known, commit) < known->commit_count;
}

void known_remote_add_commit(struct known_remote *known, const struct file_id *commit)
{
	size_t at = commit_position(known, commit);

	assert(known->commit_count <= KNOWN_COMMITS_MAX);
	if (at == KNOWN_COMMITS_MAX)
		at--;
	else if (at == known->commit_count)
		known->commit_count++;
	memmove(known->commits + 1, known->commits, at * sizeof(*commit));
	known->commits[0] = *commit;
}

int remote_state_note_undoing(struct env *env, uint64_t seq, struct lsm_error *error)
{
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	bool changed = false;
	int r = remote_state_load(env->storage, &remotes, error);

	for (size_t i = 0; i < remotes.count; i++) {
		changed |= seq < remotes.items[i].kept_seq || remotes.items[i].undoable > 0;
		remotes.items[i].undoable = 0;
		remotes.items[i].kept_seq = MIN(remotes.items[i].kept_seq, seq);
	}
	return r == 0 && changed ? save_state(env, &remotes) : r;
}

void remote_state_file_init(struct remote_state_file *file, struct env *env)
{
	*file = (struct remote_state_file){ .env = env };
	pthread_mutex_init(&file->mutex, NULL);
}

void remote_state_file_release(struct remote_state_file *file)
{
	pthread_mutex_destroy(&file->mutex);
}

int remote_state_file_update(struct remote_state_file *file, remote_state_update_fn update,
			     void *context, struct lsm_error *error)
{
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	bool save = false;
	int r;

	WITH_MUTEX(&file->mutex);
	r = remote_state_load(file->env->storage, &remotes, error)
		    ?: update(context, &remotes, &save);
	if (r < 0 || !save)
		return r;
	return save_state(file->env, &remotes) ?: r;
}

struct loss_note {
	struct remote_state_file *file;
	bool is_first;
};

/* A loss from before a takeover is in no count, so no count may begin beside one. */
static int add_loss(void *context, struct remote_state *remotes, bool *save)
{
	const struct loss_note *note = context;

	note->file->losses++;
	for (size_t i = 0; i < remotes->count; i++) {
		struct known_remote *known = &remotes->items[i];

		known->undoable +=
			known->undoable > 0 || (note->is_first && known->kept_seq == UINT64_MAX);
		known->kept_seq = 0;
		*save = true;
	}
	return 0;
}

int remote_state_file_note_loss(struct remote_state_file *file, bool is_first)
{
	return remote_state_file_update(file, add_loss, &(struct loss_note){ file, is_first },
					NULL);
}

static int subtract_loss(void *context, struct remote_state *remotes, bool *save)
{
	struct remote_state_file *file = context;

	for (size_t i = 0; i < remotes->count; i++) {
		struct known_remote *known = &remotes->items[i];

		*save |= known->undoable > 0;
		if (known->undoable > 0 && --known->undoable == 0)
			known->kept_seq = UINT64_MAX;
	}
	file->losses += *save;
	return 0;
}

int remote_state_file_note_return(struct remote_state_file *file)
{
	return remote_state_file_update(file, subtract_loss, file, NULL);
}
