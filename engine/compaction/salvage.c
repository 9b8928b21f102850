#include "compaction/salvage.h"

#include "compaction/loss_builder.h"
#include "compaction/output.h"
#include "table/table_salvage.h"

#include <assert.h>

struct salvage {
	struct merge_job *job;
	struct table_handle *handle;
	struct salvage_options options;
	struct table *table; /* NULL if the blocks are found without its index */

	struct fragments fragments;
	struct output output;
	struct loss_builder loss;
	struct entry *versions;
	size_t version_capacity;
	uint64_t entries; /* that were read */
};

static void salvage_release(struct salvage *salvage)
{
	output_release(&salvage->output);
	fragments_release(&salvage->fragments);
	loss_builder_release(&salvage->loss);
	free(salvage->versions);
}

static int copy_key(void *context, const struct entry *versions, size_t count)
{
	struct salvage *salvage = context;
	const struct salvage_options *options = &salvage->options;
	uint64_t seq_max = salvage->job->drop_from > 0 ? salvage->job->drop_from - 1 : SEQ_MAX;
	const struct fragment *fragment;
	int r = loss_builder_add_sound(&salvage->loss, versions, count);

	salvage->entries += count;
	if (options->only)
		seq_max = MIN(seq_max, loss_seq_of_key(options->only, versions->key));
	for (; count > 0 && versions->seq > seq_max; count--)
		versions++;
	if (r < 0 || count == 0)
		return r;

	if (options->mend)
		r = options->mend(options->context, &versions, count);
	if (r == 0)
		r = output_advance(&salvage->output, versions->key, &fragment);
	return r ?: output_add(&salvage->output, versions, count);
}

/* A search for blocks without an index. No key in them is newer than `seq_max`. */
struct scan {
	struct salvage *salvage;
	uint64_t seq_max;
};

static int scan_key(void *context, const struct entry *versions, size_t count)
{
	return copy_key(((struct scan *)context)->salvage, versions, count);
}

static int scan_gap(void *context, struct key_range range)
{
	const struct scan *scan = context;

	return loss_builder_add_range(&scan->salvage->loss, range, scan->seq_max,
				      scan->salvage->table);
}

static int on_damage(void *context, const struct table_damage *damage)
{
	struct scan scan = { context, damage->seq_max };
	struct key_range range = { damage->start, damage->end };
	CLEANUP(table_salvage_release)
	struct table_salvage partition = { .on_key = scan_key,
					   .on_gap = scan_gap,
					   .context = &scan };

	if (!error_is_damage(damage->error))
		return damage->error;
	if (damage->data_end == 0)
		return scan_gap(&scan, range);

	/* An index partition: its data blocks can be found without it. */
	return table_salvage_read_part(&partition, damage->file, range, damage->data_start,
				       damage->data_end);
}

static int copy_versions(struct salvage *salvage, struct cursor *cursor)
{
	size_t count = 0;
	int r;

	do {
		r = ARRAY_RESERVE(salvage->versions, salvage->version_capacity, count + 1);
		if (r < 0)
			return r;
		salvage->versions[count++] = cursor->entry;
	} while ((r = cursor->ops->older(cursor)) > 0);
	return r ?: copy_key(salvage, salvage->versions, count);
}

/* Through the cache, which may still hold a block that has gone bad on the disk. */
static int read_by_index(struct salvage *salvage)
{
	struct table_cursor_options options = { .on_damage = on_damage, .context = salvage };
	struct table_cursor table;
	struct cursor *cursor = &table.cursor;
	int r = merge_job_adopt_fragments(salvage->job, table_fragments(salvage->table),
					  &salvage->fragments);

	if (r < 0)
		return r;

	table_cursor_init(&table, salvage->table, &options);
	for (r = cursor->ops->seek(cursor, slice_of(NULL, 0)); r > 0;)
		r = copy_versions(salvage, cursor) ?: cursor->ops->next(cursor);
	cursor->ops->release(cursor);

	if (r == 0 && salvage->loss.range_count == 0 &&
	    salvage->entries != salvage->handle->summary.entries)
		return -EUCLEAN;
	return r;
}

