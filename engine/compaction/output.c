#include "compaction/output.h"

/* A table overlaps at most this many tables' worth of the next run, to bound its compaction. */
#define NEXT_RUN_TABLES_MAX 16
/* A gap is wide if it holds this share of the oldest run, so a merge has few of them. */
#define WIDE_GAPS_MAX 4

static void drop_table(struct output *output)
{
	table_builder_freep(&output->builder);
	writer_freep(&output->writer);
	output->builder = NULL;
	output->writer = NULL;
	output->flags = 0;
	output->next_run_bytes = 0;
}

void output_release(struct output *output)
{
	drop_table(output);
	buffer_release(&output->start);
}

static int begin_table(struct output *output)
{
	struct merge_job *job = output->job;
	struct env *env = job->env;
	struct table_options options = {
		.codec = env_tuned(env)->codec,
		.block_size = env->options.block_size,
		.bloom_bits = env->options.bloom_bits,
		.prefix_size = env->trees[job->tree].prefix_size,
	};
	struct file_header header;
	int r;

	if (output->builder)
		return 0;

	r = env_writable(env);
	if (r == 0)
		r = file_header_new(env, FILE_TABLE, env_new_file_number(env), &header);
	if (r == 0)
		r = writer_new(env->files, &header, job->limiter, &output->writer);
	return r < 0 ? r : table_builder_new(output->writer, &options, &output->builder);
}

static int finish_builder(struct output *output, struct table_summary *ret)
{
	const struct merge_job *job = output->job;
	struct table_origin origin = { .tree = job->tree, .replay_segment = job->replay_segment };
	CLEANUP(freep) uint64_t *inputs = NULL;
	CLEANUP(freep) uint64_t *retired = NULL;
	size_t count = 0, capacity = 0;
	int r;

	r = file_set_lingering(job->env->files, FILE_TABLE, &retired, &origin.retired_count);
	if (r < 0)
		return r;

	for (size_t i = 0; i < job->input_count; i++) {
		const struct run *run = &job->inputs[i];

		r = ARRAY_RESERVE(inputs, capacity, count + run->count);
		if (r < 0)
			return r;
		for (size_t t = 0; t < run->count; t++)
			inputs[count++] = table_handle_number(run->tables[t].handle);
	}
	origin.input_count = count;
	origin.inputs = inputs;
	origin.retired = retired;
	return table_builder_finish(output->builder, &origin, ret);
}

static int end_table(struct output *output)
{
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	struct merge_job *job = output->job;
	struct env *env = job->env;
	struct table_info info = { .tree = job->tree, .flags = output->flags };
	struct address_range addresses;
	struct table_handle *handle;
	struct table *table;
	int r;

	if (!output->builder)
		return 0;

	r = ARRAY_RESERVE(job->outputs, job->output_capacity, job->output_count + 1);
	if (r == 0)
		r = finish_builder(output, &info.summary);
	if (r == 0)
		r = writer_finish(output->writer, &file);
	if (r < 0)
		return writer_sync_failed(output->writer) ? env_fail(env, r, "a sync of a table")
							  : r;

	addresses = table_builder_addresses(output->builder);
	info.segments = (struct segment_bounds){ address_segment(addresses.start),
						 address_segment(addresses.end) };
	r = table_handle_new(file, env->cache, &info, &handle);
	if (r < 0) {
		store_file_retire(file);
		return r;
	}
	handle->epoch = job->snapshots->epoch;
	job->outputs[job->output_count++] = (struct placed_table){
		handle, .placement = output->past_boundary ? job->rest_placement : job->placement
	};
	drop_table(output);

	/* The picker applies range tombstones only from tables that are open. */
	return info.summary.entries == 0 ? table_handle_open(handle, &table) : 0;
}

/* Writes the present fragment as far as `end`, unless there is nothing left for it to hide. */
static int write_fragment(struct output *output, struct slice end)
{
	struct fragment piece = output->fragments->items[output->fragment];
	struct slice start = buffer_slice(&output->start);
	bool hides = output->fragment_hides ||
		     snapshot_list_keeps_delete(output->job->snapshots,
						fragment_delete_seq(&piece, SEQ_MAX));
	int r;

	output->fragment_hides = false;
	if (slice_compare(start, piece.start) > 0)
		piece.start = start;
	piece.end = end;
	if (slice_compare(piece.start, piece.end) >= 0)
		return 0;
	hides |= output->job->known_losses &&
		 loss_list_overlaps(output->job->known_losses, output->job->tree, piece.start,
				    piece.end);
	if (!hides && piece.lost_seq == 0 && !output->keeps_tombstones &&
	    !merge_job_has_older(output->job, (struct key_range){ piece.start, piece.end }))
		return 0;

	r = begin_table(output);
	if (r < 0)
		return r;

	if (hides)
		output->flags |= TABLE_HAS_HISTORY;
	if (piece.lost_seq > 0)
		output->flags |= TABLE_HAS_LOST;
	return table_builder_add_fragment(output->builder, &piece);
}

/* Writes the fragments that end at or before `key`; all of them for NULL. */
static int pass_fragments(struct output *output, const struct slice *key)
{
	for (; output->fragment < output->fragments->count; output->fragment++) {
		struct slice end = output->fragments->items[output->fragment].end;
		int r;

		if (key && slice_compare(end, *key) > 0)
			break;

		r = write_fragment(output, end);
		if (r < 0)
			return r;
	}
	return 0;
}

