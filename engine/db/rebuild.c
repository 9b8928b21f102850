/*
 * Where a crash leaves it open whether a job was committed, its inputs are
 * believed as long as all of them are there: they hold the same data.
 *
 * A copy of a store that was in use has files from several moments, and a manifest
 * that may be older or newer than they are. Such a manifest still says which tables
 * were dead and which are lacking. A dead table comes back where a live one is lacking,
 * and the log is replayed from the last flush whose tables are there.
 */
#include "db/rebuild.h"

#include "db/db_private.h"

#include "db/hints.h"
#include "db/stale.h"
#include "log/audit.h"
#include "log/pack.h"
#include "table/root.h"
#include "table/table_salvage.h"

#include <stdio.h>

/* A file of the listing. */
struct found {
	struct file_header header;
	uint64_t size;
	bool has_header, has_root;
	bool usable; /* enough is known to list it */
	bool dead;
	bool wanted; /* a table that is given up only for others that are seen to cover it */
	struct table_root root; /* of a table; without `has_root`, only the summary and tree */
	struct value_file_info values; /* of a pack */
};

struct rebuild {
	struct recovery *recovery;
	const struct listing *listing;
	struct found *files; /* as in the listing */
	struct hints hints;
	const struct catalog *old; /* of this store's manifest, or empty */
	size_t *holes; /* indexes in `old` of the tables that are lacking, with no successor */
	size_t hole_count;
	/* If the replay point is before the manifest's: a hole that the log helps to fill. */
	const struct table_info *rewound_for;
	struct counters counters;
	unsigned tree_count;
};

static void rebuild_free(struct rebuild *rebuild)
{
	for (size_t i = 0; rebuild->files && i < rebuild->listing->count; i++) {
		table_root_release(&rebuild->files[i].root);
		free(rebuild->files[i].values.members);
	}
	free(rebuild->files);
	free(rebuild->holes);
	hints_release(&rebuild->hints);
	free(rebuild);
}
DEFINE_CLEANUP(struct rebuild, rebuild_free)

static struct found *find(const struct rebuild *rebuild, enum file_kind kind, uint64_t number)
{
	const struct listed_file *file = listing_find(rebuild->listing, kind, number);

	return file ? &rebuild->files[file - rebuild->listing->files] : NULL;
}

static int read_header(struct rebuild *rebuild, const struct listed_file *listed,
		       struct found *found)
{
	struct file_name name = file_name_of(listed->kind, listed->number);
	CLEANUP(file_closep) struct file *file = NULL;
	int r;

	r = storage_open(rebuild->recovery->db->env->storage, name.text, OPEN_READ, &file);
	if (r == 0)
		r = file_size(file, &found->size);
	if (r == 0)
		r = file_header_salvage(file, rebuild->recovery->db->env->options.key,
					&found->header);
	if (error_is_refusal(r))
		return error_refused_header(rebuild->recovery->error, r, name.text, &found->header);

	found->has_header = r >= 0 && found->header.kind == listed->kind &&
			    found->header.number == listed->number;
	return r >= 0 || r == -ENOENT || error_is_damage(r) ? 0 : r;
}

/* A fork shares files with its origin, so failing the manifest, the newest file names the store. */
static int name_store(struct rebuild *rebuild)
{
	struct env *env = rebuild->recovery->db->env;
	const struct found *newest = NULL;
	struct found copies[MANIFEST_COPIES] = { 0 };

	if (rebuild->recovery->had_catalog)
		return 0;

	for (size_t i = 0; i < rebuild->listing->count; i++) {
		const struct found *found = &rebuild->files[i];

		if (found->has_header && found->header.kind != FILE_PACK)
			newest = found;
		/* Only the log needs the name to be read. */
		if (newest && newest->header.kind == FILE_SEGMENT &&
		    (i + 1 == rebuild->listing->count ||
		     rebuild->listing->files[i + 1].kind != FILE_SEGMENT))
			break;
	}
	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		int r = read_header(rebuild,
				    &(struct listed_file){ .kind = FILE_MANIFEST, .number = i },
				    &copies[i]);

		if (r < 0)
			return r;
	}

	if (copies[0].has_header != copies[1].has_header)
		newest = &copies[copies[1].has_header];
	else if (copies[0].has_header &&
		 (!newest || file_id_equal(&copies[0].header.store, &copies[1].header.store)))
		newest = &copies[0];
	if (!newest)
		return env_new_id(env, &env->store);

	env->store = newest->header.store;
	return 0;
}

