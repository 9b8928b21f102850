/*
 * Where a crash leaves it open whether a job was committed, its inputs are
 * believed as long as all of them are there: they hold the same data.
 */
#include "check/rebuild.h"

#include "check/hints.h"
#include "check/remains.h"
#include "table/root.h"
#include "values/pack.h"

#include <stdio.h>

/* A file of the listing. */
struct found {
	struct file_header header;
	uint64_t size;
	bool has_header, has_root;
	bool usable; /* enough is known to list it */
	bool dead;
	struct table_root root; /* of a table; without `has_root`, only the summary and tree */
	struct value_file_info values; /* of a pack */
};

struct rebuild {
	struct recovery *recovery;
	const struct listing *listing;
	struct found *files; /* as in the listing */
	struct hints hints;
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

	r = storage_open(rebuild->recovery->db->context.storage, name.text, OPEN_READ, &file);
	if (r == 0)
		r = file_size(file, &found->size);
	if (r == 0)
		r = file_header_salvage(file, &found->header);
	if (r == -EPROTONOSUPPORT)
		return error_unknown_format(rebuild->recovery->error, name.text, &found->header);

	found->has_header = r >= 0 && found->header.kind == listed->kind &&
			    found->header.number == listed->number;
	return r >= 0 || r == -ENOENT || error_is_damage(r) ? 0 : r;
}

/* A fork shares files with its origin, so failing the manifest, the newest file names the store. */
static int name_store(struct rebuild *rebuild)
{
	struct context *context = &rebuild->recovery->db->context;
	const struct found *newest = NULL;
	struct found copies[MANIFEST_COPIES] = { 0 };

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
		return context_new_id(context, &context->store);

	context->store = newest->header.store;
	return 0;
}

static int read_root(struct rebuild *rebuild, struct found *found)
{
	struct file_identity identity = { found->header.kind, found->header.number,
					  found->header.id };
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	int r = store_file_new(rebuild->recovery->db->context.files, &identity, found->size, &file);

	if (r == 0)
		r = remains_read_root(file, &found->root.bytes);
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

static void bury(struct rebuild *rebuild, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct found *table = find(rebuild, FILE_TABLE, numbers[i]);

		if (table)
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
	for (struct found *table = rebuild->files; table < end; table++)
		if (is_table(table) && table->root.origin.input_count > 0 &&
		    inputs_are_alive(rebuild, &table->root.origin))
			table->dead = true;
}

static bool log_is_whole(const struct rebuild *rebuild, uint64_t start, uint64_t end)
{
	for (uint64_t number = start; number < end; number++) {
		const struct found *segment = find(rebuild, FILE_SEGMENT, number);

		if (!segment || !segment->has_header ||
		    !file_id_equal(&segment->header.store, &rebuild->recovery->db->context.store))
			return false;
	}
	return true;
}

/* Flushes run one at a time, so only the last can lack tables. If the log allows, it is undone. */
static void judge_last_flush(struct rebuild *rebuild)
{
	const struct found *end = rebuild->files + rebuild->listing->count;
	uint64_t certain = MAX(rebuild->hints.counters.replay_segment, 1), last = certain;

	for (const struct found *table = rebuild->files; table < end; table++)
		if (is_table(table) && table->root.origin.replay_segment <= UINT32_MAX)
			last = MAX(last, table->root.origin.replay_segment);

	for (const struct found *table = rebuild->files; table < end; table++) {
		const struct table_origin *origin = &table->root.origin;

		if (is_table(table) && origin->replay_segment <= last &&
		    (origin->replay_segment < last || origin->input_count > 0))
			certain = MAX(certain, origin->replay_segment);
	}

	rebuild->counters.replay_segment = last;
	if (certain == last || !log_is_whole(rebuild, certain, last))
		return;

	rebuild->counters.replay_segment = certain;
	for (struct found *table = rebuild->files; table < end; table++)
		if (is_table(table) && table->root.origin.replay_segment == last)
			table->dead = true;
}

/* Entries that were merged away leave no trace in the tables, but the log knows where it began. */
static int follow_log(struct rebuild *rebuild)
{
	const struct found *segment = find(rebuild, FILE_SEGMENT, rebuild->counters.replay_segment);
	const struct context *context = &rebuild->recovery->db->context;
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { .tolerant = true };
	struct record record;
	int r;

	if (!segment || !segment->has_header)
		return 0;

	r = storage_open(context->storage, file_name_of(FILE_SEGMENT, segment->header.number).text,
			 OPEN_READ, &file);
	if (r < 0)
		return r;

	reader.file = file;
	reader.size = segment->size;
	reader.salt = file_id_salt(&segment->header.id);
	reader.mark_salt = mark_salt(&context->store, segment->header.number);
	for (uint64_t offset = FILE_HEADER_SIZE; (r = record_read(&reader, offset, &record)) > 0;
	     offset = record_end(&record)) {
		uint64_t before = record.type == RECORD_MARK ? record.seq : MAX(record.seq, 1) - 1;

		if (record.type != RECORD_MARK || offset == FILE_HEADER_SIZE)
			rebuild->counters.last_seq = MAX(rebuild->counters.last_seq, before);
		if (record.type != RECORD_MARK)
			return 0;
	}
	return r;
}

static void raise_counters(struct rebuild *rebuild)
{
	const struct listing *listing = rebuild->listing;
	const struct counters *hinted = &rebuild->hints.counters;
	struct counters *counters = &rebuild->counters;

	counters->last_seq = hinted->last_seq;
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
		if (root->origin.replay_segment <= counters->replay_segment)
			counters->last_seq = MAX(counters->last_seq, root->summary.seq_max);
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

	if (own && own->usable)
		return true;

	/* Packs come last in the listing. */
	while (++pack < rebuild->files + rebuild->listing->count)
		if (pack->values.member_count > 0 &&
		    bsearch(member, pack->values.members, pack->values.member_count,
			    sizeof(*member), compare_members))
			return true;
	return false;
}

static void encode_pack(struct rebuild *rebuild, struct found *pack, struct item *item,
			struct buffer *out)
{
	struct value_file_info *info = &pack->values;
	size_t kept = 0;

	for (size_t i = 0; i < info->member_count; i++)
		if (info->members[i].segment < rebuild->counters.replay_segment &&
		    !is_held_elsewhere(rebuild, pack, &info->members[i]))
			info->members[kept++] = info->members[i];

	info->member_count = kept;
	info->identity = item->values.identity;
	info->size = item->values.size;
	item->values = *info;
	if (kept > 0)
		item_encode(item, out);
}

static void encode_file(struct rebuild *rebuild, struct found *found, struct buffer *out)
{
	struct file_identity identity = { found->header.kind, found->header.number,
					  found->header.id };
	struct item item = { .tag = ITEM_VALUES,
			     .values = { .identity = identity, .size = found->size } };

	if (identity.kind == FILE_TABLE) {
		item.tag = ITEM_TABLE;
		item.table = (struct table_info){
			.identity = identity,
			.size = found->size,
			.tree = found->root.origin.tree,
			.flags = TABLE_HAS_HISTORY |
				 (found->root.summary.fragments > 0 ? TABLE_HAS_LOST : 0),
			.summary = found->root.summary,
		};
		item_encode(&item, out);
	} else if (identity.kind == FILE_PACK) {
		encode_pack(rebuild, found, &item, out);
	} else if (identity.number < rebuild->counters.replay_segment) {
		item_encode(&item, out);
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
		struct item item = { .tag = ITEM_TREE, .tree.number = tree };

		if (!names->name[0] && (tree < given->tree_count || count == 1))
			snprintf(names->name, sizeof(names->name), "%s",
				 given->tree_count > 0 ? given->trees[tree].name : "default");
		if (!names->name[0] && !given->read_only)
			return error_set(
				rebuild->recovery->error, -EINVAL,
				"the manifest is lost, and the options do not name tree %u", tree);
		if (!names->name[0])
			snprintf(names->name, sizeof(names->name), "tree %u", tree);

		item.tree.name = slice_of_string(names->name);
		item.tree.merge = slice_of_string(names->merge);
		item_encode(&item, out);
	}
	return 0;
}

static int fill_catalog(struct rebuild *rebuild, const struct lsm_options *given)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	struct recovery *recovery = rebuild->recovery;
	int r;

	buffer_append(&out, buffer_slice(&rebuild->hints.features.items));
	r = encode_trees(rebuild, given, &out);
	item_encode(&(struct item){ .tag = ITEM_COUNTERS, .counters = rebuild->counters }, &out);
	for (size_t i = 0; i < rebuild->listing->count; i++)
		if (rebuild->files[i].usable && !rebuild->files[i].dead)
			encode_file(rebuild, &rebuild->files[i], &out);
	for (size_t i = 0; i < rebuild->hints.losses.count; i++)
		loss_encode_item(rebuild->hints.losses.items[i], &out);
	for (size_t i = 0; i < rebuild->hints.snapshot_count; i++)
		item_encode(&(struct item){ .tag = ITEM_SNAPSHOT,
					    .snapshot = rebuild->hints.snapshots[i] },
			    &out);

	if (r == 0)
		r = buffer_status(&out);
	return r < 0 ? r : catalog_apply(&recovery->catalog, buffer_slice(&out), recovery->error);
}

