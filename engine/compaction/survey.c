/*
 * Tables are small beside the log that they keep alive, so their sizes say
 * little of where dead space is. Their samples do: each is looked up, and its
 * weight is credited to the table, if any, whose newer entry hides it.
 */
#include "compaction/plan.h"
#include "db/losses.h"

/* Deletes slow scans down when there are at least this many, and they are a quarter of a table. */
#define DENSE_DELETES_MIN 256

struct finding {
	uint64_t frees;
	unsigned sink_level;
	bool rewrite;
};

struct survey {
	struct lsm *db;
	enum urgency urgency;
	struct version *version;
	struct snapshot_list snapshots;
	struct finding *findings; /* for each table of the version */
	uint64_t weight, dead;

	/* The table being sampled. */
	const struct tree_runs *runs;
	size_t index;
	/*
	 * For each run, what the last lookup found. Many samples may be of one key with
	 * a long history, whose block is too large for the cache.
	 */
	struct table_hit *last_hits;
};

static void survey_release(struct survey *survey)
{
	free(survey->findings);
	snapshot_list_release(&survey->snapshots);
	version_unref(survey->version);
}

/* Whether the table holds something for the key that is newer than the sample, up to `viewer`. */
static int hides(struct table_handle *handle, const struct table_sample *sample, uint64_t hash,
		 uint64_t viewer, struct table_hit *last)
{
	struct table_hit hit;
	struct table *table;
	int r;

	if (handle->summary.seq_max <= sample->seq)
		return 0;

	r = table_handle_open(handle, &table);
	if (r < 0)
		return r;
	if (fragments_cover(table_fragments(table), sample->key, viewer).delete_seq > sample->seq)
		return 1;

	if (!last->block || !slice_equal(last->entry.key, sample->key)) {
		block_unref(TAKE(last->block));
		r = table_get(table, sample->key, hash, last);
		if (r <= 0)
			return r;
	}

	for (hit = *last, r = 1; r > 0 && hit.entry.seq > viewer;)
		r = table_hit_older(&hit);
	return r <= 0 ? r : hit.entry.seq > sample->seq;
}

static int check_sample(void *context, const struct table_sample *sample)
{
	struct survey *survey = context;
	uint64_t viewer = snapshot_list_first_seeing(&survey->snapshots, sample->seq);
	uint64_t hash = filter_hash(sample->key);
	const struct run *own = &survey->runs->runs[survey->index];

	survey->weight += sample->weight;

	/* The nearest first, since that is the cheapest to bring down. */
	for (size_t index = survey->index + 1; index-- > 0;) {
		const struct run *run = &survey->runs->runs[index];
		struct table_handle *handle = run_find(run, sample->key);
		struct finding *finding;
		int r;

		if (!handle || (run == own && !(handle->flags & TABLE_HAS_HISTORY)))
			continue;

		r = hides(handle, sample, hash, viewer, &survey->last_hits[index]);
		if (r == -ENOMEM)
			return r;
		if (r <= 0)
			continue;

		finding = &survey->findings[run->tables + run_search(run, sample->key) -
					    survey->version->tables];
		finding->frees += sample->weight;
		if (run == own)
			finding->rewrite = true;
		else
			finding->sink_level =
				MAX(finding->sink_level, MAX(own->placement.level, 1));
		survey->dead += sample->weight;
		break;
	}
	return 0;
}

/* If not, the table need not be opened, which spares most of a large store. */
static bool may_be_hidden(const struct survey *survey, const struct table_handle *handle)
{
	for (size_t index = 0; index < survey->index; index++)
		if (run_overlap(&survey->runs->runs[index], table_range(handle)).count > 0)
			return true;
	return handle->flags & TABLE_HAS_HISTORY;
}

static int sample_table(struct survey *survey, struct table *table)
{
	int r;

	survey->last_hits = calloc(survey->index + 1, sizeof(*survey->last_hits));
	if (!survey->last_hits)
		return -ENOMEM;

	/* The hits borrow their keys from the samples, so none outlives this table. */
	r = table_for_each_sample(table, check_sample, survey);
	for (size_t index = 0; index <= survey->index; index++)
		block_unref(survey->last_hits[index].block);
	free(TAKE(survey->last_hits));
	return r;
}

