#include "db/commit.h"

static void encode_note(struct lsm *db, const char *text, struct buffer *out)
{
	struct item item = {
		.tag = ITEM_NOTE,
		.note = { context_realtime_ns(&db->context), slice_of_string(text) },
	};

	item_encode(&item, out);
}

static void encode_table(const struct placed_table *table, struct buffer *out)
{
	item_encode(&(struct item){ .tag = ITEM_TABLE, .table = placed_table_info(table) }, out);
}

static void encode_values(const struct value_file *file, struct buffer *out)
{
	struct item item = { .tag = ITEM_VALUES, .values = file->info };

	item.values.size = store_file_size(file->file);
	item_encode(&item, out);
}

static void encode_removal(const struct store_file *file, struct buffer *out)
{
	item_encode(&(struct item){ .tag = ITEM_REMOVE, .removed = *store_file_identity(file) },
		    out);
}

void db_encode_preamble(const struct lsm *db, struct buffer *out)
{
	struct item item = { .tag = ITEM_TREE };

	buffer_append(out, buffer_slice(&db->features.items));
	for (unsigned tree = 0; tree < db->tree_count; tree++) {
		item.tree.number = tree;
		item.tree.name = slice_of_string(db->trees[tree].names.name);
		item.tree.merge = slice_of_string(db->trees[tree].names.merge);
		item_encode(&item, out);
	}
}

int db_encode_state(struct lsm *db, const struct counters *counters, struct buffer *out)
{
	CLEANUP(view_unrefp) struct view *view = view_acquire(db, NULL);
	CLEANUP(freep) struct value_file **files = NULL;
	struct item item = { .tag = ITEM_SNAPSHOT };
	size_t count;
	int r;

	r = value_store_list(db->values, &files, &count);
	if (r < 0)
		return r;

	db_encode_preamble(db, out);
	item_encode(&(struct item){ .tag = ITEM_COUNTERS, .counters = *counters }, out);

	for (size_t i = 0; i < count; i++)
		encode_values(files[i], out);
	for (size_t i = 0; i < view->version->table_count; i++)
		encode_table(&view->version->tables[i], out);
	for (size_t i = 0; i < view->version->losses.count; i++)
		loss_encode_item(view->version->losses.items[i], out);

	list_for_each(link, &db->snapshots.named) {
		item.snapshot = container_of(link, struct named_snapshot, link)->info;
		item_encode(&item, out);
	}
	return buffer_status(out);
}

static int encode_whole_state(struct lsm *db, struct buffer *out)
{
	encode_note(db, "whole state", out);
	return db_encode_state(db, &db->counters, out);
}

int db_rewrite_manifest(struct lsm *db)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	int r = encode_whole_state(db, &out);

	return r < 0 ? r : manifest_rewrite(db->manifest, buffer_slice(&out));
}

/* Trades the manifest's history for the room that an edit of `size` bytes needs. */
static int squeeze_manifest(struct lsm *db, uint64_t size)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	int r = encode_whole_state(db, &out);

	if (r == 0)
		r = manifest_rewrite(db->manifest, buffer_slice(&out));
	if (r != -ENOSPC)
		return r;

	r = manifest_make_room(db->manifest, buffer_slice(&out), RECORD_HEAD_SIZE + size);
	return r < 0 ? r : manifest_rewrite(db->manifest, buffer_slice(&out));
}

static struct counters counters_after(struct lsm *db, const struct edit *edit)
{
	struct counters counters = db->counters;

	counters.next_file = atomic_load(&db->next_file);
	counters.settled = edit->settled;
	counters.last_seq = MAX(counters.last_seq, edit->last_seq);
	if (edit->flushed) {
		counters.replay_segment = edit->flushed->end_segment;
		counters.last_seq = edit->flushed->last_seq;
	}
	if (edit->item && edit->item->tag == ITEM_SNAPSHOT)
		counters.next_snapshot = edit->item->snapshot.id + 1;
	return counters;
}

static void encode_losses(const struct version_change *change, struct buffer *out)
{
	struct item ended = { .tag = ITEM_END_LOSS };

	for (size_t i = 0; change->dropped_losses && i < change->dropped_losses->count; i++) {
		ended.ended_loss = loss_number(change->dropped_losses->items[i]);
		item_encode(&ended, out);
	}
	for (size_t i = 0; change->losses && i < change->losses->count; i++)
		loss_encode_item(change->losses->items[i], out);
}

