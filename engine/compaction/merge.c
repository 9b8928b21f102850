#include "compaction/compaction_iter.h"
#include "compaction/output.h"
#include "compaction/prune.h"
#include "read/run_cursor.h"

#include <assert.h>

/* What one pass reads. */
struct pass {
	struct fragments fragments;
	struct placed_table *tables; /* the inputs that are not wholly deleted */
	struct run_cursor *runs;
	struct memtable_cursor memtable;
	struct merger merger;
};

static void pass_release(struct pass *pass)
{
	merger_release_cursors(&pass->merger);
	free(pass->merger.sources);
	free(pass->runs);
	free(pass->tables);
	fragments_release(&pass->fragments);
}

void merge_job_set_table(struct merge_job *job, const struct version *version,
			 const struct placed_table *table, struct run *input)
{
	const struct tree_runs *runs = &version->trees[table->handle->tree];
	const struct run *own = runs->runs;

	assert(table >= version->tables && table < version->tables + version->table_count);
	while (table >= own->tables + own->count)
		own++;

	*input = (struct run){ .tables = table, .count = 1, .placement = table->placement };
	job->tree = table->handle->tree;
	job->inputs = input;
	job->input_count = 1;
	job->newer = runs->runs;
	job->newer_count = (size_t)(own - runs->runs);
	job->older = own;
	job->older_count = runs->count - job->newer_count;
	job->known_losses = &version->losses;
	job->placement = table->placement;
}

bool merge_job_has_input(const struct merge_job *job, const struct table_handle *handle)
{
	for (size_t i = 0; i < job->input_count; i++)
		if (run_find(&job->inputs[i], handle->summary.start) == handle)
			return true;
	return false;
}

bool merge_job_has_older(const struct merge_job *job, struct key_range range)
{
	for (size_t i = 0; i < job->older_count; i++) {
		struct run part = run_overlap(&job->older[i], range);

		for (size_t t = 0; t < part.count; t++)
			if (!merge_job_has_input(job, part.tables[t].handle))
				return true;
	}
	return false;
}

static int on_damage(void *context, const struct table_damage *damage)
{
	struct merge_job *job = context;

	for (size_t i = 0; i < job->input_count && error_is_damage(damage->error); i++)
		for (size_t t = 0; t < job->inputs[i].count; t++)
			if (job->inputs[i].tables[t].handle->file == damage->file)
				job->unreadable = job->inputs[i].tables[t].handle;
	return damage->error;
}

struct tombstone_list {
	struct range_tombstone *items;
	size_t count, capacity;
};

static void tombstone_list_release(struct tombstone_list *tombstones)
{
	free(tombstones->items);
}

static int tombstone_list_add(struct tombstone_list *tombstones, struct range_tombstone tombstone)
{
	int r = ARRAY_RESERVE(tombstones->items, tombstones->capacity, tombstones->count + 1);

	if (r == 0)
		tombstones->items[tombstones->count++] = tombstone;
	return r;
}

static void tombstone_list_drop_from(struct tombstone_list *tombstones, uint64_t from_seq)
{
	size_t kept = 0;

	for (size_t i = 0; i < tombstones->count; i++)
		if (tombstones->items[i].lost || tombstones->items[i].seq < from_seq)
			tombstones->items[kept++] = tombstones->items[i];
	tombstones->count = kept;
}

static int add_fragment_tombstones(const struct fragments *fragments,
				   struct tombstone_list *tombstones)
{
	int r = 0;

	for (size_t i = 0; i < fragments->count && r == 0; i++) {
		const struct fragment *f = &fragments->items[i];

		if (f->lost_seq > 0)
			r = tombstone_list_add(
				tombstones,
				(struct range_tombstone){ f->start, f->end, f->lost_seq, true });
		for (size_t d = 0; d < f->delete_count && r == 0; d++)
			r = tombstone_list_add(
				tombstones, (struct range_tombstone){ f->start, f->end,
								      f->delete_seqs[d], false });
	}
	return r;
}

static int add_table_tombstones(struct merge_job *job, struct table_handle *handle,
				struct tombstone_list *tombstones)
{
	struct table *table;
	int r;

	if (handle->summary.fragments == 0)
		return 0;

	r = table_handle_open(handle, &table);
	if (r < 0)
		return on_damage(job, &(struct table_damage){ .file = handle->file, .error = r });
	return add_fragment_tombstones(table_fragments(table), tombstones);
}

int merge_job_adopt_fragments(const struct merge_job *job, const struct fragments *stored,
			      struct fragments *ret)
{
	CLEANUP(tombstone_list_release) struct tombstone_list tombstones = { 0 };
	int r = add_fragment_tombstones(stored, &tombstones);

	if (job->drop_from > 0)
		tombstone_list_drop_from(&tombstones, job->drop_from);
	return r
		       ?: fragments_build(tombstones.items, tombstones.count, job->snapshots->seqs,
					  job->snapshots->count, ret);
}

