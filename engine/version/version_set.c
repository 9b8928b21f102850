#include "version/version_set_private.h"

#include <assert.h>

UNSHARED int version_set_new(struct env *env, struct value_store *values, struct version_set **ret)
{
	struct version_set *versions = calloc(1, sizeof(*versions));

	if (!versions)
		return -ENOMEM;

	versions->env = env;
	versions->values = values;
	versions->snapshot_epoch = 1;
	pthread_mutex_init(&versions->manifest_mutex, NULL);
	pthread_mutex_init(&versions->snapshot_mutex, NULL);
	pthread_mutex_init(&versions->mutex, NULL);
	list_init(&versions->snapshots);
	list_init(&versions->named);
	list_init(&versions->held);
	*ret = versions;
	return 0;
}

int version_set_restore(struct version_set *versions, const struct recovered_state *state)
{
	struct read_state_change first = { .newest = state->memtables, .version = state->version };
	struct catalog *catalog = state->catalog;
	struct read_state *memory;

	for (size_t i = 0; i < catalog->snapshot_count; i++)
		if (snapshots_restore(versions, &catalog->snapshots[i]) < 0)
			return -ENOMEM;
	memory = malloc(sizeof(*memory));
	if (!memory)
		return -ENOMEM;

	versions->features = catalog->features;
	catalog->features = (struct features){ 0 };
	versions->visible_seq = state->last_seq;

	WITH_MUTEX(&versions->mutex);
	assert(!versions->current);
	versions->counters = catalog->counters;
	versions->flushed_seq = catalog->counters.last_seq;
	read_state_install(versions, memory, &first);
	return 0;
}

void version_set_adopt_manifest(struct version_set *versions, struct manifest *manifest)
{
	WITH_MUTEX(&versions->manifest_mutex);
	assert(!versions->manifest);
	versions->manifest = manifest;
}

void version_set_adopt_log(struct version_set *versions, struct log *log)
{
	assert(!versions->log);
	versions->log = log;
}

UNSHARED void version_set_free(struct version_set *versions)
{
	read_state_unrefp(&versions->current);
	snapshots_release(versions);
	features_release(&versions->features);
	if (versions->manifest)
		manifest_free(versions->manifest);
	pthread_mutex_destroy(&versions->mutex);
	pthread_mutex_destroy(&versions->snapshot_mutex);
	pthread_mutex_destroy(&versions->manifest_mutex);
	free(versions);
}

struct env *version_set_env(const struct version_set *versions)
{
	return versions->env;
}

struct value_store *version_set_values(const struct version_set *versions)
{
	return versions->values;
}

const struct features *version_set_features(const struct version_set *versions)
{
	return &versions->features;
}

struct log *version_set_log(const struct version_set *versions)
{
	return versions->log;
}

uint64_t version_set_sequence(struct version_set *versions)
{
	return atomic_load_explicit(&versions->visible_seq, memory_order_acquire);
}

struct counters version_set_counters(struct version_set *versions)
{
	WITH_MUTEX(&versions->mutex);
	return versions->counters;
}

struct counters version_set_counters_between_edits(struct version_set *versions)
{
	WITH_MUTEX(&versions->manifest_mutex);
	return version_set_counters(versions);
}

struct version *version_set_current(struct version_set *versions)
{
	WITH_MUTEX(&versions->mutex);
	return version_ref(versions->current->version);
}

struct backlog version_set_backlog(struct version_set *versions)
{
	return atomic_load_explicit(&versions->backlog, memory_order_acquire);
}

struct stamp version_set_stamp(struct version_set *versions)
{
	return (struct stamp){ version_set_sequence(versions), versions->snapshot_edits,
			       versions->edits };
}

void version_set_note_slots(struct version_set *versions)
{
	versions->snapshot_edits++;
}

void version_set_note_garbage(struct version_set *versions)
{
	versions->has_garbage = true;
}

bool version_set_has_garbage(struct version_set *versions)
{
	return versions->has_garbage;
}

void version_set_forget_garbage(struct version_set *versions)
{
	versions->has_garbage = false;
}

