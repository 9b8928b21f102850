#include "compaction/compaction.h"

#include "compaction/salvage.h"
#include "db/commit.h"

void compaction_release(struct compaction *compaction)
{
	version_unrefp(&compaction->version);
	free(compaction->inputs);
	*compaction = (struct compaction){ 0 };
}

/* The input tables, in an array to free(). */
static int list_inputs(const struct compaction *compaction, struct placed_table **ret,
		       size_t *count)
{
	size_t capacity = 0;

	for (size_t i = 0; i < compaction->input_count; i++) {
		const struct run *run = &compaction->inputs[i];

		if (ARRAY_RESERVE(*ret, capacity, *count + run->count) < 0)
			return -ENOMEM;
		for (size_t t = 0; t < run->count; t++)
			(*ret)[(*count)++] = run->tables[t];
	}
	return 0;
}

static int move_tables(struct lsm *db, const struct compaction *compaction, struct edit *edit)
{
	CLEANUP(freep) struct placed_table *moved = NULL;
	int r = list_inputs(compaction, &moved, &edit->tables.added_count);

	if (r < 0)
		return r;

	for (size_t i = 0; i < edit->tables.added_count; i++)
		moved[i].placement = compaction->placement;
	edit->tables.added = moved;
	edit->moves = true;

	WITH_MUTEX(&db->commit_mutex);
	return db_commit(db, edit);
}

/* What the inputs were on their way to bury, the outputs over the same keys must bury now. */
static void hand_over_marks(struct lsm *db, const struct version_change *change,
			    struct job_result *result)
{
	WITH_MUTEX(&db->mutex);
	for (size_t i = 0; i < change->removed_count; i++) {
		struct table_handle *input = change->removed[i].handle;

		input->replaced = true;
		/* It kept alive all that it might have referred to. */
		if (input->unlisted)
			result->log_bytes_dropped += input->summary.ref_bytes;
		for (size_t o = 0; o < change->added_count && input->sink_level > 0; o++) {
			struct table_handle *output = change->added[o].handle;

			if (key_ranges_overlap(table_range(input), table_range(output)))
				output->sink_level = MAX(output->sink_level, input->sink_level);
		}
	}

	/* Versions may be kept for a snapshot that went meanwhile, whose survey saw the inputs. */
	for (size_t o = 0; o < change->added_count; o++) {
		const struct table_handle *output = change->added[o].handle;

		if ((output->flags & TABLE_HAS_HISTORY) && output->epoch != db->snapshots.epoch)
			upkeep_note_garbage(&db->upkeep);
	}
}

static void describe_job(struct lsm *db, const struct compaction *compaction, struct merge_job *job)
{
	const struct tree_runs *tree = &compaction->version->trees[compaction->tree];

	job->db = db;
	job->tree = compaction->tree;
	job->limiter = db->limiter;
	job->cancellable = true;
	job->inputs = compaction->inputs;
	job->input_count = compaction->input_count;
	job->older = tree->runs + compaction->first_run;
	job->older_count = tree->count - compaction->first_run;
	job->known_losses = &compaction->version->losses;
	job->placement = compaction->placement;
	if (compaction->has_boundary) {
		job->boundary = &compaction->boundary;
		job->rest_placement = compaction->inputs[0].placement;
	}
	for (size_t i = tree->count; i-- > 0 && job->placement.level > 0;)
		if (tree->runs[i].placement.level > job->placement.level)
			job->next_run = &tree->runs[i];

	WITH_MUTEX(&db->mutex);
	job->replay_segment = db->counters.replay_segment;
}

static void tally(const struct version_change *change, struct job_result *result)
{
	uint64_t held = 0;

	for (size_t i = 0; i < change->removed_count; i++) {
		result->bytes_in += table_handle_size(change->removed[i].handle);
		held += change->removed[i].handle->summary.ref_bytes;
	}
	for (size_t i = 0; i < change->added_count; i++) {
		result->bytes_out += table_handle_size(change->added[i].handle);
		held -= MIN(held, change->added[i].handle->summary.ref_bytes);
	}
	result->log_bytes_dropped = held;
}

static int commit_outputs(struct lsm *db, struct merge_job *job, struct edit *edit,
			  struct job_result *result)
{
	int r;

	edit->tables.added = job->outputs;
	edit->tables.added_count = job->output_count;
	edit->tables.losses = &job->losses;
	tally(&edit->tables, result);

	pthread_mutex_lock(&db->commit_mutex);
	r = db_commit(db, edit);
	pthread_mutex_unlock(&db->commit_mutex);
	if (r < 0)
		return r;

	job->committed = true;
	hand_over_marks(db, &edit->tables, result);
	return 0;
}

/* Takes the place of a job that could not read one of its inputs, and so has that to itself. */
static int salvage_input(const struct version *version, const struct merge_job *failed,
			 struct job_result *result)
{
	CLEANUP(merge_job_release)
	struct merge_job job = { .db = failed->db,
				 .snapshots = failed->snapshots,
				 .limiter = failed->limiter,
				 .replay_segment = failed->replay_segment };
	struct edit edit = { .cause = "a table is damaged", .tables.removed_count = 1 };
	const struct placed_table *table = version->tables;
	struct run input;
	int r;

	while (table->handle != failed->unreadable)
		table++;
	merge_job_set_table(&job, version, table, &input);
	result->cause = edit.cause;
	edit.tables.removed = table;
	r = salvage_run(&job, NULL);
	if (r < 0)
		return r;

	if (job.losses.count > 0) {
		store_file_mark_damaged(table->handle->file);
		context_warn(
			&job.db->context,
			"%s is damaged or missing; the keys that cannot be read are recorded as "
			"lost until a repair",
			file_name_of(FILE_TABLE, table_handle_number(table->handle)).text);
	}
	return commit_outputs(job.db, &job, &edit, result);
}

int compaction_run(struct lsm *db, const struct compaction *compaction, struct job_result *result)
{
	CLEANUP(snapshot_list_release) struct snapshot_list snapshots = { 0 };
	CLEANUP(merge_job_release) struct merge_job job = { .snapshots = &snapshots };
	CLEANUP(freep) struct placed_table *inputs = NULL;
	struct edit edit = { .cause = compaction->cause };
	int r;

	result->cause = compaction->cause;
	r = list_inputs(compaction, &inputs, &edit.tables.removed_count);
	if (r < 0)
		return r;
	edit.tables.removed = inputs;

	if (compaction->moves) {
		result->tables_moved = edit.tables.removed_count;
		return move_tables(db, compaction, &edit);
	}

	describe_job(db, compaction, &job);
	r = snapshot_list_take(db, &snapshots);
	if (r == 0 && !compaction->drops)
		r = merge_job_run(&job);
	if (r < 0 && job.unreadable) {
		merge_job_discard(&job);
		return salvage_input(compaction->version, &job, result);
	}
	return r ?: commit_outputs(db, &job, &edit, result);
}
