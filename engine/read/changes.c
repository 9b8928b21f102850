#include "read/changes.h"

void changes_release(struct changes *changes)
{
	merger_release_cursors(&changes->merger);
	free(changes->merger.sources);
	free(changes->runs);
	free(changes->tables);
	free(changes->ranges);
}

static bool in_window(const struct changes *changes, uint64_t seq)
{
	return seq > changes->after_seq && seq <= changes->last_seq;
}

static int add_range(struct changes *changes, struct key_range range)
{
	int r;

	if (changes->bounds && !key_ranges_overlap(range, *changes->bounds))
		return 0;

	r = ARRAY_RESERVE(changes->ranges, changes->range_capacity, changes->range_count + 1);
	if (r == 0)
		changes->ranges[changes->range_count++] = range;
	return r;
}

static int add_memtable(struct changes *changes, unsigned age)
{
	const struct memtable_set *memtables = changes->read_state->memtable_sets[age];
	const struct memtable *memtable = memtables->trees[changes->tree];
	CLEANUP(freep) struct range_tombstone *tombstones = NULL;
	size_t count = 0;
	int r;

	/* The newest may still be written to, so its last number cannot be read. */
	if (age > 0 && memtables->last_seq <= changes->after_seq)
		return 0;

	memtable_cursor_init(&changes->memtables[age], memtable);
	merger_add(&changes->merger, &changes->memtables[age].cursor);

	r = memtable_range_tombstones(memtable, &tombstones, &count);
	for (size_t i = 0; i < count && r == 0; i++)
		if (in_window(changes, tombstones[i].seq))
			r = add_range(changes,
				      (struct key_range){ tombstones[i].start, tombstones[i].end });
	return r;
}

static int add_table_ranges(struct changes *changes, struct table_handle *handle)
{
	const struct fragments *fragments;
	struct table *table;
	int r;

	if (handle->summary.fragments == 0)
		return 0;

	r = table_handle_open(handle, &table);
	if (r < 0)
		return r;

	fragments = table_fragments(table);
	for (size_t i = 0; i < fragments->count && r == 0; i++) {
		const struct fragment *f = &fragments->items[i];

		if (MAX(fragment_delete_seq(f, changes->last_seq), f->lost_seq) >
		    changes->after_seq)
			r = add_range(changes, (struct key_range){ f->start, f->end });
	}
	return r;
}

static bool may_hold_changes(const struct changes *changes, const struct table_handle *table)
{
	return table->summary.seq_max > changes->after_seq &&
	       (table->summary.seq_min <= changes->last_seq || (table->flags & TABLE_HAS_LOST));
}

static int add_runs(struct changes *changes, const struct tree_runs *runs)
{
	struct table_cursor_options options = { .newer_than = changes->after_seq };
	struct placed_table *next = changes->tables;
	int r = 0;

	for (size_t i = 0; i < runs->count && r == 0; i++) {
		struct run whole = runs->runs[i], chosen = { .tables = next };

		if (changes->bounds)
			whole = run_overlap(&whole, *changes->bounds);
		for (size_t t = 0; t < whole.count && r == 0; t++) {
			if (may_hold_changes(changes, whole.tables[t].handle)) {
				next[chosen.count++] = whole.tables[t];
				r = add_table_ranges(changes, whole.tables[t].handle);
			}
		}
		next += chosen.count;
		run_cursor_init(&changes->runs[i], &chosen, &options, slice_of(NULL, 0));
		merger_add(&changes->merger, &changes->runs[i].cursor);
	}
	return r;
}

static int add_losses(struct changes *changes, const struct loss_list *losses)
{
	int r = 0;

	for (size_t i = 0; i < losses->count; i++) {
		const struct loss *loss = losses->items[i];

		if (loss->table.tree != changes->tree || loss->seq_min > changes->last_seq)
			continue;

		for (const struct lost_keys *lost = loss->ranges;
		     lost < loss->ranges + loss->range_count && r == 0; lost++)
			if (lost->seq_max > changes->after_seq ||
			    loss_affects(loss, changes->after_seq) !=
				    loss_affects(loss, changes->last_seq))
				r = add_range(changes,
					      (struct key_range){ lost->start, lost->end });
	}
	return r;
}

static int compare_starts(const void *a, const void *b)
{
	return slice_compare(((const struct key_range *)a)->start,
			     ((const struct key_range *)b)->start);
}

static void join_ranges(struct changes *changes)
{
	struct key_range *ranges = changes->ranges;
	size_t last = 0;

	if (changes->range_count == 0)
		return;

	qsort(ranges, changes->range_count, sizeof(*ranges), compare_starts);
	for (size_t i = 1; i < changes->range_count; i++) {
		if (slice_compare(ranges[i].start, ranges[last].end) <= 0)
			ranges[last] = key_ranges_hull(ranges[last], ranges[i]);
		else
			ranges[++last] = ranges[i];
	}
	changes->range_count = last + 1;
}

int changes_start(struct changes *changes)
{
	const struct read_state *read_state = changes->read_state;
	const struct tree_runs *runs = &read_state->version->trees[changes->tree];
	int r = 0;

	changes->merger.sources =
		calloc(MEMTABLE_SETS_MAX + runs->count, sizeof(*changes->merger.sources));
	if (!changes->merger.sources)
		return -ENOMEM;

	for (unsigned age = 0; age < read_state->memtable_set_count && r == 0; age++)
		r = add_memtable(changes, age);

	if (r == 0 && read_state->version->seq_max > changes->after_seq) {
		changes->runs = calloc(runs->count + 1, sizeof(*changes->runs));
		changes->tables =
			calloc(read_state->version->table_count, sizeof(*changes->tables));
		r = changes->runs && changes->tables ? add_runs(changes, runs) : -ENOMEM;
	}
	if (r == 0)
		r = add_losses(changes, &read_state->version->losses);
	join_ranges(changes);
	return r;
}

static int key_was_written(const struct changes *changes)
{
	for (size_t i = 0; i < changes->merger.ties; i++) {
		struct cursor *cursor = changes->merger.sources[i].cursor;
		int r = 1;

		while (r > 0 && cursor->entry.seq > changes->last_seq)
			r = cursor->ops->older(cursor);
		if (r != 0)
			return r < 0 ? r : cursor->entry.seq > changes->after_seq;
	}
	return 0;
}

static int arrive(struct changes *changes, int r)
{
	for (; r > 0; r = merger_step(&changes->merger)) {
		if (changes->bounds &&
		    slice_compare(merger_key(&changes->merger), changes->bounds->end) >= 0)
			return 0;

		r = key_was_written(changes);
		if (r != 0)
			break;
	}
	return r;
}

int changes_seek(struct changes *changes, struct slice key)
{
	return arrive(changes, merger_seek(&changes->merger, key));
}

int changes_next(struct changes *changes)
{
	return arrive(changes, merger_step(&changes->merger));
}