static int read_root(struct rebuild *rebuild, struct found *found)
{
	struct file_identity identity = { found->header.kind, found->header.number,
					  found->header.id };
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	int r = store_file_new(rebuild->recovery->db->env->files, &identity, found->size, &file);

	if (r == 0)
		r = table_salvage_read_root(file, &found->root.bytes);
	if (r == 0 && identity.kind == FILE_PACK)
		r = pack_root_decode(buffer_slice(&found->root.bytes), &found->values);
	else if (r == 0)
		r = table_root_decode(&found->root);

	found->has_root = r == 0 && found->root.origin.tree < LSM_TREES_MAX;
	return error_is_damage(r) ? 0 : r;
}

static int describe(struct rebuild *rebuild, struct found *found, const struct table_hint *hint)
{
	int r = 0;

	if (hint->keys && !found->has_header) {
		found->header = (struct file_header){ .kind = FILE_TABLE,
						      .id = hint->info.identity.id,
						      .number = hint->info.identity.number };
		found->has_header = true;
	}
	if (found->has_header && found->header.kind != FILE_SEGMENT)
		r = read_root(rebuild, found);
	found->usable =
		found->has_root || (found->has_header && found->header.kind == FILE_SEGMENT);

	if (!found->usable && hint->keys) {
		found->root.summary = hint->info.summary;
		found->root.origin = (struct table_origin){ .tree = hint->info.tree };
		found->usable = true;
	}
	return r;
}

static bool is_table(const struct found *found)
{
	return found->usable && found->header.kind == FILE_TABLE;
}

/* ---- What a manifest that does not fit still tells ---- */

static bool has_number(const uint64_t *numbers, size_t count, uint64_t number)
{
	for (size_t i = 0; i < count; i++)
		if (numbers[i] == number)
			return true;
	return false;
}

static bool is_made_from(const struct found *table, uint64_t number)
{
	return is_table(table) &&
	       has_number(table->root.origin.inputs, table->root.origin.input_count, number);
}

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

