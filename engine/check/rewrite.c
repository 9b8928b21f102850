/* Writes a table anew. The first pass learns what is lost, which must be known before any key. */
#include "check/repair.h"
#include "compaction/output.h"
#include "db/commit.h"

struct rewrite {
	struct repair *repair;
	const struct table_handle *handle;
	struct run input;
	struct snapshot_list snapshots;
	struct merge_job job;

	struct buffer gaps; /* (start:bytes end:bytes)* */
	struct range_mark *marks;
	size_t mark_count, mark_capacity;
	struct fragments fragments;

	struct output output;
	struct entry *versions;
	size_t version_capacity;
	struct buffer refs;
};

static void rewrite_release(struct rewrite *rewrite)
{
	output_release(&rewrite->output);
	merge_job_release(&rewrite->job);
	snapshot_list_release(&rewrite->snapshots);
	fragments_release(&rewrite->fragments);
	buffer_release(&rewrite->gaps);
	buffer_release(&rewrite->refs);
	free(rewrite->marks);
	free(rewrite->versions);
}

static int note_gap(void *context, struct key_range range)
{
	struct rewrite *rewrite = context;

	encode_bytes(&rewrite->gaps, range.start);
	encode_bytes(&rewrite->gaps, range.end);
	return buffer_status(&rewrite->gaps);
}

static int add_mark(struct rewrite *rewrite, struct range_mark mark)
{
	int r = ARRAY_RESERVE(rewrite->marks, rewrite->mark_capacity, rewrite->mark_count + 1);

	if (r == 0)
		rewrite->marks[rewrite->mark_count++] = mark;
	return r;
}

static int lose(struct rewrite *rewrite, struct key_range range, uint64_t seq, const char *text)
{
	const struct file_identity *file = store_file_identity(rewrite->handle->file);
	int r = repair_condemn(rewrite->repair, file);

	if (r == 0)
		r = repair_tell(rewrite->repair, LSM_ACTION_LOST, file,
				affected_range(rewrite->handle->tree, range), "%s", text);
	return r ?: add_mark(rewrite, (struct range_mark){ range.start, range.end, seq, true });
}

/* The newest version that the table's fragments may have hidden, or 0 if there is none. */
static uint64_t newest_hidden(const struct rewrite *rewrite)
{
	const struct table_handle *handle = rewrite->handle;
	uint64_t seq = 0;

	if (handle->flags & (TABLE_HAS_HISTORY | TABLE_HAS_LOST))
		return handle->summary.seq_max;

	for (size_t i = 1; i < rewrite->job.older_count; i++) {
		struct run part = run_overlap(&rewrite->job.older[i], table_range(handle));

		for (size_t t = 0; t < part.count; t++)
			seq = MAX(seq, part.tables[t].handle->summary.seq_max);
	}
	return MIN(seq, handle->summary.seq_max);
}

