#include "read/run_cursor.h"

static struct run_cursor *run_cursor_of(struct cursor *cursor)
{
	return container_of(cursor, struct run_cursor, cursor);
}

static void close_table(struct cursor *base)
{
	struct run_cursor *cursor = run_cursor_of(base);

	if (cursor->is_open)
		cursor->table.cursor.ops->release(&cursor->table.cursor);
	cursor->is_open = false;
}

/* 1, or 0 if it cannot be read and on_damage has accepted that. */
static int open_handle(struct run_cursor *cursor, struct table_handle *handle, struct table **ret)
{
	struct table_damage damage;
	int r = table_handle_open(handle, ret);

	if (r == 0)
		return 1;
	if (r == -ENOMEM || !cursor->options.on_damage)
		return r;

	damage = (struct table_damage){
		.file = handle->file,
		.start = handle->summary.start,
		.end = handle->summary.end,
		.seq_max = handle->summary.seq_max,
		.error = r,
	};
	r = cursor->options.on_damage(cursor->options.context, &damage);
	return r < 0 ? r : 0;
}

/* 1, or 0 if the table has nothing to offer. */
static int enter(struct run_cursor *cursor, size_t at)
{
	struct table_handle *handle = cursor->run.tables[at].handle;
	struct table *table;
	int r;

	if (cursor->is_open && cursor->at == at)
		return 1;

	close_table(&cursor->cursor);
	cursor->at = at;
	if (handle->summary.seq_max <= cursor->options.newer_than ||
	    table_is_after(handle, cursor->snapshot))
		return 0;

	r = open_handle(cursor, handle, &table);
	if (r <= 0)
		return r;
	if (handle->summary.entries == 0 ||
	    (cursor->prefix.size > 0 && !table_may_hold_prefix(table, cursor->prefix)))
		return 0;

	table_cursor_init(&cursor->table, table, &cursor->options);
	cursor->is_open = true;
	return 1;
}

static int arrive(struct run_cursor *cursor, int r)
{
	if (r > 0)
		cursor->cursor.entry = cursor->table.cursor.entry;
	return r;
}

static int seek_from(struct run_cursor *cursor, size_t at, struct slice key)
{
	struct cursor *table = &cursor->table.cursor;
	int r = 0;

	for (; at < cursor->run.count && r == 0; at++) {
		r = enter(cursor, at);
		if (r > 0)
			r = table->ops->seek(table, key);
	}
	return arrive(cursor, r);
}

/* Looks in the tables before `end`. */
static int seek_back_from(struct run_cursor *cursor, size_t end, const struct slice *key)
{
	struct cursor *table = &cursor->table.cursor;
	int r = 0;

	for (; end > 0 && r == 0; end--) {
		r = enter(cursor, end - 1);
		if (r > 0)
			r = table->ops->seek_before(table, key);
	}
	return arrive(cursor, r);
}

static int run_seek(struct cursor *base, struct slice key)
{
	struct run_cursor *cursor = run_cursor_of(base);

	return seek_from(cursor, run_search(&cursor->run, key), key);
}

static int run_seek_before(struct cursor *base, const struct slice *key)
{
	struct run_cursor *cursor = run_cursor_of(base);
	const struct run *run = &cursor->run;
	size_t end = key ? run_search(run, *key) : run->count;

	if (key && end < run->count &&
	    slice_compare(run->tables[end].handle->summary.start, *key) < 0)
		end++;
	return seek_back_from(cursor, end, key);
}

static int run_next(struct cursor *base)
{
	struct run_cursor *cursor = run_cursor_of(base);
	int r = cursor->table.cursor.ops->next(&cursor->table.cursor);

	return r != 0 ? arrive(cursor, r) : seek_from(cursor, cursor->at + 1, slice_of(NULL, 0));
}

static int run_prev(struct cursor *base)
{
	struct run_cursor *cursor = run_cursor_of(base);
	int r = cursor->table.cursor.ops->prev(&cursor->table.cursor);

	return r != 0 ? arrive(cursor, r) : seek_back_from(cursor, cursor->at, NULL);
}

static int run_older(struct cursor *base)
{
	struct run_cursor *cursor = run_cursor_of(base);

	return arrive(cursor, cursor->table.cursor.ops->older(&cursor->table.cursor));
}

void run_cursor_init(struct run_cursor *cursor, const struct run *run,
		     const struct table_cursor_options *options, struct slice prefix)
{
	static const struct cursor_ops ops = {
		run_seek, run_seek_before, run_next, run_prev, run_older, close_table,
	};

	cursor->cursor.ops = &ops;
	cursor->run = *run;
	cursor->options = *options;
	cursor->prefix = prefix;
	cursor->snapshot = SEQ_MAX;
	cursor->at = 0;
	cursor->is_open = false;
}

int run_cursor_cover(struct run_cursor *cursor, struct slice key, uint64_t snapshot,
		     struct cover *ret)
{
	const struct run *run = &cursor->run;
	size_t at = run_search(run, key);
	struct table_handle *handle = at < run->count ? run->tables[at].handle : NULL;
	struct cover cover = { 0 };
	struct table *table;

	if (!handle || slice_compare(key, handle->summary.start) < 0) {
		if (at > 0)
			cover.start = run->tables[at - 1].handle->summary.end;
		if (handle)
			cover.end = handle->summary.start;
		cover.has_end = handle;
		*ret = cover;
		return 0;
	}

	if (handle->summary.fragments > 0 && !table_is_after(handle, snapshot)) {
		int r = open_handle(cursor, handle, &table);

		if (r < 0)
			return r;
		if (r > 0)
			cover = fragments_cover(table_fragments(table), key, snapshot);
	}
	cover_narrow(&cover, &(struct cover){ .start = handle->summary.start,
					      .end = handle->summary.end,
					      .has_end = true });
	*ret = cover;
	return 0;
}