static const struct table_info *hole_at(const struct rebuild *rebuild, size_t index)
{
	return &rebuild->old->files[rebuild->holes[index]].field.table;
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

static bool stands_in(const struct found *table, const struct table_info *hole)
{
	return table->has_root &&
	       stale_may_stand_in(table->root.origin.tree, &table->root.summary, hole);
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

static void bury(struct rebuild *rebuild, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct found *table = find(rebuild, FILE_TABLE, numbers[i]);

		if (table && !table->wanted)
			table->dead = true;
	}
}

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

	(void)count;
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

/* ---- The replay point ---- */

/* The flushes that the files show. */
struct flushes {
	uint64_t certain;    /* a replay point that was committed */
	uint64_t last;       /* that of the last flush that left a table */
	uint64_t last_seq;   /* the highest in any table */
	uint32_t last_trees; /* a bit for each tree that has a table of the last flush */
};

static bool counts_as_flushed(const struct found *table)
{
	return is_table(table) && table->has_root &&
	       table->root.origin.replay_segment <= UINT32_MAX;
}

static struct flushes find_flushes(const struct rebuild *rebuild, uint64_t committed)
{
	const struct found *end = rebuild->files + rebuild->listing->count;
	struct flushes flushes = { .certain = committed, .last = committed };

	for (const struct found *table = rebuild->files; table < end; table++)
		if (counts_as_flushed(table))
			flushes.last = MAX(flushes.last, table->root.origin.replay_segment);

	for (const struct found *table = rebuild->files; table < end; table++) {
		const struct table_origin *origin = &table->root.origin;

		if (!counts_as_flushed(table))
			continue;

		flushes.last_seq = MAX(flushes.last_seq, table->root.summary.seq_max);
		if (origin->replay_segment < flushes.last || origin->input_count > 0)
			flushes.certain = MAX(flushes.certain, origin->replay_segment);
		else
			flushes.last_trees |= UINT32_C(1) << origin->tree;
	}
	return flushes;
}

/*
 * Flushes run one at a time, so only the last can lack tables. It is undone if the log has all
 * that its tables have, or if the log is only damaged and the flush is seen to be unfinished.
 */
static int choose_replay_point(const struct rebuild *rebuild, struct flushes flushes, uint64_t *ret)
{
	struct log_audit audit = { flushes.certain, .end = flushes.last };
	int r;

	*ret = flushes.last;
	if (flushes.certain == flushes.last ||
	    flushes.last - flushes.certain > rebuild->listing->count)
		return 0;

	r = log_audit(rebuild->recovery->db->env, &audit);
	if (r < 0)
		return r;

	if (audit.last_seq >= flushes.last_seq &&
	    (audit.fault == 0 || (!audit.lacks_segment && audit.trees & ~flushes.last_trees)))
		*ret = flushes.certain;
	return 0;
}

static uint64_t newest_seq_before(const struct rebuild *rebuild, uint64_t replay_segment)
{
	const struct found *end = rebuild->files + rebuild->listing->count;
	uint64_t seq = 0;

	for (const struct found *table = rebuild->files; table < end; table++)
		if (is_table(table) && (table->has_root || !table->dead) &&
		    table->root.origin.replay_segment <= replay_segment)
			seq = MAX(seq, table->root.summary.seq_max);
	return seq;
}

/* Looks for a table that is lacking, of which a replay from there brings something back. */
static int find_hole_in_log(struct rebuild *rebuild, uint64_t replay_segment)
{
	uint64_t seq = newest_seq_before(rebuild, replay_segment);
	struct segment_start start = { 0 };
	int r = log_segment_start(rebuild->recovery->db->env, replay_segment, &start);

	if (r < 0)
		return r == -ENOENT || error_is_damage(r) ? 0 : r;

	for (size_t i = 0; i < rebuild->hole_count && !rebuild->rewound_for; i++) {
		const struct table_info *hole = hole_at(rebuild, i);

		if (hole->summary.seq_max > seq && hole->summary.seq_max >= start.seq)
			rebuild->rewound_for = hole;
	}
	return 0;
}

static int judge_flushes(struct rebuild *rebuild)
{
	const struct counters *hinted = &rebuild->hints.counters;
	const struct found *end = rebuild->files + rebuild->listing->count;
	uint64_t *replay_segment = &rebuild->counters.replay_segment;
	uint64_t committed = MAX(hinted->replay_segment, 1);
	struct flushes flushes = find_flushes(rebuild, committed);
	int r = 0;

	if (rebuild->hole_count > 0) {
		r = choose_replay_point(rebuild, find_flushes(rebuild, 1), replay_segment);
		if (r == 0 && *replay_segment < committed)
			r = find_hole_in_log(rebuild, *replay_segment);
	}
	if (r == 0 && !rebuild->rewound_for)
		r = choose_replay_point(rebuild, flushes, replay_segment);
	if (r < 0 || *replay_segment == flushes.last)
		return r;

	rebuild->recovery->flushed =
		(struct log_extent){ flushes.last, MAX(flushes.last_seq, hinted->last_seq) };
	for (struct found *table = rebuild->files; table < end; table++)
		if (is_table(table) && table->root.origin.replay_segment > *replay_segment)
			table->dead = true;
	return 0;
}

/* Entries that were merged away leave no trace in the tables, but the log knows where it began. */
static int follow_log(struct rebuild *rebuild)
{
	const struct found *segment = find(rebuild, FILE_SEGMENT, rebuild->counters.replay_segment);
	const struct env *env = rebuild->recovery->db->env;
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { .tolerant = true };
	struct record record;
	int r;

	if (!segment || !segment->has_header)
		return 0;

	r = storage_open(env->storage, file_name_of(FILE_SEGMENT, segment->header.number).text,
			 OPEN_READ, &file);
	if (r < 0)
		return r;

	reader.file = file;
	reader.key = env->options.key;
	reader.size = segment->size;
	reader.salt = file_id_salt(&segment->header.id);
	reader.sync_marker_salt = sync_marker_salt(&env->store, segment->header.number);
	for (uint64_t offset = FILE_HEADER_SIZE; (r = record_read(&reader, offset, &record)) > 0;
	     offset = record_end(&record)) {
		uint64_t before =
			record.type == RECORD_SYNC_MARKER ? record.seq : MAX(record.seq, 1) - 1;

		if (record.type != RECORD_SYNC_MARKER || offset == FILE_HEADER_SIZE)
			rebuild->counters.last_seq = MAX(rebuild->counters.last_seq, before);
		if (record.type != RECORD_SYNC_MARKER)
			return 0;
	}
	return r;
}

static void raise_counters(struct rebuild *rebuild)
{
	const struct listing *listing = rebuild->listing;
	const struct counters *hinted = &rebuild->hints.counters;
	struct counters *counters = &rebuild->counters;

	counters->last_seq = MAX(rebuild->rewound_for ? 0 : hinted->last_seq,
				 newest_seq_before(rebuild, counters->replay_segment));
	counters->next_file = MAX(hinted->next_file, 1);
	counters->next_snapshot = MAX(hinted->next_snapshot, 1);
	for (size_t i = 0; i < listing->damaged_count; i++)
		if (listing->damaged[i].kind != FILE_SEGMENT)
			counters->next_file =
				MAX(counters->next_file, listing->damaged[i].number + 1);

	for (size_t i = 0; i < listing->count; i++) {
		const struct found *found = &rebuild->files[i];
		const struct table_root *root = &found->root;

		if (listing->files[i].kind != FILE_SEGMENT)
			counters->next_file =
				MAX(counters->next_file, listing->files[i].number + 1);
		if (!is_table(found))
			continue;

		for (size_t t = 0; t < root->origin.retired_count; t++)
			counters->next_file = MAX(counters->next_file, root->origin.retired[t] + 1);
		rebuild->tree_count = MAX(rebuild->tree_count, root->origin.tree + 1);
	}
}

static int compare_members(const void *left, const void *right)
{
	const struct pack_member *a = left, *b = right;

	return (a->segment > b->segment) - (a->segment < b->segment);
}

static bool is_held_elsewhere(const struct rebuild *rebuild, const struct found *pack,
			      const struct pack_member *member)
{
	const struct found *own = find(rebuild, FILE_SEGMENT, member->segment);

	if (own && own->usable && !own->dead)
		return true;

	/* Packs come last in the listing. */
	while (++pack < rebuild->files + rebuild->listing->count)
		if (pack->values.member_count > 0 &&
		    bsearch(member, pack->values.members, pack->values.member_count,
			    sizeof(*member), compare_members))
			return true;
	return false;
}

/* A segment has all that a pack has of it, and is preferred, unless it was copied only in part. */
static int judge_segments(struct rebuild *rebuild, const struct value_file_info *pack)
{
	for (size_t i = 0; i < pack->member_count; i++) {
		uint64_t number = pack->members[i].segment;
		struct found *segment = find(rebuild, FILE_SEGMENT, number);
		struct log_audit audit = { number, .end = number + 1 };
		int r;

		if (!segment || !segment->usable || number >= rebuild->counters.replay_segment)
			continue;

		r = log_audit(rebuild->recovery->db->env, &audit);
		if (r < 0)
			return r;

		/* The audit does not read a segment that came from the origin of a fork. */
		segment->dead = audit.stop > 0 &&
				(audit.fault || address_offset(audit.stop) < segment->size);
	}
	return 0;
}

static void encode_pack(struct rebuild *rebuild, struct found *pack, struct edit_field *field,
			struct buffer *out)
{
	struct value_file_info *info = &pack->values;
	size_t kept = 0;

	for (size_t i = 0; i < info->member_count; i++)
		if (info->members[i].segment < rebuild->counters.replay_segment &&
		    !is_held_elsewhere(rebuild, pack, &info->members[i]))
			info->members[kept++] = info->members[i];

	info->member_count = kept;
	info->identity = field->values.identity;
	info->size = field->values.size;
	field->values = *info;
	if (kept > 0)
		edit_field_encode(field, out);
}

static void encode_file(struct rebuild *rebuild, struct found *found, struct buffer *out)
{
	struct file_identity identity = { found->header.kind, found->header.number,
					  found->header.id };
	struct edit_field field = { .tag = FIELD_VALUES,
				    .values = { .identity = identity, .size = found->size } };

	if (identity.kind == FILE_SEGMENT && found->header.key_id != 0)
		field.values.torn_size = found->size;
	if (identity.kind == FILE_TABLE) {
		field.tag = FIELD_TABLE;
		field.table = (struct table_info){
			.identity = identity,
			.size = found->size,
			.tree = found->root.origin.tree,
			.flags = TABLE_HAS_HISTORY |
				 (found->root.summary.fragments > 0 ? TABLE_HAS_LOST : 0),
			.summary = found->root.summary,
		};
		edit_field_encode(&field, out);
	} else if (identity.kind == FILE_PACK) {
		encode_pack(rebuild, found, &field, out);
	} else if (identity.number < rebuild->counters.replay_segment) {
		edit_field_encode(&field, out);
	}
}

/* A name that is made up must not be written down: the store's owner could not open it again. */
static int encode_trees(struct rebuild *rebuild, const struct lsm_options *given,
			struct buffer *out)
{
	unsigned count = MAX(MAX(rebuild->tree_count, given->tree_count), 1);

	for (unsigned tree = count; tree < LSM_TREES_MAX; tree++)
		if (rebuild->hints.trees[tree].name[0])
			count = tree + 1;

	for (unsigned tree = 0; tree < count; tree++) {
		struct tree_names *names = &rebuild->hints.trees[tree];
		struct edit_field field = { .tag = FIELD_TREE, .tree.number = tree };

		if (!names->name[0] && (tree < given->tree_count || count == 1))
			snprintf(names->name, sizeof(names->name), "%s",
				 given->tree_count > 0 ? given->trees[tree].name : "default");
		if (!names->name[0] && !given->read_only)
			return error_set(
				rebuild->recovery->error, -EINVAL,
				"the manifest is lost, and the options do not name tree %u", tree);
		if (!names->name[0])
			snprintf(names->name, sizeof(names->name), "tree %u", tree);

		field.tree.name = slice_of_string(names->name);
		field.tree.merge = slice_of_string(names->merge);
		edit_field_encode(&field, out);
	}
	return 0;
}

/* Whether a job merged it with a table that is still needed, and so has not left all outputs. */
static bool is_partly_merged(const struct rebuild *rebuild, const struct table_info *hole)
{
	const struct found *end = rebuild->files + rebuild->listing->count;

	for (const struct found *table = rebuild->files; table < end; table++) {
		const struct table_origin *origin = &table->root.origin;

		if (!is_made_from(table, hole->identity.number))
			continue;
		for (size_t i = 0; i < origin->input_count; i++) {
			const struct found *input = find(rebuild, FILE_TABLE, origin->inputs[i]);

			if (input && input->wanted && !input->dead)
				return true;
		}
	}
	return false;
}

static bool has_stand_in(const struct rebuild *rebuild, const struct table_info *hole)
{
	const struct found *end = rebuild->files + rebuild->listing->count;

	if (hole->summary.seq_max > rebuild->counters.last_seq)
		return true;
	if (rebuild->recovery->verdict == VERDICT_OLDER)
		return !is_partly_merged(rebuild, hole);

	for (const struct found *table = rebuild->files; table < end; table++)
		if (is_table(table) && !table->dead && stands_in(table, hole) &&
		    !catalog_find(rebuild->old, FILE_TABLE, table->header.number))
			return true;
	return false;
}

/* A table for which nothing stands in stays listed, so that its loss is reported key by key. */
static void encode_holes(struct rebuild *rebuild, struct buffer *out)
{
	struct recovery *recovery = rebuild->recovery;

	for (size_t i = 0; i < rebuild->hole_count; i++) {
		const struct table_info *hole = hole_at(rebuild, i);

		if (!has_stand_in(rebuild, hole)) {
			edit_field_encode(
				&(struct edit_field){ .tag = FIELD_TABLE, .table = *hole }, out);
		} else if (hole->summary.seq_min <= rebuild->counters.last_seq) {
			recovery->tables_replaced++;
			recovery->replaced[recovery->replaced_count++] = hole->identity.number;
			recovery->replaced_entries += hole->summary.entries;
		}
	}
}

/* The numbers that were given out after an older manifest, and of which no file tells. */
static uint64_t count_untraced(const struct rebuild *rebuild)
{
	const struct found *end = rebuild->files + rebuild->listing->count;
	uint64_t first = rebuild->old->counters.next_file, traced = 0, last_input = 0;

	for (const struct found *file = rebuild->files; file < end; file++) {
		const struct table_origin *origin = &file->root.origin;

		traced += file->usable && file->header.kind != FILE_SEGMENT &&
			  file->header.number >= first;

		/* The outputs of one job name the same inputs. */
		if (!is_table(file) || origin->input_count == 0 || origin->inputs[0] == last_input)
			continue;
		last_input = origin->inputs[0];
		for (size_t i = 0; i < origin->input_count; i++)
			traced += origin->inputs[i] >= first &&
				  !listing_has(rebuild->listing, FILE_TABLE, origin->inputs[i]);
	}
	return rebuild->counters.next_file - MIN(rebuild->counters.next_file, first + traced);
}

static int fill_catalog(struct rebuild *rebuild, const struct lsm_options *given)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	struct recovery *recovery = rebuild->recovery;
	int r;

	buffer_append(&out, buffer_slice(&rebuild->hints.features.items));
	r = encode_trees(rebuild, given, &out);
	edit_field_encode(
		&(struct edit_field){ .tag = FIELD_COUNTERS, .counters = rebuild->counters }, &out);
	for (size_t i = 0; i < rebuild->listing->count; i++)
		if (rebuild->files[i].usable && !rebuild->files[i].dead)
			encode_file(rebuild, &rebuild->files[i], &out);
	for (size_t i = 0; i < rebuild->hints.losses.count; i++)
		loss_encode_field(rebuild->hints.losses.items[i], &out);
	encode_holes(rebuild, &out);
	if (recovery->verdict == VERDICT_OLDER)
		recovery->tables_replaced += count_untraced(rebuild);
	for (size_t i = 0; i < rebuild->hints.snapshot_count; i++)
		edit_field_encode(&(struct edit_field){ .tag = FIELD_SNAPSHOT,
							.snapshot = rebuild->hints.snapshots[i] },
				  &out);

	catalog_release(&recovery->catalog);
	if (r == 0)
		r = buffer_status(&out);
	return r < 0 ? r : catalog_apply(&recovery->catalog, buffer_slice(&out), recovery->error);
}

