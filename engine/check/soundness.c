#include "check/soundness.h"

#include "table/table_verify.h"

static bool span_is_sound(struct slice segment, uint64_t salt, const struct span *span)
{
	struct address_range range = span_range(span);
	uint64_t at = address_offset(range.start), end = at + (range.end - range.start);

	if (end > segment.size)
		return false;

	while (at < end) {
		size_t size = (size_t)(end - at - span_trailer_size(span));

		if (span->codec == LSM_CODEC_NONE)
			size = MIN(size, CHUNK_SIZE);
		if (!unit_holds(slice_of(segment.data + at, size), segment.data + at + size,
				span->encrypted, (struct seal_place){ salt, at }))
			return false;
		at += size + span_trailer_size(span);
	}
	return true;
}

/* 0 or -errno. */
static int check_frames(struct op_reader *ops, struct slice segment, uint64_t salt)
{
	struct op op;
	int r;

	while ((r = op_reader_next(ops, &op)) > 0) {
		struct ref_reader reader;
		struct span span;

		if (op.kind != OP_FRAMES)
			continue;

		r = ref_reader_init(&reader, op.value);
		while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0)
			r = span_is_sound(segment, salt, &span) ? 0 : -EUCLEAN;
		if (r < 0)
			break;
	}
	return r;
}

static int check_records(const struct file_header *header, const struct lsm_master_key *key,
			 struct slice bytes)
{
	CLEANUP(op_reader_release) struct op_reader ops = { 0 };
	/* Its window has all of the file, so it reads nothing, and that is not released. */
	struct record_reader reader = {
		.size = bytes.size,
		.salt = file_id_salt(&header->id),
		.sync_marker_salt = sync_marker_salt(&header->store, header->number),
		.key = key,
		.window = { .data = (uint8_t *)bytes.data, .size = bytes.size },
	};
	uint64_t offset = FILE_HEADER_SIZE;
	struct record record;
	int r;

	for (; (r = record_read(&reader, offset, &record)) > 0; offset = record_end(&record)) {
		if (record.type != RECORD_BATCH)
			continue;

		op_reader_start(&ops, &record, header->number);
		r = check_frames(&ops, bytes, reader.salt);
		if (r < 0)
			break;
	}
	buffer_release(&reader.decrypted);
	return r < 0 && r != -EUCLEAN ? r : offset == bytes.size;
}

static int segment_is_sound(struct store_file *file, struct slice bytes)
{
	const struct lsm_master_key *key = store_file_key(file);
	struct file_header header;

	if (file_header_decode(bytes, &header) != 0 ||
	    file_header_authenticate(&header, key) != 0 ||
	    !file_id_equal(&header.id, &store_file_identity(file)->id))
		return 0;
	return check_records(&header, key, bytes);
}

static int note_table_problem(void *fault, const struct table_problem *problem)
{
	if (fault)
		*(uint64_t *)fault = problem->offset;
	return problem->error;
}

int file_is_sound(struct store_file *file, struct slice bytes, uint64_t *fault)
{
	enum file_kind kind = store_file_identity(file)->kind;
	int r;

	if (kind != FILE_TABLE)
		return kind == FILE_SEGMENT ? segment_is_sound(file, bytes) : 0;

	r = table_verify(file, note_table_problem, fault);
	return r < 0 ? r : 1;
}

/* ---- By the tables ---- */

static int refers_to_any(const struct check *check, struct table *table)
{
	CLEANUP(address_reader_freep) struct address_reader *reader = NULL;
	uint32_t last = check->only_segments[check->only_count - 1];
	struct address_range range;
	int r = address_reader_new(table_file(table), table_addresses(table),
				   address_of(check->only_segments[0], 0), &reader);

	while (r >= 0 && (r = address_reader_next(reader, &range)) > 0) {
		if (address_segment(range.start) > last)
			return 0;
		if (check_wants_segment(check, address_segment(range.start)))
			return 1;
	}
	return r;
}

/* What cannot be read of a table is no fault of the files that it refers to. */
static int check_references(struct check *check, struct table_handle *handle)
{
	struct table *table = NULL;
	int r;

	if (handle->summary.ref_bytes == 0)
		return 0;

	r = table_handle_open(handle, &table);
	if (r != 0)
		return error_is_damage(r) ? 0 : r;

	r = refers_to_any(check, table);
	if (r > 0 || error_is_damage(r))
		r = check_table_values(check, handle, table);
	return r;
}

int check_by_tables(struct check *check, const struct version *version,
		    struct value_file *const *files, size_t count)
{
	CLEANUP(freep) uint32_t *segments = NULL;
	size_t capacity = 0, listed = 0;
	int r = 0;

	for (size_t i = 0; i < count && r == 0; i++) {
		const struct value_file_info *info = &files[i]->info;

		if (ARRAY_RESERVE(segments, capacity, listed + info->member_count) < 0)
			return -ENOMEM;
		for (size_t m = 0; m < info->member_count; m++)
			segments[listed++] = info->members[m].segment;
		r = check_value_file(check, files[i]);
	}
	if (r != 0 || listed == 0)
		return r;

	qsort(segments, listed, sizeof(*segments), compare_segments);
	check->only_segments = segments;
	check->only_count = listed;
	for (size_t i = 0; i < version->table_count && r == 0; i++)
		r = check_references(check, version->tables[i].handle);
	check->only_segments = NULL;
	check->only_count = 0;
	return r;
}
