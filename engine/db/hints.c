#include "db/hints.h"

#include "db/db_private.h"

#include <stdio.h>

void hints_release(struct hints *hints)
{
	for (size_t i = 0; i < hints->table_count; i++)
		free(hints->tables[i].keys);
	free(hints->tables);
	free(hints->snapshots);
	free(hints->mentioned);
	free(hints->dropped);
	loss_list_release(&hints->losses);
	features_release(&hints->features);
}

static int take_table(struct hints *hints, const struct listing *listing,
		      const struct table_info *info)
{
	const struct listed_file *file = listing_find(listing, FILE_TABLE, info->identity.number);
	struct table_hint *hint = file ? &hints->tables[file - listing->files] : NULL;

	if (!hint || hint->keys)
		return 0;

	hint->keys = malloc(info->summary.start.size + info->summary.end.size + 1);
	if (!hint->keys)
		return -ENOMEM;

	hint->info = *info;
	table_summary_move_keys(&hint->info.summary, hint->keys);
	return 0;
}

static void take_counters(struct counters *highest, const struct counters *counters)
{
	highest->replay_segment = MAX(highest->replay_segment, counters->replay_segment);
	highest->last_seq = MAX(highest->last_seq, counters->last_seq);
	highest->next_file = MAX(highest->next_file, counters->next_file);
	highest->next_snapshot = MAX(highest->next_snapshot, counters->next_snapshot);
}

static void take_name(char name[LSM_NAME_MAX + 1], struct slice given)
{
	if (given.size > 0)
		snprintf(name, LSM_NAME_MAX + 1, "%.*s", (int)given.size, (const char *)given.data);
}

static int take_loss(struct hints *hints, struct slice encoded)
{
	CLEANUP(loss_unrefp) struct loss *loss = NULL;
	int r = loss_decode(encoded, &loss) ?: loss_list_put(&hints->losses, loss);

	return r == -EUCLEAN ? 0 : r;
}

static int take_snapshot(struct hints *hints, const struct snapshot_hint *hint)
{
	for (size_t i = 0; i < hints->mentioned_count; i++) {
		struct snapshot_hint *known = &hints->mentioned[i];

		if (known->info.id == hint->info.id &&
		    known->info.sequence == hint->info.sequence &&
		    known->info.created_ns == hint->info.created_ns) {
			if (hint->edit >= known->edit)
				*known = *hint;
			return 0;
		}
	}
	if (ARRAY_RESERVE(hints->mentioned, hints->mentioned_capacity, hints->mentioned_count + 1) <
	    0)
		return -ENOMEM;
	hints->mentioned[hints->mentioned_count++] = *hint;
	return 0;
}

static int take_field(struct hints *hints, const struct recovery *recovery, uint64_t edit,
		      const struct edit_field *field)
{
	switch (field->tag) {
	case FIELD_FEATURE:
		return features_add(&hints->features, field, recovery->error);
	case FIELD_TREE:
		take_name(hints->trees[field->tree.number].name, field->tree.name);
		take_name(hints->trees[field->tree.number].merge, field->tree.merge);
		return 0;
	case FIELD_COUNTERS:
		take_counters(&hints->counters, &field->counters);
		return 0;
	case FIELD_TABLE:
		return take_table(hints, &recovery->listing, &field->table);
	case FIELD_SNAPSHOT:
	case FIELD_AMEND_SNAPSHOT:
		return take_snapshot(hints, &(struct snapshot_hint){ field->snapshot, edit });
	case FIELD_DROP_SNAPSHOT:
		if (ARRAY_RESERVE(hints->dropped, hints->dropped_capacity,
				  hints->dropped_count + 1) < 0)
			return -ENOMEM;
		hints->dropped[hints->dropped_count++] = field->snapshot.id;
		return 0;
	case FIELD_LOSS:
		return take_loss(hints, field->loss);
	case FIELD_END_LOSS:
		loss_list_remove(&hints->losses, field->ended_loss);
		return 0;
	default:
		return 0;
	}
}