static int read_files(struct rebuild *rebuild)
{
	const struct listing *listing = rebuild->listing;
	int r = 0;

	rebuild->files = calloc(listing->count + 1, sizeof(*rebuild->files));
	if (!rebuild->files)
		return -ENOMEM;

	for (size_t i = 0; i < listing->count && r == 0; i++)
		r = read_header(rebuild, &listing->files[i], &rebuild->files[i]);
	if (r == 0)
		r = name_store(rebuild);
	if (r == 0)
		r = hints_read(&rebuild->hints, rebuild->recovery);
	for (size_t i = 0; i < listing->count && r == 0; i++)
		r = describe(rebuild, &rebuild->files[i], &rebuild->hints.tables[i]);
	return r;
}

static int judge_files(struct rebuild *rebuild)
{
	int r = find_holes(rebuild);

	if (r < 0)
		return r;

	judge_dropped(rebuild);
	judge_compactions(rebuild);
	r = bury_covered(rebuild) ?: judge_flushes(rebuild);
	for (size_t i = 0; i < rebuild->listing->count && r == 0; i++)
		if (rebuild->files[i].has_root)
			r = judge_segments(rebuild, &rebuild->files[i].values);
	if (r < 0)
		return r;

	raise_counters(rebuild);
	return follow_log(rebuild);
}

