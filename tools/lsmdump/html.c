/* Writes a store as one page, which runs no script and fetches nothing. */
#include "lsmdump/html.h"

#include "base/escape.h"
#include "base/size.h"

#include <inttypes.h>
#include <stdio.h>

static const char head[] =
	"<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
	"<meta name=viewport content='width=device-width,initial-scale=1'>\n"
	"<meta http-equiv=Content-Security-Policy "
	"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<style>\n"
	":root{color-scheme:light dark;--soft:#8882;--dim:#777;--table:#3b74c4;--live:#2f9160}\n"
	"body{font:14px/1.4 system-ui,sans-serif;max-width:72em;margin:1.5em auto;padding:0 1em}\n"
	"h1{font-size:1.4em;overflow-wrap:anywhere}h2{font-size:1.1em;margin:1.5em 0 .3em}\n"
	"p{margin:.3em 0}p,th,summary,small{color:var(--dim)}.damage{color:#d33}\n"
	".totals,.halves{display:flex;flex-wrap:wrap;gap:0 2.5em}\n"
	".halves>*{flex:1 1 24em;min-width:0}.halves>*+*{flex-basis:40em}\n"
	".totals b{display:block;font-size:1.5em}\n"
	".run{display:flex;align-items:center;margin:3px 0}.run>span{width:15em;flex:none}\n"
	".bar{position:relative;flex:1;height:1.4em;background:var(--soft)}\n"
	".bar i{position:absolute;height:100%;min-width:3px;background:var(--table);"
	"box-shadow:inset -1px 0 Canvas}.bar i:hover{background:#e08a1e}\n"
	"td .bar{height:.9em;min-width:5em}td .bar i{min-width:0;background:var(--live)}\n"
	".axis{display:flex;justify-content:space-between;gap:2em;margin-left:15em;"
	"overflow-wrap:anywhere}\n"
	".scroll{max-height:22em;overflow:auto}table{border-collapse:collapse;width:100%}\n"
	"td,th{padding:.15em .5em;text-align:left;white-space:nowrap}\n"
	"th{position:sticky;top:0;z-index:1;background:Canvas}tr{border-bottom:1px solid "
	"var(--soft)}\n"
	".n{text-align:right;font-variant-numeric:tabular-nums}\n"
	"</style>\n";

static const char table_end[] = "</table></div>\n";

/* For text that is already safe for a terminal. */
static void put_text(struct slice text)
{
	for (size_t i = 0; i < text.size; i++) {
		if (strchr("<>&\"'", text.data[i]))
			printf("&#%d;", text.data[i]);
		else
			putchar(text.data[i]);
	}
}

static void put_name(const char *name)
{
	struct escaped_text escaped = escape(name);

	put_text(slice_of_string(escaped.text));
}

static void put_between(const char *before, const struct buffer *text, const char *after)
{
	fputs(before, stdout);
	put_text(buffer_slice(text));
	fputs(after, stdout);
}

static void put_totals(const struct page *page)
{
	uint64_t table_bytes = 0, value_bytes = 0, dead_bytes = 0;

	for (size_t i = 0; i < page->table_count; i++)
		table_bytes += page->tables[i].size;
	for (size_t i = 0; i < page->values_count; i++) {
		value_bytes += page->values[i].size;
		if (page->values[i].has_live)
			dead_bytes += page->values[i].payload - page->values[i].live;
	}
	printf("<div class=totals><div><b>%s</b>in %zu tables</div>", size_format(table_bytes).text,
	       page->table_count);
	printf("<div><b>%s</b>in %zu segments and packs</div>", size_format(value_bytes).text,
	       page->values_count);
	printf("<div><b>%s</b>of those dead</div>", size_format(dead_bytes).text);
	printf("<div><b>%" PRIu64 "</b>operations</div><div><b>%zu</b>snapshots</div></div>\n",
	       page->seq, page->snapshot_count);
}

/* Returns how many of the tables, from the first on, are one run. */
static size_t put_run(const struct page_table *tables, size_t count)
{
	uint64_t bytes = 0;
	size_t end = 0;

	while (end < count && tables[end].level == tables->level && tables[end].run == tables->run)
		bytes += tables[end++].size;

	printf("<div class=run><span><b>L%" PRIu64 "</b> %zu table%s, %s</span><div class=bar>\n",
	       tables->level, end, end == 1 ? "" : "s", size_format(bytes).text);
	for (const struct page_table *table = tables; table < tables + end; table++) {
		printf("<i style='left:%.3f%%;width:%.3f%%' ", 100 * table->left,
		       100 * (table->right - table->left));
		put_between("title='", &table->file, ", ");
		fputs(size_format(table->size).text, stdout);
		put_between("&#10;from ", &table->start_text, "");
		put_between("&#10;to ", &table->end_text, "'></i>\n");
	}
	puts("</div></div>");
	return end;
}

