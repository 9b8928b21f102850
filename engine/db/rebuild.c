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

#include "db/rebuild_private.h"
#include "log/audit.h"

#include <stdio.h>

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

static void raise_counters(struct rebuild *rebuild)
{
	const struct listing *listing = rebuild->listing;
	const struct counters *hinted = &rebuild->hints.counters;
	struct counters *counters = &rebuild->counters;

	counters->last_seq = MAX(rebuild->rewound_for ? 0 : hinted->last_seq,
				 rebuild_newest_seq_before(rebuild, counters->replay_segment));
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

static int judge_files(struct rebuild *rebuild)
{
	int r = rebuild_judge_tables(rebuild) ?: rebuild_judge_flushes(rebuild);

	for (size_t i = 0; i < rebuild->listing->count && r == 0; i++)
		if (rebuild->files[i].has_root)
			r = judge_segments(rebuild, &rebuild->files[i].values);
	if (r < 0)
		return r;

	raise_counters(rebuild);
	return rebuild_follow_log(rebuild);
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
	r = rebuild_read_files(rebuild) ?: judge_files(rebuild);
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