static int build_fragments(struct merge_job *job, struct fragments *ret)
{
	CLEANUP(tombstone_list_release) struct tombstone_list tombstones = { 0 };
	int r = 0;

	if (job->memtable)
		r = memtable_range_tombstones(job->memtable, &tombstones.items, &tombstones.count);
	tombstones.capacity = tombstones.count;

	for (size_t i = 0; i < job->input_count; i++)
		for (size_t t = 0; t < job->inputs[i].count && r == 0; t++)
			r = add_table_tombstones(job, job->inputs[i].tables[t].handle, &tombstones);
	if (job->drop_from > 0)
		tombstone_list_drop_from(&tombstones, job->drop_from);
	return r ?: merge_job_fragment(job, tombstones.items, tombstones.count, ret);
}

/* True if every snapshot that sees any of the table sees it deleted, so it need not be read. */
static bool is_wholly_deleted(const struct merge_job *job, const struct fragments *fragments,
			      const struct table_summary *table)
{
	uint64_t snapshot_seq = snapshot_list_first_seeing(job->snapshots, table->seq_min);
	struct slice key = table->start;

	while (slice_compare(key, table->end) < 0) {
		struct cover cover = fragments_cover(fragments, key, snapshot_seq);

		if (cover.delete_seq <= table->seq_max)
			return false;
		key = cover.end;
	}
	return true;
}

static int pass_start(struct pass *pass, struct merge_job *job)
{
	struct table_cursor_options options = { true, .on_damage = on_damage, .context = job };
	size_t count = 0;
	int r;

	r = build_fragments(job, &pass->fragments);
	if (r < 0)
		return r;

	for (size_t i = 0; i < job->input_count; i++)
		count += job->inputs[i].count;
	pass->tables = calloc(count + 1, sizeof(*pass->tables));
	pass->runs = calloc(job->input_count + 1, sizeof(*pass->runs));
	pass->merger.sources = calloc(job->input_count + 1, sizeof(*pass->merger.sources));
	if (!pass->tables || !pass->runs || !pass->merger.sources)
		return -ENOMEM;

	if (job->memtable) {
		memtable_cursor_init(&pass->memtable, job->memtable);
		merger_add(&pass->merger, &pass->memtable.cursor);
	}
	count = 0;
	for (size_t i = 0; i < job->input_count; i++) {
		const struct run *input = &job->inputs[i];
		struct run run = { .tables = pass->tables + count };

		for (size_t t = 0; t < input->count; t++)
			if (!is_wholly_deleted(job, &pass->fragments,
					       &input->tables[t].handle->summary))
				pass->tables[count + run.count++] = input->tables[t];
		count += run.count;

		run_cursor_init(&pass->runs[i], &run, &options, slice_of(NULL, 0));
		merger_add(&pass->merger, &pass->runs[i].cursor);
	}
	return merger_seek(&pass->merger, slice_of(NULL, 0));
}

int merge_job_run(struct merge_job *job)
{
	CLEANUP(pass_release) struct pass pass = { 0 };
	CLEANUP(output_release) struct output output = { .job = job, .fragments = &pass.fragments };
	CLEANUP(compaction_iter_release)
	struct compaction_iter iter = { .snapshots = job->snapshots,
					.merge = job->env->trees[job->tree].merge,
					.drop_from = job->drop_from,
					.unordered = job->unordered };
	int r;

	assert(job->tree < job->env->tree_count && !job->committed);
	for (r = pass_start(&pass, job); r > 0; r = merger_step(&pass.merger)) {
		const struct fragment *fragment;

		if (job->cancellable && env_is_closing(job->env))
			return -ECANCELED;

		r = output_advance(&output, merger_key(&pass.merger), &fragment);
		if (r == 0)
			r = compaction_iter_key(&iter, &pass.merger, fragment,
						merge_job_lost_seq(job, merger_key(&pass.merger)));
		if (r == 0)
			r = output_add(&output, iter.kept, iter.count);
		if (r < 0)
			return r;
	}
	return r < 0 ? r : output_finish(&output);
}

int merge_job_hand_over(struct merge_job *job, struct merge_job *all)
{
	int r = ARRAY_RESERVE(all->outputs, all->output_capacity,
			      all->output_count + job->output_count);

	while (r == 0 && job->output_count > 0)
		all->outputs[all->output_count++] = job->outputs[--job->output_count];
	return r ?: loss_list_put_all(&all->losses, &job->losses);
}

void merge_job_discard(struct merge_job *job)
{
	loss_list_release(&job->losses);
	while (job->output_count > 0) {
		struct table_handle *handle = job->outputs[--job->output_count].handle;

		if (!job->committed)
			store_file_retire(handle->file);
		table_handle_unref(handle);
	}
}

void merge_job_release(struct merge_job *job)
{
	merge_job_discard(job);
	free(job->outputs);
}
