#include "lsmdump/html.h"

void page_release(struct page *page)
{
	for (size_t i = 0; i < page->table_count; i++) {
		buffer_release(&page->tables[i].file);
		buffer_release(&page->tables[i].start);
		buffer_release(&page->tables[i].end);
		buffer_release(&page->tables[i].start_text);
		buffer_release(&page->tables[i].end_text);
	}
	for (size_t i = 0; i < page->values_count; i++)
		buffer_release(&page->values[i].file);
	for (size_t i = 0; i < page->edit_count; i++) {
		buffer_release(&page->edits[i].time);
		buffer_release(&page->edits[i].text);
	}
	for (size_t i = 0; i < page->snapshot_count; i++) {
		buffer_release(&page->snapshots[i].name);
		buffer_release(&page->snapshots[i].time);
	}
	free(page->tables);
	free(page->values);
	free(page->edits);
	free(page->snapshots);
}

static uint64_t number_of(const struct lsm_fact *fact, const char *name)
{
	return lsm_fact_field(fact, name).number;
}

static int copy_text(const struct lsm_fact *fact, const char *name, struct buffer *out)
{
	struct lsm_field field = lsm_fact_field(fact, name);

	buffer_clear(out);
	format_scalar(out, &field);
	return buffer_status(out);
}

static int copy_time(const struct lsm_fact *fact, struct buffer *out)
{
	const size_t date_size = strlen("2000-01-01"), size = strlen("2000-01-01 00:00:00");
	int r = copy_text(fact, "time", out);

	if (r == 0 && out->size > size && out->data[date_size] == 'T') {
		out->data[date_size] = ' ';
		out->size = size;
	}
	return r;
}

static int copy_key(const struct page *page, struct lsm_field key, struct buffer *raw,
		    struct buffer *text)
{
	return buffer_assign(raw, field_bytes(&key))	 ?:
	       format_key(text, page->foreign, &key) ?: buffer_status(text);
}

static int add_table(struct page *page, const struct lsm_fact *fact)
{
	struct page_table *table;

	if (ARRAY_RESERVE(page->tables, page->table_capacity, page->table_count + 1) < 0)
		return -ENOMEM;

	table = &page->tables[page->table_count++];
	*table = (struct page_table){
		.tree = number_of(fact, "tree"),
		.level = number_of(fact, "level"),
		.run = number_of(fact, "run"),
		.size = number_of(fact, "size"),
		.entries = number_of(fact, "entries"),
		.deletes = number_of(fact, "deletes"),
	};
	if (copy_key(page, lsm_fact_field(fact, "start"), &table->start, &table->start_text) < 0 ||
	    copy_key(page, lsm_fact_field(fact, "end"), &table->end, &table->end_text) < 0)
		return -ENOMEM;
	return copy_text(fact, "file", &table->file);
}

static int add_values(struct page *page, const struct lsm_fact *fact)
{
	struct page_values *values;

	if (ARRAY_RESERVE(page->values, page->values_capacity, page->values_count + 1) < 0)
		return -ENOMEM;

	values = &page->values[page->values_count++];
	*values = (struct page_values){
		.size = number_of(fact, "size"),
		.payload = number_of(fact, "payload"),
		.live = number_of(fact, "live"),
		.has_live = lsm_fact_field(fact, "live").type != LSM_FIELD_ABSENT,
		.in_log = fact_is(fact, "log"),
	};
	return copy_text(fact, "file", &values->file);
}

static int add_snapshot(struct page *page, const struct lsm_fact *fact)
{
	struct page_snapshot *snapshot;

	if (ARRAY_RESERVE(page->snapshots, page->snapshot_capacity, page->snapshot_count + 1) < 0)
		return -ENOMEM;

	snapshot = &page->snapshots[page->snapshot_count++];
	*snapshot = (struct page_snapshot){ 0 };
	return copy_text(fact, "name", &snapshot->name) ?: copy_time(fact, &snapshot->time);
}