void version_set_publish(struct version_set *versions, uint64_t seq)
{
	assert(seq >= atomic_load_explicit(&versions->visible_seq, memory_order_relaxed));
	atomic_store_explicit(&versions->visible_seq, seq, memory_order_release);
}

void version_set_add_memtables(struct version_set *versions, struct memtable_set *memtables,
			       struct read_state *memory)
{
	struct read_state *replaced;

	mutex_lock(&versions->mutex);
	replaced = read_state_install(versions, memory,
				      &(struct read_state_change){ .newest = memtables });
	mutex_unlock(&versions->mutex);
	read_state_unref(replaced);
}

/* ---- The manifest ---- */

static int encode_whole_state(struct version_set *versions, struct buffer *out)
	REQUIRES(versions->manifest_mutex)
{
	CLEANUP(pin_release) struct pin pin = { 0 };

	encode_note_field(versions->env, "whole state", out);
	return pin_committed(versions, &pin) ?: pin_encode(&pin, out);
}

static int rewrite_manifest(struct version_set *versions) REQUIRES(versions->manifest_mutex)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };

	return encode_whole_state(versions, &out)
		       ?: manifest_rewrite(versions->manifest, buffer_slice(&out));
}

int version_set_rewrite_manifest(struct version_set *versions)
{
	WITH_MUTEX(&versions->manifest_mutex);
	return rewrite_manifest(versions);
}

int version_set_mend_manifest(struct version_set *versions)
{
	WITH_MUTEX(&versions->manifest_mutex);
	return manifest_needs_rewrite(versions->manifest) ? rewrite_manifest(versions) : 0;
}

/* Trades the manifest's history for the room that an edit of `size` bytes needs. */
static int squeeze_manifest(struct version_set *versions, uint64_t size)
	REQUIRES(versions->manifest_mutex)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	int r = encode_whole_state(versions, &out)
			?: manifest_rewrite(versions->manifest, buffer_slice(&out));

	if (r != -ENOSPC)
		return r;

	r = manifest_make_room(versions->manifest, buffer_slice(&out), size);
	return r < 0 ? r : manifest_rewrite(versions->manifest, buffer_slice(&out));
}

/* It tries once for each loss, and when `insists` again if the store would not open otherwise. */
static int preserve_manifest(struct version_set *versions, bool insists)
	REQUIRES(versions->manifest_mutex)
{
	int r = env_writable(versions->env) ?: manifest_check(versions->manifest);

	if (r < 0 || (r == 0 && !(insists && manifest_is_lost(versions->manifest))))
		return 0;

	r = rewrite_manifest(versions);
	if (r < 0)
		env_warn(versions->env, "cannot write the manifest anew: %s", lsm_strerror(r));
	return manifest_is_lost(versions->manifest) ? r : 0;
}

int version_set_quiesce(struct version_set *versions, bool waits)
{
	int r;

	if (waits)
		mutex_lock(&versions->manifest_mutex);
	else if (mutex_trylock(&versions->manifest_mutex) != 0)
		return 0;

	r = preserve_manifest(versions, waits) ?: manifest_quiesce(versions->manifest);
	mutex_unlock(&versions->manifest_mutex);
	return r;
}

int version_set_audit_manifest(struct version_set *versions, struct manifest_state *state,
			       bool current[MANIFEST_COPIES])
{
	CLEANUP(catalog_freep) struct catalog *catalog = calloc(1, sizeof(*catalog));
	int r;

	if (!catalog)
		return -ENOMEM;

	WITH_MUTEX(&versions->manifest_mutex);
	r = manifest_load(versions->env->storage, versions->env->options.key, state, catalog, NULL);
	for (size_t i = 0; i < MANIFEST_COPIES; i++)
		current[i] = versions->manifest &&
			     manifest_copy_is_current(versions->manifest, i, &state->copies[i]);
	return r;
}

/* ---- Edits ---- */

static bool has_field(const struct version_edit *edit, enum edit_field_tag tag)
{
	return edit->field && edit->field->tag == tag;
}

static int write_edit(struct version_set *versions, const struct version_edit *edit,
		      struct slice encoded) REQUIRES(versions->manifest_mutex)
{
	enum space_class class =
		has_field(edit, FIELD_SNAPSHOT) ? SPACE_SNAPSHOT : SPACE_MAINTENANCE;
	int r = 0;