static int make_fragments(struct rewrite *rewrite, const struct remains *remains)
{
	const struct table_summary *summary = &rewrite->handle->summary;
	struct decoder gaps = { .rest = buffer_slice(&rewrite->gaps) };
	bool all_lost = remains->entries == 0 && summary->entries > 0;
	int r = 0;

	/* With every entry accounted for, the gaps held only filters and indexes. */
	while (remains->entries != summary->entries && gaps.rest.size > 0 && r == 0) {
		struct key_range range;

		range.start = decode_bytes(&gaps);
		range.end = decode_bytes(&gaps);
		r = lose(rewrite, range, summary->seq_max, "keys are lost");
	}
	if (r == 0 && summary->fragments > 0 && !remains->has_fragments && !all_lost &&
	    newest_hidden(rewrite) > 0)
		r = lose(
			rewrite, table_range(rewrite->handle), newest_hidden(rewrite),
			"range deletes are lost, and with them the keys that they may have hidden");

	for (size_t i = 0; i < remains->fragments.count && r == 0; i++) {
		const struct fragment *f = &remains->fragments.items[i];

		if (f->lost_seq > 0)
			r = add_mark(rewrite,
				     (struct range_mark){ f->start, f->end, f->lost_seq, true });
		for (size_t d = 0; d < f->delete_count && r == 0; d++)
			r = add_mark(rewrite, (struct range_mark){ f->start, f->end,
								   f->delete_seqs[d], false });
	}
	return r
		       ?: fragments_build(rewrite->marks, rewrite->mark_count,
					  rewrite->snapshots.seqs, rewrite->snapshots.count,
					  &rewrite->fragments);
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

static int copy_key(void *context, const struct entry *versions, size_t count)
{
	struct rewrite *rewrite = context;
	struct repair *repair = rewrite->repair;
	const struct fragment *fragment;
	int r = ARRAY_RESERVE(rewrite->versions, rewrite->version_capacity, count);
	size_t offset = 0;

	buffer_clear(&rewrite->refs);
	for (size_t i = 0; i < count && r == 0; i++) {
		size_t before = rewrite->refs.size;

		rewrite->versions[i] = versions[i];
		if (versions[i].kind != ENTRY_REF)
			continue;

		r = check_value(&repair->check, rewrite->handle->tree, &versions[i], on_fault,
				repair, &rewrite->refs);
		rewrite->versions[i].value.size = rewrite->refs.size - before;
	}
	/* Only now has the buffer stopped moving. */
	for (size_t i = 0; i < count && r == 0; i++) {
		if (versions[i].kind == ENTRY_REF) {
			rewrite->versions[i].value.data = rewrite->refs.data + offset;
			offset += rewrite->versions[i].value.size;
		}
	}
	if (r == 0)
		r = output_advance(&rewrite->output, versions->key, &fragment);
	return r ?: output_add(&rewrite->output, rewrite->versions, count);
}

static int write_tables(struct rewrite *rewrite)
{
	CLEANUP(remains_release) struct remains first = { .on_gap = note_gap, .context = rewrite };
	CLEANUP(remains_release) struct remains second = { .on_key = copy_key, .context = rewrite };
	int r = remains_read(&first, rewrite->handle);

	if (r == 0)
		r = make_fragments(rewrite, &first);
	if (r == 0)
		r = remains_read(&second, rewrite->handle);

	/* A block that fails only now has no lost range to stand for it. */
	if (r == 0 && second.digest != first.digest)
		r = -EIO;
	return r ?: output_finish(&rewrite->output);
}

static void describe_job(struct rewrite *rewrite, const struct tree_runs *runs,
			 const struct placed_table *table)
{
	struct merge_job *job = &rewrite->job;
	const struct run *own = runs->runs;

	while (table >= own->tables + own->count)
		own++;

	rewrite->input = (struct run){ .tables = table, .count = 1, .placement = table->placement };
	job->db = rewrite->repair->check.db;
	job->tree = table->handle->tree;
	job->snapshots = &rewrite->snapshots;
	job->inputs = &rewrite->input;
	job->input_count = 1;
	job->older = own;
	job->older_count = (size_t)(runs->runs + runs->count - own);
	job->placement = table->placement;
	job->replay_segment = job->db->counters.replay_segment;
	rewrite->output.job = job;
	rewrite->output.fragments = &rewrite->fragments;
}

int repair_rewrite_table(struct repair *repair, const struct version *version,
			 const struct placed_table *table)
{
	CLEANUP(rewrite_release)
	struct rewrite rewrite = { .repair = repair, .handle = table->handle };
	const struct file_identity *file = store_file_identity(table->handle->file);
	struct edit edit = { .cause = "repair",
			     .tables = { .removed = table, .removed_count = 1 } };
	struct lsm *db = repair->check.db;
	int r;

	describe_job(&rewrite, &version->trees[table->handle->tree], table);
	r = snapshot_list_take(db, &rewrite.snapshots);
	if (r == 0)
		r = write_tables(&rewrite);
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
	edit.tables.added = rewrite.job.outputs;
	edit.tables.added_count = rewrite.job.output_count;

	WITH_MUTEX(&db->commit_mutex);
	r = db_commit(db, &edit);
	rewrite.job.committed = r == 0;
	return r;
}
