#include "version/version_edit.h"

void encode_note_field(const struct env *env, const char *text, struct buffer *out)
{
	struct edit_field field = {
		.tag = FIELD_NOTE,
		.note = { env_realtime_ns(env), slice_of_string(text) },
	};

	edit_field_encode(&field, out);
}

void encode_table_field(const struct placed_table *table, struct buffer *out)
{
	edit_field_encode(
		&(struct edit_field){ .tag = FIELD_TABLE, .table = placed_table_info(table) }, out);
}

void encode_values_field(const struct value_file *file, struct buffer *out)
{
	struct edit_field field = { .tag = FIELD_VALUES, .values = file->info };

	field.values.size = store_file_size(file->file);
	edit_field_encode(&field, out);
}

static void encode_removal(const struct store_file *file, struct buffer *out)
{
	edit_field_encode(
		&(struct edit_field){ .tag = FIELD_REMOVE, .removed = *store_file_identity(file) },
		out);
}

static void encode_losses(const struct version_change *change, struct buffer *out)
{
	struct edit_field ended = { .tag = FIELD_END_LOSS };

	for (size_t i = 0; change->dropped_losses && i < change->dropped_losses->count; i++) {
		ended.ended_loss = loss_number(change->dropped_losses->items[i]);
		edit_field_encode(&ended, out);
	}
	for (size_t i = 0; change->losses && i < change->losses->count; i++)
		loss_encode_field(change->losses->items[i], out);
}

struct counters version_edit_counters(const struct version_edit *edit, struct counters before,
				      struct env *env)
{
	struct counters counters = before;

	counters.next_file = atomic_load(&env->next_file);
	counters.settled = edit->settled;
	counters.last_seq = MAX(counters.last_seq, edit->last_seq);
	if (edit->flushed) {
		counters.replay_segment = edit->flushed->end_segment;
		counters.replay_link = edit->flushed->end_link;
		counters.last_seq = edit->flushed->last_seq;
	}
	if (edit->field && edit->field->tag == FIELD_SNAPSHOT)
		counters.next_snapshot = edit->field->snapshot.id + 1;
	return counters;
}

void version_edit_encode(const struct version_edit *edit, const struct env *env,
			 struct value_store *values, const struct counters *before,
			 const struct counters *after, struct buffer *out)
{
	encode_note_field(env, edit->cause, out);
	edit_field_encode(&(struct edit_field){ .tag = FIELD_COUNTERS, .counters = *after }, out);

	for (size_t i = 0; i < edit->tables.removed_count; i++)
		encode_removal(edit->tables.removed[i].handle->file, out);
	for (size_t i = 0; i < edit->tables.added_count; i++)
		encode_table_field(&edit->tables.added[i], out);
	encode_losses(&edit->tables, out);

	for (uint64_t n = before->replay_segment; n < after->replay_segment; n++) {
		const struct value_file *segment = value_store_segment(values, n);

		if (segment && segment->has_frames)
			encode_values_field(segment, out);
	}
	for (size_t i = 0; i < edit->reclaimed_count; i++)
		encode_removal(edit->reclaimed[i]->file, out);
	if (edit->pack)
		encode_values_field(edit->pack, out);

	if (edit->field)
		edit_field_encode(edit->field, out);
	buffer_append(out, edit->encoded_fields);
}