static int take_shape(void *context, const struct lsm_fact *fact)
{
	struct page *page = context;

	page->damage_count += fact_is(fact, "damage");
	if (fact_is(fact, "store"))
		page->seq = number_of(fact, "seq");
	if (fact_is(fact, "table"))
		return add_table(page, fact);
	if (fact_is(fact, "values") || fact_is(fact, "log"))
		return add_values(page, fact);
	return fact_is(fact, "snapshot") ? add_snapshot(page, fact) : 0;
}

static int take_history(void *context, const struct lsm_fact *fact)
{
	struct page *page = context;
	struct page_edit *edit;

	page->damage_count += fact_is(fact, "damage");
	if (fact_is(fact, "edit")) {
		if (ARRAY_RESERVE(page->edits, page->edit_capacity, page->edit_count + 1) < 0)
			return -ENOMEM;
		page->edits[page->edit_count++] =
			(struct page_edit){ .number = number_of(fact, "seq") };
	}
	if (page->edit_count == 0)
		return 0;

	edit = &page->edits[page->edit_count - 1];
	if (fact_is(fact, "note"))
		return copy_time(fact, &edit->time) ?: copy_text(fact, "text", &edit->text);

	edit->removed += fact_is(fact, "remove");
	if (fact_is(fact, "table") || fact_is(fact, "values")) {
		edit->added++;
		edit->added_bytes += number_of(fact, "size");
	}
	return 0;
}

/* Where a table begins or ends. */
struct edge {
	struct slice key;
	double *position;
	double density; /* the change, here, of the bytes that lie between neighbouring edges */
};

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;

	return slice_compare(a->key, b->key);
}

/*
 * Keys are far from evenly spread, so the axis measures bytes: each table's are
 * shared equally among the stretches that the other tables' edges cut it into.
 */
static int place_tables(struct page_table *tables, size_t count)
{
	CLEANUP(freep) struct edge *edges = calloc(2 * count, sizeof(*edges));
	double density = 0, position = 0;

	if (!edges)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++) {
		edges[2 * i] = (struct edge){ buffer_slice(&tables[i].start), &tables[i].left, 0 };
		edges[2 * i + 1] =
			(struct edge){ buffer_slice(&tables[i].end), &tables[i].right, 0 };
	}
	qsort(edges, 2 * count, sizeof(*edges), compare_edges);

	for (size_t i = 0, rank = 0; i < 2 * count; i++) {
		if (compare_edges(&edges[rank], &edges[i]) != 0)
			rank = i;
		*edges[i].position = (double)rank;
	}
	for (size_t i = 0; i < count; i++) {
		double share = (double)tables[i].size / MAX(tables[i].right - tables[i].left, 1);

		edges[(size_t)tables[i].left].density += share;
		edges[(size_t)tables[i].right].density -= share;
	}
	for (size_t i = 0; i < 2 * count; i++) {
		density += edges[i].density;
		edges[i].density = position;
		*edges[i].position = edges[(size_t)*edges[i].position].density;
		position += density;
	}
	for (size_t i = 0; i < count; i++) {
		tables[i].left /= MAX(position, 1);
		tables[i].right /= MAX(position, 1);
	}
	return 0;
}

int page_collect(struct page *page, const struct store *store)
{
	int r;

	page->foreign = !store->is_file_system;
	r = lsm_inspect_store(store->db,
			      &(struct lsm_inspector){ take_shape, page, .load = false });
	if (r >= 0)
		r = lsm_inspect_history(store->db, &(struct lsm_inspector){ take_history, page,
									    .key = store->key });

	for (size_t first = 0, end = 0; first < page->table_count && r >= 0; first = end) {
		while (end < page->table_count &&
		       page->tables[end].tree == page->tables[first].tree)
			end++;
		r = place_tables(page->tables + first, end - first);
	}
	return r < 0 ? r : page->damage_count > 0;
}
