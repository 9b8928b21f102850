/* Undoes a loss whose table has turned up whole: from a backup, or on a disk that reads again. */
#include "check/readmit.h"

#include "compaction/loss_expiry.h"
#include "compaction/salvage.h"
#include "env/health.h"
#include "env/suffixed.h"
#include "table/table_verify.h"

static int refuse_problem(void *context, const struct table_problem *problem)
{
	return error_is_damage(problem->error) ? -EUCLEAN : problem->error;
}

/* 1 with the table, if it is whole under its name with `suffix`; else 0 or -errno. */
static int open_whole(struct lsm *db, const struct loss *loss, const char *suffix,
		      struct table_handle **ret)
{
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	struct table_info info = loss->table;
	struct suffixed_name name =
		suffixed_name_of(file_name_of(FILE_TABLE, loss_number(loss)).text, suffix);
	struct table *table = NULL;
	int r;

	r = store_file_new_named(db_env(db)->files, name.text, &info.identity, info.size, &file);
	if (r == 0)
		r = table_verify(file, refuse_problem, NULL) ?: table_open(file, NULL, &table);
	if (r != 0)
		return r > 0 || error_is_damage(r) ? 0 : r;

	info.summary = *table_summary(table);
	r = table_handle_new(file, db_env(db)->cache, &info, ret);
	table_close(table);
	return r ?: 1;
}

int readmit_find_table(struct lsm *db, const struct loss *loss, struct table_handle **ret)
{
	return open_whole(db, loss, "", ret) ?: open_whole(db, loss, DAMAGED_SUFFIX, ret);
}

int readmit_list_open_losses(struct lsm *db, struct loss_list *ret)
{
	CLEANUP(version_unrefp) struct version *version = version_set_current(db_versions(db));
	int r = 0;

	for (size_t i = 0; i < version->losses.count && r == 0; i++)
		if (version->losses.items[i]->accepted_seq == 0)
			r = loss_list_put(ret, version->losses.items[i]);
	return r;
}

struct readmission {
	struct version *version;
	struct snapshot_list snapshots;
	struct loss_list dropped, others;
	struct merge_job copy, merge;
	struct run *inputs;
	struct placed_table *removed;
	size_t removed_count;
};

static void readmission_release(struct readmission *readmission)
{
	merge_job_release(&readmission->merge);
	merge_job_release(&readmission->copy);
	loss_list_release(&readmission->dropped);
	loss_list_release(&readmission->others);
	snapshot_list_release(&readmission->snapshots);
	free(readmission->inputs);
	free(readmission->removed);
	version_unref(readmission->version);
}

/* The least range around `range` that no table crosses the bounds of. */
static struct key_range widen(const struct tree_runs *runs, struct key_range range)
{
	for (bool grew = true; grew;) {
		struct key_range before = range;

		for (size_t i = 0; i < runs->count; i++) {
			struct run part = run_overlap(&runs->runs[i], range);

			if (part.count > 0)
				range = key_ranges_hull(range, run_range(&part));
		}
		grew = !slice_equal(before.start, range.start) ||
		       !slice_equal(before.end, range.end);
	}
	return range;
}

/* The lost versions belong between those of other runs, so all go to the last level together. */
static int merge_with_tree(struct readmission *readmission)
{
	const struct tree_runs *runs = &readmission->version->trees[readmission->copy.tree];
	struct run copied = { readmission->copy.outputs, .count = readmission->copy.output_count };
	struct merge_job *job = &readmission->merge;
	struct key_range range = widen(runs, run_range(&copied));

	readmission->inputs = calloc(runs->count + 1, sizeof(*readmission->inputs));
	readmission->removed =
		calloc(readmission->version->table_count + 1, sizeof(*readmission->removed));
	if (!readmission->inputs || !readmission->removed)
		return -ENOMEM;

	for (size_t i = 0; i < runs->count; i++) {
		struct run part = run_overlap(&runs->runs[i], range);

		if (part.count > 0)
			readmission->inputs[job->input_count++] = part;
		for (size_t t = 0; t < part.count; t++)
			readmission->removed[readmission->removed_count++] = part.tables[t];
	}
	readmission->inputs[job->input_count++] = copied;

	job->inputs = readmission->inputs;
	job->unordered = true;
	job->known_losses = &readmission->others;
	return merge_job_run(job);
}

enum lsm_source readmit_source(const struct table_handle *handle)
{
	const struct file_health *health = store_file_health(handle->file);

	if (health->needed_source)
		return LSM_SOURCE_BACKUP;
	return health->suspect ? LSM_SOURCE_PARITY : LSM_SOURCE_NONE;
}

int readmit_loss(struct lsm *db, struct loss *loss, struct table_handle *handle)
{
	CLEANUP(readmission_release)
	struct readmission readmission = { .version = version_set_current(db_versions(db)) };
	struct placed_table table = { handle, .placement.level = LSM_LEVELS - 1 };
	struct run input = { &table, .count = 1 };
	int r;

	readmission.copy = readmission.merge = (struct merge_job){
		.env = db_env(db),
		.tree = loss->table.tree,
		.snapshots = &readmission.snapshots,
		.placement = table.placement,
		.replay_segment = version_set_counters(db_versions(db)).replay_segment,
	};
	readmission.copy.inputs = &input;
	readmission.copy.input_count = 1;
	/* A rollback lowers the loss's own number, but not those in the file. */
	readmission.copy.drop_from = loss->table.summary.seq_max + 1;

	r = snapshot_list_take(db_versions(db), &readmission.snapshots)
		    ?: loss_list_put(&readmission.dropped, loss)
		    ?: loss_list_put_all(&readmission.others, &readmission.version->losses);
	loss_list_remove(&readmission.others, loss_number(loss));
	if (r == 0)
		r = salvage_run(&readmission.copy, &(struct salvage_options){ .only = loss });
	if (r < 0 || readmission.copy.losses.count > 0)
		return r;

	if (readmission.copy.output_count > 0)
		r = merge_with_tree(&readmission);
	if (r == 0)
		r = losses_commit(db_versions(db), "a loss is undone",
				  &(struct version_change){
					  readmission.removed, readmission.merge.outputs,
					  readmission.removed_count, readmission.merge.output_count,
					  .dropped_losses = &readmission.dropped });
	readmission.merge.committed = r == 0;
	return r ?: remote_state_file_note_return(&remote_of(db)->state_file) ?: 1;
}