static int cut_before(struct output *output, struct slice key)
{
	int r = pass_fragments(output, &key);

	if (r == 0 && output->fragment < output->fragments->count)
		r = write_fragment(output, key);
	if (r == 0)
		r = end_table(output);
	return r < 0 ? r : buffer_assign(&output->start, key);
}

static int pass_boundary(struct output *output, const struct slice *key)
{
	const struct slice *boundary = output->job->boundary;
	int r;

	if (!boundary || output->past_boundary || (key && slice_compare(*key, *boundary) < 0))
		return 0;

	r = cut_before(output, *boundary);
	output->past_boundary = true;
	return r;
}

static bool table_is_full(struct output *output, struct slice key)
{
	const struct run *next = output->job->next_run;
	uint64_t limit = env_tuned(output->job->env)->table_size;

	for (; next && output->next_table < next->count; output->next_table++) {
		const struct table_handle *handle = next->tables[output->next_table].handle;

		if (slice_compare(key, handle->summary.end) < 0)
			break;
		if (output->builder)
			output->next_run_bytes += table_handle_size(handle);
	}
	return output->builder && (table_builder_size(output->builder) >= limit ||
				   output->next_run_bytes >= NEXT_RUN_TABLES_MAX * limit);
}

/*
 * Whether many old tables lie between the last key and this one, as between a
 * counter and the newest keys. A table that spanned them would have them rewritten.
 */
static bool follows_wide_gap(struct output *output, struct slice key)
{
	const struct merge_job *job = output->job;
	const struct run *oldest;
	size_t last = output->oldest_table, next;

	if (job->older_count == 0)
		return false;

	oldest = &job->older[job->older_count - 1];
	if (last == oldest->count ||
	    slice_compare(key, oldest->tables[last].handle->summary.end) < 0)
		return false;

	next = output->oldest_table = run_search(oldest, key);
	return output->builder && next - last > MAX(oldest->count / WIDE_GAPS_MAX, 1);
}

static bool starts_partition(struct output *output, struct slice key)
{
	const struct merge_job *job = output->job;
	size_t size = MIN(key.size, job->env->trees[job->tree].partition_size);
	uint64_t last = output->partition;

	output->partition = 0;
	for (size_t i = 0; i < size; i++)
		output->partition = output->partition << 8 | key.data[i];
	return output->builder && output->partition != last;
}

static const struct fragment *fragment_at(const struct output *output, struct slice key)
{
	const struct fragments *fragments = output->fragments;

	if (output->fragment == fragments->count ||
	    slice_compare(key, fragments->items[output->fragment].start) < 0)
		return NULL;
	return &fragments->items[output->fragment];
}

/*
 * Whether the first key of a flush lies beyond its range tombstones and all older
 * tables. One table for both would overlap everything between them.
 */
static bool starts_new_keys(const struct output *output, struct slice key)
{
	const struct merge_job *job = output->job;
	const struct fragments *fragments = output->fragments;

	if (!job->memtable || fragments->count == 0 ||
	    slice_compare(key, fragments->items[fragments->count - 1].end) < 0)
		return false;

	for (size_t i = 0; i < job->older_count; i++)
		if (run_search(&job->older[i], key) < job->older[i].count)
			return false;
	return true;
}

int output_advance(struct output *output, struct slice key, const struct fragment **ret)
{
	int r = pass_boundary(output, &key);
	bool cut;

	if (r < 0)
		return r;

	/* No short cuts: the first three each track every key. */
	cut = table_is_full(output, key);
	cut |= follows_wide_gap(output, key);
	cut |= starts_partition(output, key);
	cut |= !output->has_keys && starts_new_keys(output, key);

	r = cut ? cut_before(output, key) : pass_fragments(output, &key);
	if (r == 0)
		*ret = fragment_at(output, key);
	return r;
}

static bool key_has_older(const struct merge_job *job, struct slice key)
{
	for (size_t i = 0; i < job->older_count; i++) {
		const struct table_handle *handle = run_find(&job->older[i], key);

		if (handle && !merge_job_has_input(job, handle))
			return true;
	}
	return merge_job_lost_seq(job, key) > 0;
}

int output_add(struct output *output, const struct entry *versions, size_t count)
{
	const struct fragment *fragment;
	int r;

	if (count == 0)
		return 0;

	fragment = fragment_at(output, versions[0].key);
	if (versions[count - 1].kind == ENTRY_DELETE && !(fragment && fragment->lost_seq > 0) &&
	    !output->keeps_tombstones && !key_has_older(output->job, versions[0].key))
		while (count > 0 && versions[count - 1].kind == ENTRY_DELETE &&
		       !snapshot_list_keeps_delete(output->job->snapshots, versions[count - 1].seq))
			count--;
	if (count == 0)
		return 0;

	r = begin_table(output);
	if (r < 0)
		return r;

	if (count > 1 || (versions[0].kind == ENTRY_DELETE &&
			  snapshot_list_keeps_delete(output->job->snapshots, versions[0].seq)))
		output->flags |= TABLE_HAS_HISTORY;
	if (fragment && fragment_delete_seq(fragment, SEQ_MAX) > versions[count - 1].seq)
		output->fragment_hides = true;
	output->has_keys = true;
	return table_builder_add(output->builder, versions, count);
}

int output_finish(struct output *output)
{
	int r = pass_boundary(output, NULL);

	if (r == 0)
		r = pass_fragments(output, NULL);
	return r < 0 ? r : end_table(output);
}