static int sample_tree(struct survey *survey)
{
	for (survey->index = 0; survey->index < survey->runs->count; survey->index++) {
		const struct run *run = &survey->runs->runs[survey->index];

		for (size_t t = 0; t < run->count; t++) {
			struct table_handle *handle = run->tables[t].handle;
			struct table *table;
			int r;

			if (upkeep_is_stopping(&survey->db->upkeep))
				return -ECANCELED;
			if (!may_be_hidden(survey, handle)) {
				survey->weight +=
					handle->summary.raw_bytes + handle->summary.ref_bytes;
				continue;
			}

			/* An unreadable table is for compaction or a repair to deal with. */
			r = table_handle_open(handle, &table);
			if (r == 0)
				r = sample_table(survey, table);
			if (r == -ENOMEM)
				return r;
		}
	}
	return 0;
}

/* The bytes of tables that bringing this one down to `level` would rewrite. */
static uint64_t descent_cost(const struct tree_runs *runs, size_t index,
			     const struct table_handle *handle, unsigned level)
{
	uint64_t cost = table_handle_size(handle);

	while (++index < runs->count && runs->runs[index].placement.level <= level) {
		struct run under = run_overlap(&runs->runs[index], table_range(handle));

		cost += run_bytes(&under);
	}
	return cost;
}

static struct finding judge(const struct survey *survey, const struct tree_runs *runs, size_t index,
			    const struct table_handle *handle, struct finding finding)
{
	const struct table_summary *summary = &handle->summary;
	uint64_t unit = survey->db->options.segment_size;
	bool idle = survey->urgency >= URGENCY_IDLE;
	bool at_bottom = first_overlapping_run(runs, index, table_range(handle)) == runs->count;
	bool stale = handle->epoch != survey->snapshots.epoch;

	if (survey->urgency == URGENCY_FULL)
		return (struct finding){ .sink_level = LAST_LEVEL,
					 .rewrite = stale && (handle->flags & TABLE_HAS_HISTORY) };

	finding.rewrite &= stale;
	if (!(idle && survey->dead > survey->weight / 16 + MIN(unit / 8, survey->weight / 2)) &&
	    finding.frees <
		    MAX(2 * descent_cost(runs, index, handle, finding.sink_level), unit / 4))
		finding = (struct finding){ 0 };

	if (summary->deletes >= DENSE_DELETES_MIN && 4 * summary->deletes >= summary->entries) {
		if (at_bottom)
			finding.rewrite |= stale;
		else if (summary->deletes * (idle ? 4096 : 128) >=
			 descent_cost(runs, index, handle, LAST_LEVEL))
			finding.sink_level = LAST_LEVEL;
	}
	return finding;
}

static void mark_tables(struct survey *survey, const struct tree_runs *runs)
{
	WITH_MUTEX(&survey->db->mutex);
	for (size_t index = 0; index < runs->count; index++) {
		const struct run *run = &runs->runs[index];

		for (const struct placed_table *t = run->tables; t < run->tables + run->count;
		     t++) {
			struct table_handle *handle = t->handle;
			struct finding finding =
				judge(survey, runs, index, handle,
				      survey->findings[t - survey->version->tables]);

			handle->sink_level = MAX(handle->sink_level, finding.sink_level);
			handle->rewrite |= finding.rewrite;

			/* It was compacted meanwhile, so its successors need a look of their own.
			 */
			if (handle->replaced && (finding.sink_level > 0 || finding.rewrite))
				upkeep_note_garbage(&survey->db->upkeep);
		}
	}
}

int survey_run(struct lsm *db, enum urgency urgency)
{
	CLEANUP(survey_release) struct survey survey = { .db = db, .urgency = urgency };
	int r;

	pthread_mutex_lock(&db->mutex);
	survey.version = version_ref(db->view->version);
	pthread_mutex_unlock(&db->mutex);

	survey.findings = calloc(survey.version->table_count + 1, sizeof(*survey.findings));
	r = survey.findings ? snapshot_list_take(db, &survey.snapshots) : -ENOMEM;

	for (unsigned tree = 0; tree < db->tree_count && r == 0 && urgency < URGENCY_FULL; tree++) {
		survey.runs = &survey.version->trees[tree];
		r = sample_tree(&survey);
	}
	for (unsigned tree = 0; tree < db->tree_count && r == 0; tree++)
		mark_tables(&survey, &survey.version->trees[tree]);
	return r ?: losses_prune(db);
}
