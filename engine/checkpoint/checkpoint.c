/*
 * Makes a new store out of the files of another.
 *
 * A segment's header and sync markers are bound to its store's id, so the new store
 * cannot replay the source's log. It gets the memtables as tables instead, and
 * the segments only for their frames. So the source need not flush, or be writable.
 */
#include "checkpoint/destination.h"
#include "checkpoint/rewind.h"
#include "env/explain.h"

struct checkpoint {
	struct lsm *source;
	struct destination destination;
	struct rewind rewind;
	struct progress progress;

	struct shared_file *files; /* each holds a reference, so that it is not removed */
	size_t file_count, file_capacity;
	struct buffer state; /* for the new manifest */
};

static void checkpoint_release(struct checkpoint *checkpoint)
{
	for (size_t i = 0; i < checkpoint->file_count; i++)
		store_file_unref(checkpoint->files[i].file);
	free(checkpoint->files);
	buffer_release(&checkpoint->state);
	rewind_release(&checkpoint->rewind);
	destination_release(&checkpoint->destination);
}

static int share(struct checkpoint *checkpoint, struct shared_file shared)
{
	int r = ARRAY_RESERVE(checkpoint->files, checkpoint->file_capacity,
			      checkpoint->file_count + 1);

	if (r < 0)
		return r;

	store_file_ref(shared.file);
	checkpoint->files[checkpoint->file_count++] = shared;
	checkpoint->progress.total_bytes += shared.size;
	return 0;
}

static int share_values(struct checkpoint *checkpoint, const struct value_file *values)
{
	const struct lsm_options *options = &db_env(checkpoint->source)->options;
	struct shared_file shared = { .file = values->file, .size = values->info.size };

	if (!values->committed) {
		/* A log that has failed can neither seal its segments nor be relied on. */
		shared.may_grow = options->read_only ? options->unlocked
						     : checkpoint->rewind.pin.sealed_end == 0;
		shared.may_be_unsynced = options->read_only;
	}
	edit_field_encode(&(struct edit_field){ .tag = FIELD_VALUES, .values = values->info },
			  &checkpoint->state);
	return share(checkpoint, shared);
}

static int share_log(struct checkpoint *checkpoint)
{
	const struct pin *pin = &checkpoint->rewind.pin;
	int r = 0;

	for (size_t i = 0; i < pin->value_count && r == 0; i++)
		if (pin->values[i]->committed || pin->values[i]->has_frames)
			r = share_values(checkpoint, pin->values[i]);
	return r;
}

static int share_tables(struct checkpoint *checkpoint)
{
	const struct version *version = checkpoint->rewind.pin.read_state->version;
	int r = 0;

	for (size_t i = 0; i < version->table_count && r == 0; i++) {
		const struct table_handle *table = version->tables[i].handle;

		if (!rewind_keeps(&checkpoint->rewind, table))
			continue;

		encode_table_field(&version->tables[i], &checkpoint->state);
		r = share(checkpoint, (struct shared_file){ .file = table->file,
							    .size = table_handle_size(table) });
	}
	return r;
}

static int end_state(struct checkpoint *checkpoint)
{
	const struct rewind *rewind = &checkpoint->rewind;
	struct edit_field field = { .tag = FIELD_COUNTERS, .counters = rewind->pin.counters };

	field.counters.replay_segment = rewind->replay_segment;
	field.counters.replay_link = first_replay_link(rewind->target);
	field.counters.last_seq = rewind->last_seq;
	field.counters.next_file = atomic_load(&rewind->target->next_file);
	field.counters.settled = false;
	edit_field_encode(&field, &checkpoint->state);

	for (size_t i = 0; i < rewind->written.output_count; i++)
		encode_table_field(&rewind->written.outputs[i], &checkpoint->state);
	for (size_t i = 0; i < rewind->written.losses.count; i++)
		loss_encode_field(rewind->written.losses.items[i], &checkpoint->state);
	for (size_t i = 0; i < rewind->named_kept; i++)
		edit_field_encode(&(struct edit_field){ .tag = FIELD_SNAPSHOT,
							.snapshot = rewind->pin.snapshots[i] },
				  &checkpoint->state);
	return buffer_status(&checkpoint->state);
}

static int fill(struct checkpoint *checkpoint)
{
	struct destination *destination = &checkpoint->destination;
	struct rewind *rewind = &checkpoint->rewind;
	int r;

	rewind->target = destination->env;
	rewind->replay_segment = rewind->pin.last_segment + 1;
	/* The destination removes its files itself, in an order that is safe. */
	rewind->written.committed = true;
	atomic_store(&destination->env->next_file, rewind->pin.counters.next_file);

	checkpoint->progress.total_bytes += rewind_bytes(rewind);
	r = progress_add(&checkpoint->progress, 0);
	for (size_t i = 0; i < checkpoint->file_count && r == 0; i++)
		r = destination_add(destination, db_env(checkpoint->source)->storage,
				    &checkpoint->files[i], &checkpoint->progress);
	if (r == 0)
		r = rewind_write(rewind, &checkpoint->progress);
	if (r == 0)
		r = end_state(checkpoint);
	if (r == 0 && db_keyring(checkpoint->source))
		r = keyring_copy_to(db_keyring(checkpoint->source), destination->env);
	return r < 0 ? r : destination_finish(destination, buffer_slice(&checkpoint->state));
}

static int make_checkpoint(struct lsm *db, const char *path,
			   const struct lsm_checkpoint_options *options, struct lsm_error *error)
{
	CLEANUP(checkpoint_release)
	struct checkpoint checkpoint = {
		.source = db,
		.rewind = { .keep = options->keep,
			    .keep_count = options->snapshot ? options->keep_count : 0 },
		.progress = { .report = options->progress, .context = options->progress_context },
	};
	int r = destination_claim(&checkpoint.destination, db_env(db), path, options->storage,
				  error);

	if (r < 0)
		return r;

	encode_note_field(db_env(db), "checkpoint", &checkpoint.state);
	r = rewind_start(&checkpoint.rewind, db, options->snapshot, error);
	if (r < 0)
		return r;

	pin_encode_preamble(&checkpoint.rewind.pin, &checkpoint.state);
	r = share_log(&checkpoint) ?: share_tables(&checkpoint);
	return r < 0 ? r : fill(&checkpoint);
}

int lsm_checkpoint(struct lsm *db, const char *path, const struct lsm_checkpoint_options *options,
		   struct lsm_error *error)
{
	static const struct lsm_checkpoint_options defaults;
	struct lsm_error cause = { "" };
	int r;

	options = options ?: &defaults;
	if (!path && !options->storage)
		return error_set(error, -EINVAL, "no path was given for the checkpoint");
	if (CHECK_RESERVED(options, error) < 0)
		return -EINVAL;

	r = features_check_writing(version_set_features(db_versions(db)), &cause)
		    ?: make_checkpoint(db, path, options, &cause);
	return error_explain(error, r, path, "make the checkpoint", &cause);
}
