/* What the web page shows, collected from the facts about a store. */
#pragma once

#include "lsmdump/commands.h"

/* The buffers hold text that is safe for a terminal, but for the raw `start` and `end`. */
struct page_table {
	struct buffer file, start, end, start_text, end_text;
	uint64_t tree, level, run, size, entries, deletes;
	double left, right; /* on its tree's axis of keys, from 0 to 1 */
};

struct page_values {
	struct buffer file;
	uint64_t size, payload, live;
	bool has_live, in_log;
};

struct page_edit {
	struct buffer time, text;
	uint64_t number, added, added_bytes, removed;
};

struct page_snapshot {
	struct buffer name, time;
};

/* Zero-initialise it. */
struct page {
	bool foreign;
	uint64_t seq, damage_count;
	struct page_table *tables; /* by tree, level, run and key */
	size_t table_count, table_capacity;
	struct page_values *values;
	size_t values_count, values_capacity;
	struct page_edit *edits; /* oldest first */
	size_t edit_count, edit_capacity;
	struct page_snapshot *snapshots;
	size_t snapshot_count, snapshot_capacity;
};

/* Returns as the walks of lsm_inspect.h do. Release the page after a failure too. */
MUST_CHECK int page_collect(struct page *page, const struct store *store);
void page_release(struct page *page);
