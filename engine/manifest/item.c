#include "manifest/item.h"

#include "values/pack.h"

#define FILE_NUMBER_MAX (UINT64_C(1) << 62)

static void file_encode(const struct file_identity *identity, uint64_t size, struct buffer *out)
{
	encode_varint(out, identity->kind);
	encode_varint(out, identity->number);
	encode_id(out, &identity->id);
	encode_varint(out, size);
}

void table_info_encode(const struct table_info *table, struct buffer *out)
{
	file_encode(&table->identity, table->size, out);
	encode_varint(out, table->tree);
	encode_varint(out, table->placement.level);
	encode_varint(out, table->placement.run);
	encode_varint(out, table->flags);
	table_summary_encode(&table->summary, out);
	if (table->summary.ref_bytes > 0) {
		encode_varint(out, table->segments.first);
		encode_varint(out, table->segments.last);
	}
}

static void fields_encode(const struct item *item, struct buffer *out)
{
	switch (item->tag) {
	case ITEM_NOTE:
		encode_varint(out, item->note.time_ns);
		encode_bytes(out, item->note.text);
		break;
	case ITEM_FEATURE:
		encode_u8(out, (uint8_t)item->feature.class);
		encode_bytes(out, item->feature.name);
		buffer_append(out, item->feature.data);
		break;
	case ITEM_TREE:
		encode_varint(out, item->tree.number);
		encode_bytes(out, item->tree.name);
		encode_bytes(out, item->tree.merge);
		break;
	case ITEM_COUNTERS:
		encode_varint(out, item->counters.replay_segment);
		encode_varint(out, item->counters.last_seq);
		encode_varint(out, item->counters.next_file);
		encode_varint(out, item->counters.next_snapshot);
		encode_varint(out, item->counters.settled);
		break;
	case ITEM_TABLE:
		table_info_encode(&item->table, out);
		break;
	case ITEM_VALUES:
		file_encode(&item->values.identity, item->values.size, out);
		if (item->values.identity.kind == FILE_PACK)
			pack_root_encode(&item->values, out);
		break;
	case ITEM_REMOVE:
		encode_varint(out, item->removed.kind);
		encode_varint(out, item->removed.number);
		break;
	case ITEM_SNAPSHOT:
		encode_varint(out, item->snapshot.id);
		encode_varint(out, item->snapshot.sequence);
		encode_varint(out, item->snapshot.created_ns);
		encode_bytes(out, slice_of_string(item->snapshot.name));
		break;
	case ITEM_DROP_SNAPSHOT:
		encode_varint(out, item->snapshot.id);
		break;
	case ITEM_LOSS:
		buffer_append(out, item->loss);
		break;
	case ITEM_END_LOSS:
		encode_varint(out, item->ended_loss);
		break;
	}
}

void item_encode(const struct item *item, struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer fields = { 0 };

	fields_encode(item, &fields);
	encode_varint(out, item->tag);
	encode_bytes(out, buffer_slice(&fields));
	out->failed |= fields.failed;
}

static void kind_and_number_decode(struct decoder *d, struct file_identity *identity)
{
	identity->kind = (enum file_kind)decode_bounded(d, FILE_PACK);
	identity->number = decode_bounded(d, identity->kind == FILE_SEGMENT ? UINT32_MAX - 1
									    : FILE_NUMBER_MAX);
}

/* Returns the size. */
static uint64_t file_decode(struct decoder *d, struct file_identity *identity)
{
	kind_and_number_decode(d, identity);
	identity->id = decode_id(d);
	return decode_bounded(d, UINT64_C(1) << 40);
}

static struct slice name_decode(struct decoder *d)
{
	struct slice name = decode_raw(d, decode_bounded(d, LSM_NAME_MAX));

	if (name.size > 0 && memchr(name.data, 0, name.size))
		decoder_fail(d);
	return name;
}

static void feature_decode(struct decoder *d, struct item *item)
{
	uint8_t class = decode_u8(d);

	item->feature.class = class < FEATURE_REQUIRED ? class : FEATURE_REQUIRED;
	item->feature.name = name_decode(d);
	item->feature.data = decode_raw(d, d->rest.size);
}

