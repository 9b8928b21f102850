/* For a rebuild: which tables are dead, and which are lacking. */
#include "db/rebuild_private.h"
#include "table/table_salvage.h"

/* ---- What a manifest that does not fit still tells ---- */

/* Whether the tables that were made from it have consecutive numbers and span all of its keys. */
static bool has_all_successors(const struct rebuild *rebuild, const struct table_info *info)
{
	const struct found *end = rebuild->files + rebuild->listing->count, *last = NULL;

	for (const struct found *table = rebuild->files; table < end; table++) {
		if (!is_made_from(table, info->identity.number))
			continue;
		if (last ? table->header.number != last->header.number + 1
			 : slice_compare(table->root.summary.start, info->summary.start) > 0)
			return false;
		last = table;
	}
	return last && slice_compare(last->root.summary.end, info->summary.end) >= 0;
}

/* A table that is cut short counts as lacking: a successor or its inputs hold more. */
static int find_holes(struct rebuild *rebuild)
{
	const struct catalog *old = rebuild->old;

	rebuild->holes = calloc(old->file_count + 1, sizeof(*rebuild->holes));
	rebuild->recovery->replaced = calloc(old->file_count + 1, sizeof(uint64_t));
	if (!rebuild->holes || !rebuild->recovery->replaced)
		return -ENOMEM;

	for (size_t i = 0; i < old->file_count; i++) {
		const struct table_info *info = &old->files[i].field.table;
		struct found *table;

		if (old->files[i].field.tag != FIELD_TABLE)
			continue;

		table = find(rebuild, FILE_TABLE, info->identity.number);
		if (table && table->usable && table->size >= info->size) {
			table->wanted = true;
			continue;
		}
		if (table)
			table->dead = true;
		if (!has_all_successors(rebuild, info))
			rebuild->holes[rebuild->hole_count++] = i;
	}
	return 0;
}

/* Whether the manifest had let go of it. A job may have had its number before the last edit. */
static bool was_dropped(const struct rebuild *rebuild, const struct found *table)
{
	const struct table_origin *origin = &table->root.origin;
	const struct catalog *old = rebuild->old;

	if (table->header.number >= old->counters.next_file ||
	    catalog_find(old, FILE_TABLE, table->header.number) ||
	    origin->replay_segment > old->counters.replay_segment)
		return false;
	return origin->input_count == 0 || !catalog_find(old, FILE_TABLE, origin->inputs[0]);
}

static void judge_dropped(struct rebuild *rebuild)
{
	const struct found *end = rebuild->files + rebuild->listing->count;

	for (struct found *table = rebuild->files; table < end; table++) {
		table->dead |= is_table(table) &&
			       loss_list_find(&rebuild->hints.losses, table->header.number);
		if (!is_table(table) || table->dead || !was_dropped(rebuild, table))
			continue;

		/* Under an older manifest, what is lacking was merged into newer tables. */
		for (size_t i = 0; i < rebuild->hole_count; i++)
			table->wanted |= rebuild->recovery->verdict != VERDICT_OLDER &&
					 stands_in(table, hole_at(rebuild, i));
		table->dead = !table->wanted;
	}
}

/* ---- Compactions ---- */

static bool inputs_are_alive(const struct rebuild *rebuild, const struct table_origin *origin)
{
	for (size_t i = 0; i < origin->input_count; i++) {
		const struct found *input = find(rebuild, FILE_TABLE, origin->inputs[i]);

		if (!input || input->dead || !input->usable)
			return false;
	}
	return true;
}

static void judge_compactions(struct rebuild *rebuild)
{
	const struct found *end = rebuild->files + rebuild->listing->count;

	for (const struct found *table = rebuild->files; table < end; table++)
		if (is_table(table))
			bury(rebuild, table->root.origin.retired, table->root.origin.retired_count);

	/* Newest first: of two tries at one job, the later one counts. */
	for (size_t i = rebuild->listing->count; i-- > 0;) {
		const struct table_origin *origin = &rebuild->files[i].root.origin;

		if (is_table(&rebuild->files[i]) && !rebuild->files[i].dead &&
		    (rebuild->hints.tables[i].keys || !inputs_are_alive(rebuild, origin)))
			bury(rebuild, origin->inputs, origin->input_count);
	}
	/* Newest first again, so that an input is not found dead for being undone itself. */
	for (size_t i = rebuild->listing->count; i-- > 0;) {
		struct found *table = &rebuild->files[i];

		if (is_table(table) && table->root.origin.input_count > 0 &&
		    inputs_are_alive(rebuild, &table->root.origin))
			table->dead = true;
	}
}

struct successors {
	struct key_range *ranges;
	size_t count;
};

static void successors_release(struct successors *successors)
{
	free(successors->ranges);
}

static int refuse_uncovered(void *context, const struct entry *versions, size_t count)
{
	const struct successors *successors = context;

	for (size_t i = 0; i < successors->count; i++)
		if (slice_compare(successors->ranges[i].start, versions->key) <= 0 &&
		    slice_compare(versions->key, successors->ranges[i].end) < 0)
			return 0;
	return -ERANGE;
}

/* 1 if it has live successors, and each of its keys lies within one. Some may not be there. */
static int is_covered(const struct rebuild *rebuild, const struct found *table)
{
	CLEANUP(successors_release) struct successors successors = { 0 };
	CLEANUP(table_salvage_release)
	struct table_salvage found = { .on_key = refuse_uncovered, .context = &successors };
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	const struct env *env = rebuild->recovery->db->env;
	const struct found *end = rebuild->files + rebuild->listing->count;
	struct table_info info = { { FILE_TABLE, table->header.number, table->header.id },
				   .summary = table->root.summary };
	struct table_handle *handle = NULL;
	int r;

	successors.ranges = calloc(rebuild->listing->count, sizeof(*successors.ranges));
	if (!successors.ranges)
		return -ENOMEM;

	for (const struct found *other = table + 1; other < end; other++) {
		const struct table_root *root = &other->root;

		if (!other->dead && is_made_from(other, table->header.number))
			successors.ranges[successors.count++] =
				(struct key_range){ root->summary.start, root->summary.end };
	}
	if (successors.count == 0)
		return 0;

	r = store_file_new(env->files, &info.identity, table->size, &file);
	if (r == 0)
		r = table_handle_new(file, env->cache, &info, &handle);
	if (r != 0)
		return r;

	r = table_salvage_read(&found, file, table_range(handle));
	table_handle_unref(handle);
	return r == -ERANGE ? 0 : r ?: 1;
}

/* Oldest first, so that a table is still alive when it is asked to cover its own inputs. */
static int bury_covered(struct rebuild *rebuild)
{
	const struct found *end = rebuild->files + rebuild->listing->count;

	for (struct found *table = rebuild->files; table < end; table++) {
		int r = table->wanted && !table->dead ? is_covered(rebuild, table) : 0;

		if (r < 0)
			return r;
		table->dead |= r > 0;
	}
	return 0;
}

int rebuild_judge_tables(struct rebuild *rebuild)
{
	int r = find_holes(rebuild);

	if (r < 0)
		return r;

	judge_dropped(rebuild);
	judge_compactions(rebuild);
	return bury_covered(rebuild);
}
