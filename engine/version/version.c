#include "version/version.h"

#include "table/data_block.h"
#include "table/key_head.h"

int table_handle_new(struct store_file *file, struct cache *cache, const struct table_info *info,
		     struct table_handle **ret)
{
	struct table_handle *handle =
		calloc(1, sizeof(*handle) + info->summary.start.size + info->summary.end.size);

	if (!handle)
		return -ENOMEM;

	atomic_init(&handle->refs, 1);
	handle->file = store_file_ref(file);
	handle->cache = cache;
	handle->tree = info->tree;
	handle->flags = info->flags;
	handle->summary = info->summary;
	handle->segments = info->segments;
	table_summary_move_keys(&handle->summary, handle + 1);
	*ret = handle;
	return 0;
}

static struct table_handle *table_handle_ref(struct table_handle *handle)
{
	atomic_fetch_add_explicit(&handle->refs, 1, memory_order_relaxed);
	return handle;
}

void table_handle_unref(struct table_handle *handle)
{
	struct table *table;

	if (atomic_fetch_sub_explicit(&handle->refs, 1, memory_order_acq_rel) > 1)
		return;

	table = atomic_load(&handle->table);
	table_closep(&table);
	store_file_unref(handle->file);
	free(handle);
}

int table_handle_open_slowly(struct table_handle *handle, struct table **ret)
{
	struct table *table, *first = NULL;
	int r;

	r = table_open(handle->file, handle->cache, &table);
	if (r < 0)
		return r;

	if (!atomic_compare_exchange_strong(&handle->table, &first, table)) {
		table_close(table);
		table = first;
	}
	*ret = table;
	return 0;
}

struct table_info placed_table_info(const struct placed_table *table)
{
	const struct table_handle *handle = table->handle;

	return (struct table_info){
		.identity = *store_file_identity(handle->file),
		.size = table_handle_size(handle),
		.tree = handle->tree,
		.placement = table->placement,
		.flags = handle->flags,
		.summary = handle->summary,
		.segments = handle->segments,
	};
}

static uint64_t head_in_run(const struct run *run, struct slice key)
{
	return key_head(slice_of(key.data + run->prefix.size, key.size - run->prefix.size));
}

/* Of a run that has tables. */
static size_t end_heads_below(const struct run *run, uint64_t head)
{
	size_t base = 0;

	for (size_t span = run->count; span > 1; span -= span / 2)
		base += -(size_t)(run->tables[base + span / 2 - 1].end_head < head) & span / 2;
	return base + (run->tables[base].end_head < head);
}