void table_info_decode(struct decoder *d, struct table_info *table)
{
	table->size = file_decode(d, &table->identity);
	table->tree = (unsigned)decode_bounded(d, LSM_TREES_MAX - 1);
	table->placement.level = (unsigned)decode_bounded(d, LSM_LEVELS - 1);
	table->placement.run = decode_bounded(d, table->placement.level == 0 ? SEQ_MAX : 0);
	table->flags = (unsigned)decode_bounded(d, TABLE_HAS_HISTORY | TABLE_HAS_LOST);
	table_summary_decode(d, &table->summary);
	table->segments = (struct segment_bounds){ 0 };
	if (table->summary.ref_bytes > 0 && d->rest.size > 0) {
		table->segments.first = decode_bounded(d, UINT32_MAX);
		table->segments.last = decode_bounded(d, UINT32_MAX);
	}
	if (table->identity.kind != FILE_TABLE)
		decoder_fail(d);
}

static int values_decode(struct decoder *d, struct value_file_info *values)
{
	values->size = file_decode(d, &values->identity);
	if (d->failed || values->identity.kind == FILE_TABLE)
		return -EUCLEAN;

	if (values->identity.kind == FILE_PACK)
		return pack_root_decode(decode_raw(d, d->rest.size), values);
	return 0;
}

static void counters_decode(struct decoder *d, struct counters *counters)
{
	counters->replay_segment = decode_bounded(d, UINT32_MAX);
	counters->last_seq = decode_bounded(d, SEQ_MAX);
	counters->next_file = decode_bounded(d, FILE_NUMBER_MAX);
	counters->next_snapshot = decode_bounded(d, INT64_MAX);
	counters->settled = decode_bounded(d, 1);
	if (counters->replay_segment == 0)
		decoder_fail(d);
}

static int fields_decode(struct decoder *d, struct item *item)
{
	switch (item->tag) {
	case ITEM_NOTE:
		item->note.time_ns = decode_varint(d);
		item->note.text = decode_bytes(d);
		return 0;
	case ITEM_FEATURE:
		feature_decode(d, item);
		return 0;
	case ITEM_TREE:
		item->tree.number = (unsigned)decode_bounded(d, LSM_TREES_MAX - 1);
		item->tree.name = name_decode(d);
		item->tree.merge = name_decode(d);
		return 0;
	case ITEM_COUNTERS:
		counters_decode(d, &item->counters);
		return 0;
	case ITEM_TABLE:
		table_info_decode(d, &item->table);
		return 0;
	case ITEM_VALUES:
		return values_decode(d, &item->values);
	case ITEM_REMOVE:
		kind_and_number_decode(d, &item->removed);
		return 0;
	case ITEM_SNAPSHOT:
		item->snapshot.id = decode_varint(d);
		item->snapshot.sequence = decode_bounded(d, SEQ_MAX);
		item->snapshot.created_ns = decode_varint(d);
		slice_copy_to(name_decode(d), item->snapshot.name);
		return 0;
	case ITEM_DROP_SNAPSHOT:
		item->snapshot.id = decode_varint(d);
		return 0;
	case ITEM_LOSS:
		item->loss = decode_raw(d, d->rest.size);
		return 0;
	case ITEM_END_LOSS:
		item->ended_loss = decode_varint(d);
		return 0;
	}
	return 0;
}

int item_decode(struct decoder *d, struct item *ret)
{
	struct decoder fields = { 0 };
	struct item item;
	int r;

	if (decoder_done(d))
		return 0;

	memset(&item, 0, sizeof(item));
	item.tag = (enum item_tag)decode_bounded(d, INT32_MAX);
	fields.rest = decode_bytes(d);
	if (d->failed || item.tag == 0)
		return -EUCLEAN;

	r = fields_decode(&fields, &item);
	if (r < 0)
		return r;
	if (fields.failed)
		return -EUCLEAN;

	*ret = item;
	return 1;
}

void item_release(struct item *item)
{
	if (item->tag == ITEM_VALUES)
		free(TAKE(item->values.members));
}
