#include "compaction/prune.h"

#include "read/merger.h"
#include "read/run_cursor.h"

/* Every version in a job's inputs. */
struct input_versions {
	const struct merge_job *job;
	struct memtable_cursor memtable;
	struct run_cursor *runs;
	struct merger merger; /* without sources until the first version is asked for */
	size_t tie;           /* the source that gave the last version */
};

static void input_versions_release(struct input_versions *inputs)
{
	merger_release_cursors(&inputs->merger);
	free(inputs->merger.sources);
	free(inputs->runs);
}

static int seek_first(struct input_versions *inputs)
{
	const struct table_cursor_options options = { .streaming = true };
	const struct merge_job *job = inputs->job;
	struct merger *merger = &inputs->merger;

	inputs->runs = calloc(job->input_count + 1, sizeof(*inputs->runs));
	merger->sources = calloc(job->input_count + 1, sizeof(*merger->sources));
	if (!inputs->runs || !merger->sources)
		return -ENOMEM;

	if (job->memtable) {
		memtable_cursor_init(&inputs->memtable, job->memtable);
		merger_add(merger, &inputs->memtable.cursor);
	}
	for (size_t i = 0; i < job->input_count; i++) {
		run_cursor_init(&inputs->runs[i], &job->inputs[i], &options, slice_of(NULL, 0));
		merger_add(merger, &inputs->runs[i].cursor);
	}
	return merger_seek(merger, slice_of(NULL, 0));
}

static int advance(struct input_versions *inputs)
{
	struct cursor *cursor = inputs->merger.sources[inputs->tie].cursor;
	int r = cursor->ops->older(cursor);

	if (r != 0)
		return r;
	if (++inputs->tie < inputs->merger.ties)
		return 1;
	if (inputs->job->cancellable && env_is_closing(inputs->job->env))
		return -ECANCELED;

	inputs->tie = 0;
	return merger_step(&inputs->merger);
}

static int next_version(void *context, struct entry *ret)
{
	struct input_versions *inputs = context;
	int r = inputs->merger.sources ? advance(inputs) : seek_first(inputs);

	if (r > 0)
		*ret = inputs->merger.sources[inputs->tie].cursor->entry;
	return r;
}

/* A lost version may lie between any two tombstones, so none is known to hide nothing. */
static bool meets_loss(const struct merge_job *job, const struct range_tombstone *tombstones,
		       size_t count)
{
	for (size_t i = 0; job->known_losses && i < count; i++)
		if (loss_list_overlaps(job->known_losses, job->tree, tombstones[i].start,
				       tombstones[i].end))
			return true;
	return false;
}

int merge_job_fragment(const struct merge_job *job, const struct range_tombstone *tombstones,
		       size_t count, struct fragments *ret)
{
	CLEANUP(input_versions_release) struct input_versions inputs = { .job = job };
	struct version_feed feed = { next_version, &inputs, .allowance = count };
	uint64_t entries = 0;

	if (meets_loss(job, tombstones, count))
		return fragments_build(tombstones, count, job->snapshots->seqs,
				       job->snapshots->count, ret);

	for (size_t i = 0; i < job->input_count; i++)
		for (size_t t = 0; t < job->inputs[i].count; t++)
			entries += job->inputs[i].tables[t].handle->summary.entries;

	/* Pruning pays if fragmenting multiplies the tombstones, or they outnumber the entries. */
	if (!job->memtable)
		feed.allowance = MIN(count, entries);
	return fragments_build_pruned(tombstones, count, job->snapshots->seqs,
				      job->snapshots->count, &feed, ret);
}