static void put_table_list(const struct page_table *tables, size_t count)
{
	puts("<details><summary>Tables and their key ranges</summary><div class=scroll><table>\n"
	     "<tr><th>File<th class=n>Level<th class=n>Size<th class=n>Entries"
	     "<th class=n>Deletes<th>From<th>To");
	for (const struct page_table *table = tables; table < tables + count; table++) {
		put_between("<tr><td>", &table->file, "");
		printf("<td class=n>%" PRIu64 "<td class=n>%s<td class=n>%" PRIu64
		       "<td class=n>%" PRIu64,
		       table->level, size_format(table->size).text, table->entries, table->deletes);
		put_between("<td>", &table->start_text, "");
		put_between("<td>", &table->end_text, "\n");
	}
	printf("%s</details>\n", table_end);
}

static void put_tree(const char *name, const struct page_table *tables, size_t count)
{
	const struct page_table *first = tables, *last = tables;

	fputs("<h2>Tree ", stdout);
	put_name(name);
	puts(count > 0 ? "</h2>" : "</h2><p>No tables.</p>");
	if (count == 0)
		return;

	for (size_t done = 0; done < count;)
		done += put_run(tables + done, count - done);
	for (const struct page_table *table = tables; table < tables + count; table++) {
		first = table->left < first->left ? table : first;
		last = table->right > last->right ? table : last;
	}
	put_between("<div class=axis><small>", &first->start_text, "</small>");
	put_between("<small>", &last->end_text, "</small></div>\n");
	put_table_list(tables, count);
}

static void put_values(const struct page *page)
{
	puts("<section><h2>Segments and packs</h2>"
	     "<p>Live bytes are those that a table refers to.</p>"
	     "<div class=scroll><table>\n<tr><th>File<th class=n>Size<th class=n>Live<th "
	     "width=50%>");
	for (size_t i = 0; i < page->values_count; i++) {
		const struct page_values *values = &page->values[i];
		double percent = 100 * (double)values->live / (double)MAX(values->payload, 1);

		put_between("<tr><td>", &values->file, "");
		printf("<td class=n>%s", size_format(values->size).text);
		if (values->has_live)
			printf("<td class=n>%.0f%%<td><div class=bar><i style='width:%.1f%%'></i>"
			       "</div>\n",
			       percent, percent);
		else
			printf("<td><td>%s\n", values->in_log ? "not flushed yet" : "unknown");
	}
	printf("%s</section>\n", table_end);
}

static void put_history(const struct page *page)
{
	puts("<section><h2>History</h2><p>The manifest's edits since it was last rewritten, "
	     "newest first.</p><div class=scroll><table>\n<tr><th class=n>Edit<th>Time (UTC)"
	     "<th class=n>Files<th class=n>Added<th>Cause");
	for (size_t i = page->edit_count; i-- > 0;) {
		const struct page_edit *edit = &page->edits[i];

		printf("<tr><td class=n>%" PRIu64, edit->number);
		put_between("<td>", &edit->time, "");
		printf("<td class=n>+%" PRIu64 " &minus;%" PRIu64 "<td class=n>%s", edit->added,
		       edit->removed, size_format(edit->added_bytes).text);
		put_between("<td>", &edit->text, "\n");
	}
	printf("%s</section>\n", table_end);
}

static void put_snapshots(const struct page *page)
{
	puts("<h2>Snapshots</h2><div class=scroll><table>\n<tr><th>Name<th>Time (UTC)");
	for (size_t i = 0; i < page->snapshot_count; i++) {
		put_between("<tr><td>", &page->snapshots[i].name, "");
		put_between("<td>", &page->snapshots[i].time, "\n");
	}
	fputs(table_end, stdout);
}

int command_html(const struct store *store)
{
	CLEANUP(page_release) struct page page = { 0 };
	int r = page_collect(&page, store);
	size_t first = 0, end = 0;

	if (r < 0)
		return status_of(store->path, r);

	printf("%s<title>", head);
	put_name(store->path);
	fputs("</title>\n<h1>", stdout);
	put_name(store->path);
	puts("</h1>");
	if (r > 0 || store->salvaged)
		puts("<p class=damage>The store is damaged, so this page is incomplete. "
		     "Run lsmfsck.</p>");
	put_totals(&page);

	for (unsigned tree = 0; tree < lsm_tree_count(store->db); tree++, first = end) {
		while (end < page.table_count && page.tables[end].tree == tree)
			end++;
		put_tree(lsm_tree_name(store->db, tree), end > first ? page.tables + first : NULL,
			 end - first);
	}
	puts("<div class=halves>");
	put_values(&page);
	put_history(&page);
	puts("</div>");
	if (page.snapshot_count > 0)
		put_snapshots(&page);
	puts("</html>");

	if (r > 0)
		complain("%s has damage; run lsmfsck", escape(store->path).text);
	return status_of(store->path, r);
}
