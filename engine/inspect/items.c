/* The facts for the fields of version edits. */
#include "inspect/walk.h"

void walk_table_info(struct walk *walk, unsigned depth, const struct table_info *table)
{
	const struct table_summary *summary = &table->summary;
	struct file_name name = name_of(&table->identity);

	TELL(walk, depth, "table", lsm_text("file", name.text), lsm_number("size", table->size),
	     lsm_number("tree", table->tree), lsm_number("level", table->placement.level),
	     lsm_if(table->placement.level == 0, lsm_number("run", table->placement.run)),
	     lsm_number("entries", summary->entries), lsm_number("deletes", summary->deletes),
	     lsm_number("fragments", summary->fragments),
	     lsm_number("ref_bytes", summary->ref_bytes), lsm_number("seq_min", summary->seq_min),
	     lsm_number("seq_max", summary->seq_max),
	     lsm_if(table->flags & TABLE_HAS_HISTORY, lsm_flag("has_history", true)),
	     lsm_if(table->flags & TABLE_HAS_LOST, lsm_flag("has_lost", true)),
	     key_field("start", table->tree, summary->start),
	     key_field("end", table->tree, summary->end));
}

static void tell_snapshot(struct walk *walk, unsigned depth, const char *kind,
			  const struct lsm_snapshot_info *snapshot)
{
	TELL(walk, depth, kind, lsm_number("id", snapshot->id), lsm_text("name", snapshot->name),
	     lsm_number("seq", snapshot->sequence), time_field("time", snapshot->created_ns),
	     lsm_if(snapshot->flags & LSM_SNAPSHOT_HELD, lsm_flag("held", true)),
	     lsm_if(snapshot->origin != 0, lsm_number("origin", snapshot->origin)));
}

void walk_snapshot(struct walk *walk, unsigned depth, const struct lsm_snapshot_info *snapshot)
{
	tell_snapshot(walk, depth, "snapshot", snapshot);
}

void walk_loss(struct walk *walk, unsigned depth, const struct loss *loss)
{
	struct file_name name = name_of(&loss->table.identity);
	unsigned tree = loss->table.tree;

	TELL(walk, depth, "loss", lsm_text("file", name.text), lsm_number("tree", tree),
	     lsm_number("seq_min", loss->seq_min),
	     lsm_if(loss->accepted_seq > 0, lsm_number("accepted_seq", loss->accepted_seq)));
	for (const struct lost_keys *lost = loss->ranges; lost < loss->ranges + loss->range_count;
	     lost++)
		TELL(walk, depth + 1, "lost_keys", lsm_number("seq_max", lost->seq_max),
		     lsm_flag("has_filter", lost->filter.size > 0),
		     key_field("start", tree, lost->start), key_field("end", tree, lost->end));
}

static void tell_loss_item(struct walk *walk, struct slice encoded)
{
	CLEANUP(loss_unrefp) struct loss *loss = NULL;

	walk_check(walk, loss_decode(encoded, &loss));
	if (loss)
		walk_loss(walk, 1, loss);
}

static void tell_counters(struct walk *walk, const struct counters *counters)
{
	uint8_t stored[sizeof(counters->replay_link)] = { 0 };
	struct lsm_field link = lsm_bytes("replay_link", LSM_FIELD_ID, stored, sizeof(stored));

	store_le64(stored, counters->replay_link);
	if (counters->replay_link == 0)
		link.type = LSM_FIELD_ABSENT;
	TELL(walk, 1, "counters", lsm_number("replay_segment", counters->replay_segment),
	     lsm_number("last_seq", counters->last_seq),
	     lsm_number("next_file", counters->next_file),
	     lsm_number("next_snapshot", counters->next_snapshot),
	     lsm_flag("settled", counters->settled), link);
}

static void tell_item(struct walk *walk, const struct edit_field *field)
{
	static const char *const classes[] = { "optional", "read-only", "required" };
	struct file_name name;

	switch (field->tag) {
	case FIELD_NOTE:
		TELL(walk, 1, "note", time_field("time", field->note.time_ns),
		     text_field("text", field->note.text));
		break;
	case FIELD_FEATURE:
		TELL(walk, 1, "feature", text_field("name", field->feature.name),
		     lsm_text("class", classes[field->feature.class]));
		break;
	case FIELD_TREE:
		TELL(walk, 1, "tree", lsm_number("tree", field->tree.number),
		     text_field("name", field->tree.name),
		     lsm_if(field->tree.merge.size > 0, text_field("merge", field->tree.merge)));
		break;
	case FIELD_COUNTERS:
		tell_counters(walk, &field->counters);
		break;
	case FIELD_TABLE:
		walk_table_info(walk, 1, &field->table);
		break;
	case FIELD_VALUES:
		name = name_of(&field->values.identity);
		TELL(walk, 1, "values", lsm_text("file", name.text),
		     lsm_number("size", field->values.size),
		     lsm_number("segments", MAX(field->values.member_count, 1)));
		break;
	case FIELD_REMOVE:
		name = name_of(&field->removed);
		TELL(walk, 1, "remove", lsm_text("file", name.text));
		break;
	case FIELD_SNAPSHOT:
		walk_snapshot(walk, 1, &field->snapshot);
		break;
	case FIELD_AMEND_SNAPSHOT:
		tell_snapshot(walk, 1, "amend_snapshot", &field->snapshot);
		break;
	case FIELD_DROP_SNAPSHOT:
		TELL(walk, 1, "drop_snapshot", lsm_number("id", field->snapshot.id));
		break;
	case FIELD_LOSS:
		tell_loss_item(walk, field->loss);
		break;
	case FIELD_END_LOSS:
		TELL(walk, 1, "end_loss",
		     lsm_text("file", file_name_of(FILE_TABLE, field->ended_loss).text));
		break;
	default:
		TELL(walk, 1, "unknown_item", lsm_number("tag", field->tag));
	}
}

int walk_items(struct walk *walk, struct slice edit)
{
	struct decoder d = { .rest = edit };
	struct edit_field field;
	int r = 0;

	while (walk_goes_on(walk) && (r = edit_field_decode(&d, &field)) > 0) {
		tell_item(walk, &field);
		edit_field_release(&field);
	}
	return MIN(r, 0);
}
