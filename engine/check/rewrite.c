/* Writes a table anew, with records of the keys and the bytes of values that cannot be read. */
#include "check/repair.h"
#include "compaction/salvage.h"
#include "version/version_set.h"

struct rewrite {
	struct repair *repair;
	struct run input;
	struct snapshot_list snapshots;
	struct merge_job job;

	struct entry *versions;
	size_t version_capacity;
	struct buffer refs;
};

static void rewrite_release(struct rewrite *rewrite)
{
	merge_job_release(&rewrite->job);
	snapshot_list_release(&rewrite->snapshots);
	buffer_release(&rewrite->refs);
	free(rewrite->versions);
}

static int on_fault(void *context, const struct value_fault *fault)
{
	struct repair *repair = context;

	if (fault->recorded || !fault->visible)
		return 0;
	return repair_condemn(repair, &fault->file)
		       ?: repair_tell(repair, LSM_ACTION_LOST, &fault->file, fault->affected,
				      "part of a value is lost");
}

static int mend_references(void *context, const struct entry **versions, size_t count)
{
	struct rewrite *rewrite = context;
	struct repair *repair = rewrite->repair;
	int r = ARRAY_RESERVE(rewrite->versions, rewrite->version_capacity, count);
	size_t offset = 0;

	buffer_clear(&rewrite->refs);
	for (size_t i = 0; i < count && r == 0; i++) {
		const struct entry *version = *versions + i;
		size_t before = rewrite->refs.size;

		rewrite->versions[i] = *version;
		if (version->kind != ENTRY_REF)
			continue;

		r = check_value(&repair->check, rewrite->job.tree, version, on_fault, repair,
				&rewrite->refs);
		rewrite->versions[i].value.size = rewrite->refs.size - before;
	}
	if (r < 0)
		return r;

	/* Only now has the buffer stopped moving. */
	for (size_t i = 0; i < count; i++) {
		if (rewrite->versions[i].kind == ENTRY_REF) {
			rewrite->versions[i].value.data = rewrite->refs.data + offset;
			offset += rewrite->versions[i].value.size;
		}
	}
	*versions = rewrite->versions;
	return 0;
}

static int tell_of_loss(struct repair *repair, const struct loss *loss)
{
	struct key_range range;
	int r = repair_condemn(repair, &loss->table.identity);

	for (size_t at = 0; r == 0 && loss_next_stretch(loss, &at, &range.start, &range.end);)
		r = repair_tell(repair, LSM_ACTION_LOST, &loss->table.identity,
				affected_range(loss->table.tree, range), "keys are lost");
	return r;
}

int repair_rewrite_table(struct repair *repair, const struct version *version,
			 const struct placed_table *table)
{
	const struct file_identity *file = store_file_identity(table->handle->file);
	struct lsm *db = repair->check.db;
	CLEANUP(rewrite_release) struct rewrite rewrite = { .repair = repair };
	struct merge_job *job = &rewrite.job;
	struct version_edit edit = {
		.cause = "repair", .tables = { table, .removed_count = 1, .losses = &job->losses }
	};
	int r;

	*job = (struct merge_job){ .env = db_env(db),
				   .snapshots = &rewrite.snapshots,
				   .replay_segment =
					   version_set_counters(db_versions(db)).replay_segment };
	merge_job_set_table(job, version, table, &rewrite.input);
	r = snapshot_list_take(db_versions(db), &rewrite.snapshots)
		    ?: salvage_run(job, &(struct salvage_options){ mend_references,
								   .context = &rewrite });
	if (r == 0 && job->losses.count > 0)
		r = tell_of_loss(repair, job->losses.items[0]);
	if (r == 0)
		r = repair_tell(
			repair, LSM_ACTION_MENDED, file, AFFECTS_NOTHING, "%s",
			repair_is_damaged(repair, file)
				? "is replaced by what could be read of it"
				: "is replaced by a table that records which bytes are lost");
	if (r < 0)
		return r;

	if (repair_is_damaged(repair, file))
		store_file_mark_damaged(table->handle->file);
	edit.tables.added = job->outputs;
	edit.tables.added_count = job->output_count;

	r = version_set_apply(db_versions(db), &edit);
	job->committed = r == 0;
	return r;
}