size_t run_search(const struct run *run, struct slice key)
{
	size_t low = 0, high = run->count;

	/* Heads lie side by side, and need no branch. They leave only the tables that tie. */
	if (high > 1 && run->prefix.data && key.size > 0 && slice_starts_with(key, run->prefix)) {
		uint64_t head = head_in_run(run, key);

		low = end_heads_below(run, head);
		if (low == high || run->tables[low].end_head > head)
			return low;
		if (head < UINT64_MAX)
			high = end_heads_below(run, head + 1);
	}

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (slice_compare(run->tables[middle].handle->summary.end, key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct table_handle *run_find(const struct run *run, struct slice key)
{
	size_t at = run_search(run, key);

	if (at == run->count || slice_compare(key, run->tables[at].handle->summary.start) < 0)
		return NULL;
	return run->tables[at].handle;
}

struct run run_overlap(const struct run *run, struct key_range range)
{
	size_t first = run_search(run, range.start), end = run_search(run, range.end);
	struct run part = *run;

	if (end < run->count &&
	    slice_compare(run->tables[end].handle->summary.start, range.end) < 0)
		end++;

	part.tables += first;
	part.count = end > first ? end - first : 0;
	return part;
}

uint64_t run_bytes(const struct run *run)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < run->count; i++)
		bytes += table_handle_size(run->tables[i].handle);
	return bytes;
}

struct key_range run_range(const struct run *run)
{
	return (struct key_range){ run->tables[0].handle->summary.start,
				   run->tables[run->count - 1].handle->summary.end };
}

static int compare_runs(const struct placed_table *a, const struct placed_table *b)
{
	if (a->handle->tree != b->handle->tree)
		return a->handle->tree < b->handle->tree ? -1 : 1;
	if (a->placement.level != b->placement.level)
		return a->placement.level < b->placement.level ? -1 : 1;
	return (a->placement.run < b->placement.run) - (a->placement.run > b->placement.run);
}

static int compare_places(const void *left, const void *right)
{
	const struct placed_table *a = left, *b = right;
	int order = compare_runs(a, b);

	return order != 0 ? order
			  : slice_compare(a->handle->summary.start, b->handle->summary.start);
}

static int placed_table_compare_handles(const void *a, const void *b)
{
	uintptr_t left = (uintptr_t)((const struct placed_table *)a)->handle;
	uintptr_t right = (uintptr_t)((const struct placed_table *)b)->handle;

	return (left > right) - (left < right);
}

static int collect_tables(struct version *version, const struct version *base,
			  const struct version_change *change)
{
	CLEANUP(freep) struct placed_table *removed = NULL;
	size_t base_count = base ? base->table_count : 0;

	removed = calloc(change->removed_count + 1, sizeof(*removed));
	version->tables = calloc(base_count + change->added_count + 1, sizeof(*version->tables));
	if (!removed || !version->tables)
		return -ENOMEM;

	for (size_t i = 0; i < change->removed_count; i++)
		removed[i] = change->removed[i];
	qsort(removed, change->removed_count, sizeof(*removed), placed_table_compare_handles);

	for (size_t i = 0; i < base_count; i++)
		if (!bsearch(&base->tables[i], removed, change->removed_count, sizeof(*removed),
			     placed_table_compare_handles))
			version->tables[version->table_count++] = base->tables[i];
	for (size_t i = 0; i < change->added_count; i++)
		version->tables[version->table_count++] = change->added[i];

	for (size_t i = 0; i < version->table_count; i++)
		table_handle_ref(version->tables[i].handle);
	qsort(version->tables, version->table_count, sizeof(*version->tables), compare_places);
	return 0;
}

static void cut_heads(struct run *run, struct placed_table *tables)
{
	struct key_range range = run_range(run);

	run->prefix = slice_of(range.end.data, common_prefix_size(range.start, range.end));
	for (size_t i = 0; i < run->count; i++)
		tables[i].end_head = head_in_run(run, tables[i].handle->summary.end);
}

static int form_runs(struct version *version)
{
	size_t count = 0;

	for (size_t i = 0; i < version->table_count; i++)
		count += i == 0 || compare_runs(&version->tables[i - 1], &version->tables[i]) != 0;

	version->runs = calloc(count + 1, sizeof(*version->runs));
	if (!version->runs)
		return -ENOMEM;

	for (struct run *run = version->runs; run < version->runs + count; run++) {
		const struct placed_table *first =
			run == version->runs ? version->tables : run[-1].tables + run[-1].count;
		struct tree_runs *tree = &version->trees[first->handle->tree];

		*run = (struct run){ .tables = first, .placement = first->placement };
		for (const struct placed_table *table = first;
		     table < version->tables + version->table_count &&
		     compare_runs(first, table) == 0;
		     table++) {
			if (table > first && slice_compare(table[-1].handle->summary.end,
							   table->handle->summary.start) > 0)
				return -EUCLEAN;
			run->count++;
			version->seq_max = MAX(version->seq_max, table->handle->summary.seq_max);
			run->has_fragments |= table->handle->summary.fragments > 0;
			run->has_lost |= (table->handle->flags & TABLE_HAS_LOST) != 0;
		}
		cut_heads(run, version->tables + (first - version->tables));
		if (tree->count++ == 0)
			tree->runs = run;
		tree->level0_count += run->placement.level == 0;
	}
	return 0;
}

static int collect_losses(struct version *version, const struct version *base,
			  const struct version_change *change)
{
	const struct loss_list *dropped = change->dropped_losses;
	int r = base ? loss_list_put_all(&version->losses, &base->losses) : 0;

	for (size_t i = 0; dropped && i < dropped->count && r == 0; i++)
		if (!loss_list_remove(&version->losses, loss_number(dropped->items[i])))
			r = -EAGAIN;
	return r == 0 && change->losses ? loss_list_put_all(&version->losses, change->losses) : r;
}

int version_new(const struct version *base, const struct version_change *change,
		struct version **ret)
{
	CLEANUP(version_unrefp) struct version *version = calloc(1, sizeof(*version));
	int r;

	if (!version)
		return -ENOMEM;
	atomic_init(&version->refs, 1);

	r = collect_tables(version, base, change);
	if (r == 0)
		r = form_runs(version) ?: collect_losses(version, base, change);
	if (r == 0)
		*ret = TAKE(version);
	return r;
}

struct version *version_ref(struct version *version)
{
	atomic_fetch_add_explicit(&version->refs, 1, memory_order_relaxed);
	return version;
}

void version_unref(struct version *version)
{
	if (atomic_fetch_sub_explicit(&version->refs, 1, memory_order_acq_rel) > 1)
		return;

	for (size_t i = 0; i < version->table_count; i++)
		table_handle_unref(version->tables[i].handle);
	loss_list_release(&version->losses);
	free(version->tables);
	free(version->runs);
	free(version);
}