int rebuild_catalog(struct recovery *recovery, const struct lsm_options *given)
{
	CLEANUP(rebuild_freep) struct rebuild *rebuild = calloc(1, sizeof(*rebuild));
	const struct listing *listing = &recovery->listing;
	int r;

	if (!rebuild)
		return -ENOMEM;
	rebuild->recovery = recovery;
	rebuild->listing = listing;
	rebuild->files = calloc(listing->count + 1, sizeof(*rebuild->files));
	if (recovery->error)
		recovery->error->message[0] = '\0';

	r = rebuild->files ? 0 : -ENOMEM;
	for (size_t i = 0; i < listing->count && r == 0; i++)
		r = read_header(rebuild, &listing->files[i], &rebuild->files[i]);
	if (r == 0)
		r = name_store(rebuild);
	if (r == 0)
		r = hints_read(&rebuild->hints, recovery);
	for (size_t i = 0; i < listing->count && r == 0; i++) {
		r = describe(rebuild, &rebuild->files[i], &rebuild->hints.tables[i]);
		listing->files[i].unplaced =
			listing->files[i].kind == FILE_TABLE && !rebuild->files[i].usable;
	}
	if (r < 0)
		return r;

	judge_compactions(rebuild);
	judge_last_flush(rebuild);
	raise_counters(rebuild);
	r = follow_log(rebuild);
	if (r == 0)
		r = fill_catalog(rebuild, given);
	if (r < 0)
		return r;

	/* One new copy must outrank the other, old one, and be missed if it goes. */
	recovery->manifest.edits = MAX(rebuild->hints.edits, 1) + 1;
	recovery->rebuilt = true;
	context_warn(&recovery->db->context, "no usable manifest: going by the files");
	return 0;
}