/* The newest version that the table's range tombstones may have hidden, or 0 if there is none. */
static uint64_t newest_hidden(const struct salvage *salvage)
{
	const struct table_handle *handle = salvage->handle;
	uint64_t seq = 0;

	if (handle->flags & (TABLE_HAS_HISTORY | TABLE_HAS_LOST))
		return handle->summary.seq_max;

	for (size_t i = 1; i < salvage->job->older_count; i++) {
		struct run part = run_overlap(&salvage->job->older[i], table_range(handle));

		for (size_t t = 0; t < part.count; t++)
			seq = MAX(seq, part.tables[t].handle->summary.seq_max);
	}
	return MIN(seq, handle->summary.seq_max);
}

static int read_by_scan(struct salvage *salvage)
{
	const struct table_handle *handle = salvage->handle;
	struct scan scan = { salvage, handle->summary.seq_max };
	CLEANUP(table_salvage_release) struct table_salvage first = { 0 };
	CLEANUP(table_salvage_release)
	struct table_salvage second = { .on_key = scan_key, .on_gap = scan_gap, .context = &scan };
	uint64_t hidden;
	int r = handle->summary.fragments > 0
			? table_salvage_read(&first, handle->file, table_range(handle))
			: 0;

	if (r == 0)
		r = merge_job_adopt_fragments(salvage->job, &first.fragments, &salvage->fragments);
	if (r == 0)
		r = table_salvage_read(&second, handle->file, table_range(handle));
	if (r < 0)
		return r;

	/* With every entry accounted for, the gaps held only filters and indexes. */
	if (salvage->entries == handle->summary.entries)
		loss_builder_forget_ranges(&salvage->loss);
	if (handle->summary.fragments == 0 || first.has_fragments)
		return 0;

	hidden = salvage->loss.range_count > 0 ? handle->summary.seq_max : newest_hidden(salvage);
	loss_builder_forget_ranges(&salvage->loss);
	return hidden > 0
		       ? loss_builder_add_range(&salvage->loss, table_range(handle), hidden, NULL)
		       : 0;
}

static int copy_table(struct merge_job *job, const struct salvage_options *options,
		      struct table *table)
{
	CLEANUP(salvage_release)
	struct salvage salvage = {
		.job = job,
		.handle = job->inputs[0].tables[0].handle,
		.options = *options,
		.table = table,
		.output = { .job = job, .fragments = &salvage.fragments, .keeps_tombstones = true },
	};
	int r = table ? read_by_index(&salvage) : read_by_scan(&salvage);

	if (r == 0)
		r = output_finish(&salvage.output);
	return r ?: loss_builder_finish(&salvage.loss, job);
}

/* Fails if no manifest can be read either: then the storage is at fault, not the table. */
static int probe_storage(struct lsm_storage *storage)
{
	CLEANUP(file_closep) struct file *file = NULL;
	uint8_t byte;
	int r = -EIO;

	for (uint64_t copy = 0; copy < MANIFEST_COPIES && r < 0; copy++) {
		file_closep(&file);
		file = NULL;
		r = storage_open(storage, file_name_of(FILE_MANIFEST, copy).text, OPEN_READ, &file)
			    ?: file_read(file, 0, &byte, 1);
	}
	return error_is_damage(r) || r == -ENOENT ? -EIO : r;
}

static bool summary_matches(const struct table_handle *handle, const struct table *table)
{
	return slice_equal(table_summary(table)->start, handle->summary.start) &&
	       slice_equal(table_summary(table)->end, handle->summary.end);
}

int salvage_run(struct merge_job *job, const struct salvage_options *options)
{
	static const struct salvage_options defaults;
	const struct remote_hooks *remote = &job->env->remote;
	struct table_handle *handle = job->inputs[0].tables[0].handle;
	struct table *table;
	int r = table_handle_open(handle, &table);

	assert(job->input_count == 1 && job->inputs[0].count == 1);
	options = options ?: &defaults;
	if (r == 0)
		r = summary_matches(handle, table) ? copy_table(job, options, table) : -EUCLEAN;
	else if (error_is_damage(r))
		r = -EUCLEAN;

	if (r == -EUCLEAN) {
		merge_job_discard(job);
		r = copy_table(job, options, NULL);
	}
	if (r < 0 || job->losses.count == 0)
		return r;
	r = probe_storage(store_file_storage(handle->file));
	return r == 0 && remote->note_loss ? remote->note_loss(remote->context) : r;
}