static int take_edit(struct hints *hints, const struct recovery *recovery,
		     const struct record *edit)
{
	struct decoder d = { .rest = edit->body };
	struct edit_field field;
	int r;

	while ((r = edit_field_decode(&d, &field)) > 0) {
		r = take_field(hints, recovery, edit->seq, &field);
		edit_field_release(&field);
		if (r < 0)
			return r;
	}
	return r == -EUCLEAN ? 0 : r;
}

static int read_copy(struct hints *hints, const struct recovery *recovery, uint64_t number)
{
	const struct env *env = recovery->db->env;
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { .tolerant = true };
	struct file_header header = { 0 };
	struct record record;
	int r;

	r = storage_open(env->storage, file_name_of(FILE_MANIFEST, number).text, OPEN_READ, &file);
	if (r == 0)
		r = file_size(file, &reader.size);
	if (r == 0)
		r = file_header_salvage(file, env->options.key, &header);
	if (r < 0)
		return r == -ENOENT || error_is_damage(r) ? 0 : r;
	if (header.kind != FILE_MANIFEST || !file_id_equal(&header.store, &env->store))
		return 0;

	reader.file = file;
	reader.key = env->options.key;
	reader.salt = file_id_salt(&header.id);
	reader.sync_marker_salt = sync_marker_salt(&header.store, reader.salt);
	for (uint64_t offset = FILE_HEADER_SIZE; (r = record_search(&reader, offset, &record)) > 0;
	     offset = record_end(&record)) {
		hints->edits = MAX(hints->edits, record.seq);
		if (record.type == RECORD_EDIT && (r = take_edit(hints, recovery, &record)) < 0)
			break;
	}
	return r;
}

static int compare_snapshots(const void *left, const void *right)
{
	const struct lsm_snapshot_info *a = &((const struct snapshot_hint *)left)->info;
	const struct lsm_snapshot_info *b = &((const struct snapshot_hint *)right)->info;

	if (a->id == b->id)
		return (a->sequence > b->sequence) - (a->sequence < b->sequence);
	return (a->id > b->id) - (a->id < b->id);
}

static bool is_dropped(const struct hints *hints, const struct snapshot_hint *hint)
{
	for (size_t i = 0; i < hints->dropped_count; i++)
		if (hints->dropped[i] == hint->info.id)
			return true;
	return false;
}

/* A name that was given again proves a deletion too. */
static bool is_gone(const struct hints *hints, const struct snapshot_hint *hint)
{
	for (size_t i = 0; i < hints->mentioned_count; i++) {
		const struct snapshot_hint *other = &hints->mentioned[i];

		if ((other->edit > hint->edit || (other->edit == hint->edit && other > hint)) &&
		    strcmp(other->info.name, hint->info.name) == 0)
			return true;
	}
	return is_dropped(hints, hint);
}

int hints_read(struct hints *hints, const struct recovery *recovery)
{
	size_t kept = 0;
	int r = 0;

	hints->tables = calloc(recovery->listing.count + 1, sizeof(*hints->tables));
	if (!hints->tables)
		return -ENOMEM;
	hints->table_count = recovery->listing.count;

	if (recovery->verdict == VERDICT_FOREIGN)
		return 0;

	for (uint64_t i = 0; i < MANIFEST_COPIES && r == 0; i++)
		r = read_copy(hints, recovery, i);
	if (r < 0 || hints->mentioned_count == 0)
		return r;

	hints->snapshots = calloc(hints->mentioned_count, sizeof(*hints->snapshots));
	if (!hints->snapshots)
		return -ENOMEM;

	qsort(hints->mentioned, hints->mentioned_count, sizeof(*hints->mentioned),
	      compare_snapshots);
	for (size_t i = 0; i < hints->mentioned_count; i++) {
		struct lsm_snapshot_info snapshot = hints->mentioned[i].info;

		if (is_gone(hints, &hints->mentioned[i]))
			continue;

		/* A repair that had no manifest gives ids out again, and a copy may predate it. */
		if (kept > 0)
			snapshot.id = MAX(snapshot.id, hints->snapshots[kept - 1].id + 1);
		if (kept == 0 || snapshot.sequence >= hints->snapshots[kept - 1].sequence)
			hints->snapshots[kept++] = snapshot;
		hints->counters.next_snapshot = MAX(hints->counters.next_snapshot, snapshot.id + 1);
	}
	hints->snapshot_count = kept;
	return 0;
}
