/*
 * Makes a new store out of the files of another.
 *
 * A segment's header and marks are bound to its store's id, so the new store
 * cannot replay the source's log. It gets the memtables as tables instead, and
 * the segments only for their frames. So the source need not flush, or be writable.
 */
#include "checkpoint/destination.h"
#include "checkpoint/rewind.h"
#include "db/commit.h"

struct checkpoint {
	struct lsm *source;
	struct destination destination;
	struct rewind rewind;
	struct progress progress;

	struct counters counters;
	uint64_t sealed_end;       /* segments below this must be synced by the log; 0 for none */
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

static void encode_table(struct checkpoint *checkpoint, const struct placed_table *table)
{
	item_encode(&(struct item){ .tag = ITEM_TABLE, .table = placed_table_info(table) },
		    &checkpoint->state);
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
	const struct lsm_options *options = &checkpoint->source->options;
	struct item item = { .tag = ITEM_VALUES, .values = values->info };
	struct shared_file shared = { .file = values->file, .size = store_file_size(values->file) };

	if (!values->committed) {
		/* A log that has failed can neither seal its segments nor vouch for them. */
		shared.may_grow =
			options->read_only ? options->unlocked : checkpoint->sealed_end == 0;
		shared.may_be_unsynced = options->read_only;
	}
	item.values.size = shared.size;
	item_encode(&item, &checkpoint->state);
	return share(checkpoint, shared);
}

static int share_log(struct checkpoint *checkpoint)
{
	struct lsm *db = checkpoint->source;
	CLEANUP(freep) struct value_file **files = NULL;
	uint64_t *segment = &checkpoint->counters.replay_segment;
	size_t count = 0;
	int r = value_store_list(db->values, &files, &count);

	for (size_t i = 0; i < count && r == 0; i++)
		r = share_values(checkpoint, files[i]);

	for (; *segment <= db->active->last_segment && r == 0; ++*segment) {
		const struct value_file *values = value_store_segment(db->values, *segment);

		if (values && values->has_frames)
			r = share_values(checkpoint, values);
	}
	return r;
}

/* Under write_mutex, so that the log and the memtables stand still too. */
static int capture(struct checkpoint *checkpoint, const char *name, struct lsm_error *error)
{
	struct lsm *db = checkpoint->source;
	int r;

	WITH_MUTEX(&db->commit_mutex);
	checkpoint->counters = db->counters;
	r = rewind_start(&checkpoint->rewind, db, name, error);
	if (r == 0 && db_writable(db) == 0)
		r = log_seal(db->log, &checkpoint->sealed_end);
	return r < 0 ? r : share_log(checkpoint);
}

static int share_tables(struct checkpoint *checkpoint)
{
	const struct version *version = checkpoint->rewind.view->version;
	int r = 0;

	for (size_t i = 0; i < version->table_count && r == 0; i++) {
		const struct table_handle *table = version->tables[i].handle;

		if (!rewind_keeps(&checkpoint->rewind, table))
			continue;

		encode_table(checkpoint, &version->tables[i]);
		r = share(checkpoint, (struct shared_file){ .file = table->file,
							    .size = table_handle_size(table) });
	}
	return r;
}

static void begin_state(struct checkpoint *checkpoint)
{
	const struct lsm *db = checkpoint->source;
	struct item item = {
		.tag = ITEM_NOTE,
		.note = { context_realtime_ns(&db->context), slice_of_string("checkpoint") },
	};

	item_encode(&item, &checkpoint->state);
	db_encode_preamble(db, &checkpoint->state);
}

static int end_state(struct checkpoint *checkpoint)
{
	const struct rewind *rewind = &checkpoint->rewind;
	struct item item = { .tag = ITEM_COUNTERS, .counters = checkpoint->counters };

	item.counters.last_seq = rewind->last_seq;
	item.counters.next_file = atomic_load(&rewind->target->next_file);
	item.counters.settled = false;
	item_encode(&item, &checkpoint->state);

	for (size_t i = 0; i < rewind->written.output_count; i++)
		encode_table(checkpoint, &rewind->written.outputs[i]);
	for (size_t i = 0; i < rewind->written.losses.count; i++)
		loss_encode_item(rewind->written.losses.items[i], &checkpoint->state);
	for (size_t i = 0; i < rewind->named_kept; i++)
		item_encode(&(struct item){ .tag = ITEM_SNAPSHOT, .snapshot = rewind->named[i] },
			    &checkpoint->state);
	return buffer_status(&checkpoint->state);
}

static int fill(struct checkpoint *checkpoint)
{
	struct destination *destination = &checkpoint->destination;
	struct rewind *rewind = &checkpoint->rewind;
	int r;

	rewind->target = destination->db;
	rewind->replay_segment = checkpoint->counters.replay_segment;
	/* The destination removes its files itself, in an order that is safe. */
	rewind->written.committed = true;
	atomic_store(&destination->db->next_file, checkpoint->counters.next_file);

	checkpoint->progress.total_bytes += rewind_bytes(rewind);
	r = progress_add(&checkpoint->progress, 0);
	for (size_t i = 0; i < checkpoint->file_count && r == 0; i++)
		r = destination_add(destination, checkpoint->source->context.storage,
				    &checkpoint->files[i], &checkpoint->progress);
	if (r == 0)
		r = rewind_write(rewind, &checkpoint->progress);
	if (r == 0)
		r = end_state(checkpoint);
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
	int r = destination_claim(&checkpoint.destination, db, path, options->storage, error);

	if (r < 0)
		return r;

	begin_state(&checkpoint);
	pthread_mutex_lock(&db->write_mutex);
	r = capture(&checkpoint, options->snapshot, error);
	pthread_mutex_unlock(&db->write_mutex);

	if (r == 0 && checkpoint.sealed_end > 0)
		r = log_sync_sealed(db->log, checkpoint.sealed_end);
	if (r == 0)
		r = share_tables(&checkpoint);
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

	r = features_check_writing(&db->features, &cause)
		    ?: make_checkpoint(db, path, options, &cause);
	if (r == 0)
		return 0;
	return error_set(error, r, "%s: cannot make the checkpoint: %s", path ?: "store",
			 cause.message[0] ? cause.message : lsm_strerror(r));
}