static void encode_edit(struct lsm *db, const struct edit *edit, const struct counters *counters,
			struct buffer *out)
{
	encode_note(db, edit->cause, out);
	item_encode(&(struct item){ .tag = ITEM_COUNTERS, .counters = *counters }, out);

	for (size_t i = 0; i < edit->tables.removed_count; i++)
		encode_removal(edit->tables.removed[i].handle->file, out);
	for (size_t i = 0; i < edit->tables.added_count; i++)
		encode_table(&edit->tables.added[i], out);
	encode_losses(&edit->tables, out);

	for (uint64_t n = db->counters.replay_segment; n < counters->replay_segment; n++) {
		const struct value_file *segment = value_store_segment(db->values, n);

		if (segment && segment->has_frames)
			encode_values(segment, out);
	}
	for (size_t i = 0; i < edit->reclaimed_count; i++)
		encode_removal(edit->reclaimed[i]->file, out);
	if (edit->pack)
		encode_values(edit->pack, out);

	if (edit->item)
		item_encode(edit->item, out);
	buffer_append(out, edit->encoded_items);
}

static int write_edit(struct lsm *db, const struct edit *edit, const struct counters *counters)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	enum space_class class =
		edit->item && edit->item->tag == ITEM_SNAPSHOT ? SPACE_SNAPSHOT : SPACE_UPKEEP;
	int r;

	encode_edit(db, edit, counters, &out);
	r = buffer_status(&out);
	if (r == 0 && (edit->pack || (edit->tables.added_count > 0 && !edit->moves)))
		r = context_sync_directory(&db->context);
	if (r < 0)
		return r;

	/* A rewrite that was only desirable may fail: the edit may be the one that makes room. */
	if (manifest_wants_rewrite(db->manifest)) {
		r = db_rewrite_manifest(db);
		if (r < 0 && manifest_needs_rewrite(db->manifest))
			return r;
	}

	r = manifest_append(db->manifest, buffer_slice(&out), class);

	/* This is the way out of a store that has no room left at all. */
	if (r == -ENOSPC && edit->item && edit->item->tag == ITEM_DROP_SNAPSHOT)
		r = squeeze_manifest(db, out.size)
			    ?: manifest_append(db->manifest, buffer_slice(&out), class);
	return r;
}

/* Nothing refers to a segment without frames once its batches are in tables. */
static void pass_segments(struct lsm *db, const struct generation *flushed)
{
	log_forget(db->log, flushed->last_seq);
	for (uint64_t n = flushed->first_segment; n < flushed->end_segment; n++) {
		struct value_file *segment = value_store_segment(db->values, n);

		if (segment && segment->has_frames)
			value_store_commit(db->values, segment);
		else if (segment)
			value_store_replace(db->values, &segment, 1, NULL);
	}
}

int db_commit(struct lsm *db, const struct edit *edit)
{
	CLEANUP(view_unrefp) struct view *before = view_acquire(db, NULL);
	CLEANUP(version_unrefp) struct version *version = NULL;
	CLEANUP(freep) struct view *memory = malloc(sizeof(*memory));
	const struct version_change *tables = &edit->tables;
	struct counters counters = counters_after(db, edit);
	struct view *replaced = NULL;
	int r = memory ? db_writable(db) : -ENOMEM;

	/* All that can fail comes before the edit is durable. */
	if (r == 0 && !version_change_is_empty(tables))
		r = version_new(before->version, tables, &version);
	if (r == 0)
		r = write_edit(db, edit, &counters);
	if (r < 0)
		return r;

	for (size_t i = 0; i < tables->removed_count && !edit->moves; i++)
		store_file_retire(tables->removed[i].handle->file);
	if (edit->flushed)
		pass_segments(db, edit->flushed);
	if (edit->reclaimed_count > 0)
		value_store_replace(db->values, edit->reclaimed, edit->reclaimed_count, edit->pack);

	db->edits++;
	db->snapshot_edits += edit->item != NULL;
	pthread_mutex_lock(&db->mutex);
	db->counters = counters;
	if (version || edit->flushed) {
		struct view_change change = { .drop_oldest = edit->flushed, .version = version };

		replaced = view_install(db, TAKE(memory), &change);
	}
	pthread_mutex_unlock(&db->mutex);
	view_unrefp(&replaced);
	return 0;
}