static int replace_catalog(struct rebuild *rebuild, const struct lsm_options *given)
{
	struct recovery *recovery = rebuild->recovery;
	const struct listing *listing = rebuild->listing;
	struct manifest_state *manifest = &recovery->manifest;
	int r = fill_catalog(rebuild, given);

	if (r < 0)
		return r;

	for (size_t i = 0; i < listing->count; i++)
		listing->files[i].unplaced =
			listing->files[i].kind == FILE_TABLE && !rebuild->files[i].usable;

	/* One new copy must outrank the other, old one, and be missed if it goes. */
	manifest->edits = MAX(MAX(rebuild->hints.edits, manifest->edits), 1) + 1;
	recovery->rebuilt = true;
	recovery->knows_snapshots = recovery->had_catalog && recovery->verdict <= VERDICT_MIXED;
	env_warn(recovery->db->env, "no usable manifest: going by the files");
	return 0;
}

int rebuild_catalog(struct recovery *recovery, const struct lsm_options *given)
{
	CLEANUP(rebuild_freep) struct rebuild *rebuild = calloc(1, sizeof(*rebuild));
	int r;

	if (!rebuild)
		return -ENOMEM;
	if (recovery->error)
		recovery->error->message[0] = '\0';
	if (recovery->verdict == VERDICT_FOREIGN)
		catalog_release(&recovery->catalog);

	rebuild->recovery = recovery;
	rebuild->listing = &recovery->listing;
	rebuild->old = &recovery->catalog;
	r = read_files(rebuild) ?: judge_files(rebuild);
	if (r < 0)
		return r;

	if (recovery->had_catalog && recovery->verdict == VERDICT_FITS) {
		if (!rebuild->rewound_for) {
			recovery->flushed = (struct log_extent){ 0 };
			return 0;
		}
		recovery->witness = file_name_of(FILE_TABLE, rebuild->rewound_for->identity.number);
	}
	return replace_catalog(rebuild, given);
}