	if (manifest_check(versions->manifest) < 0) {
		env_warn(versions->env,
			 "the store, or its LOCK, was deleted or replaced while in use; "
			 "copy out what can still be read before closing it");
		return env_fail(versions->env, -ESTALE, "a write to the manifest");
	}
	if (edit->pack || (edit->tables.added_count > 0 && !edit->moves))
		r = env_sync_directory(versions->env);
	if (r < 0)
		return r;

	/* A rewrite that was only desirable may fail: the edit may be the one that makes room. */
	if (manifest_wants_rewrite(versions->manifest)) {
		r = rewrite_manifest(versions);
		if (r < 0 && manifest_needs_rewrite(versions->manifest))
			return r;
	}

	r = manifest_append(versions->manifest, encoded, class);

	/* These are the ways out of a store that has no room left at all. */
	if (r == -ENOSPC &&
	    (has_field(edit, FIELD_DROP_SNAPSHOT) || has_field(edit, FIELD_AMEND_SNAPSHOT) ||
	     has_field(edit, FIELD_FEATURE)))
		r = squeeze_manifest(versions, encoded.size)
			    ?: manifest_append(versions->manifest, encoded, class);
	return r;
}

/* Nothing refers to a segment without frames once its batches are in tables. */
static void pass_segments(struct version_set *versions, const struct memtable_set *flushed)
{
	log_forget(versions->log, flushed->last_seq);
	for (uint64_t n = flushed->first_segment; n < flushed->end_segment; n++) {
		struct value_file *segment = value_store_segment(versions->values, n);

		if (segment && segment->has_frames)
			value_store_commit(versions->values, segment);
		else if (segment)
			value_store_replace(versions->values, &segment, 1, NULL);
	}
}

static void retire_files(struct version_set *versions, const struct version_edit *edit)
{
	for (size_t i = 0; i < edit->tables.removed_count && !edit->moves; i++)
		store_file_retire(edit->tables.removed[i].handle->file);
	if (edit->flushed)
		pass_segments(versions, edit->flushed);
	if (edit->reclaimed_count > 0)
		value_store_replace(versions->values, edit->reclaimed, edit->reclaimed_count,
				    edit->pack);
}

int version_set_apply_locked(struct version_set *versions, const struct version_edit *edit)
{
	CLEANUP(version_unrefp) struct version *base = version_set_current(versions);
	CLEANUP(version_unrefp) struct version *version = NULL;
	CLEANUP(freep) struct read_state *memory = malloc(sizeof(*memory));
	CLEANUP(buffer_release) struct buffer encoded = { 0 };
	struct counters before = version_set_counters(versions);
	struct counters after = version_edit_counters(edit, before, versions->env);
	struct read_state *replaced = NULL;
	int r = memory ? env_writable(versions->env) : -ENOMEM;

	assert(!edit->flushed || edit->flushed->end_segment != UINT64_MAX);
	assert(!edit->pack || edit->reclaimed_count > 0);

	/* All that can fail comes before the edit is durable. */
	if (r == 0 && !version_change_is_empty(&edit->tables))
		r = version_new(base, &edit->tables, &version);
	if (r < 0)
		return r;
	version_edit_encode(edit, versions->env, versions->values, &before, &after, &encoded);
	r = buffer_status(&encoded) ?: write_edit(versions, edit, buffer_slice(&encoded));
	if (r < 0)
		return r;

	retire_files(versions, edit);
	versions->edits++;
	versions->snapshot_edits += edit->field != NULL;

	mutex_lock(&versions->mutex);
	versions->counters = after;
	versions->flushed_seq = after.last_seq;
	if (version || edit->flushed) {
		struct read_state_change change = { .drop_oldest = edit->flushed,
						    .version = version };

		replaced = read_state_install(versions, TAKE(memory), &change);
	}
	mutex_unlock(&versions->mutex);
	read_state_unrefp(&replaced);
	return 0;
}

int version_set_apply(struct version_set *versions, const struct version_edit *edit)
{
	WITH_MUTEX(&versions->manifest_mutex);
	return version_set_apply_locked(versions, edit);
}
