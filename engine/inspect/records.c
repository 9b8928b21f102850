/* Walks the records of a log segment or a manifest, and tells rot from a torn tail. */
#include "inspect/walk.h"
#include "log/op.h"

struct record_walk {
	struct walk *walk;
	struct store_file *file;
	bool is_segment;
	uint64_t number; /* of a segment; 0 for a manifest, whose sync markers hold plain offsets */
	uint64_t synced; /* the bytes before this offset are known to have been durable */
	struct record_reader reader;
	struct op_reader ops;
};

static struct record_reader reader_of(struct file *file, uint64_t size,
				      const struct file_header *header,
				      const struct lsm_master_key *key)
{
	bool is_segment = header->kind == FILE_SEGMENT;
	uint64_t salt = file_id_salt(&header->id);

	return (struct record_reader){
		.file = file,
		.size = is_segment ? MIN(size, UINT32_MAX) : size,
		.salt = salt,
		.sync_marker_salt =
			sync_marker_salt(&header->store, is_segment ? header->number : salt),
		.key = key,
	};
}

/* The highest place that a readable sync marker calls durable. */
static uint64_t last_durable(struct walk *walk, struct record_reader *reader)
{
	uint64_t durable = 0;
	struct record record;
	int r;

	for (uint64_t offset = FILE_HEADER_SIZE; (r = record_search(reader, offset, &record)) > 0;
	     offset = record_end(&record))
		if (record.type == RECORD_SYNC_MARKER)
			durable = MAX(durable, sync_marker_durable(&record));
	walk_check(walk, r);
	return durable;
}

/*
 * How much of a segment a crash cannot explain. The sync marker that covers its last
 * records lies in the next one, or nowhere once the segment has been flushed.
 */
static uint64_t synced_size(struct record_walk *w, const struct file_header *header, bool unflushed)
{
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { 0 };
	struct file_name name = file_name_of(FILE_SEGMENT, header->number + 1);
	struct walk *walk = w->walk;
	uint64_t size, durable;
	struct file_header next;

	if (walk_check(walk, storage_open(walk->gather.storage, name.text, OPEN_READ, &file)) &&
	    file_size(file, &size) == 0 && file_header_read(file, w->reader.key, &next) == 0 &&
	    next.kind == FILE_SEGMENT && file_id_equal(&next.store, &header->store)) {
		reader = reader_of(file, size, &next, w->reader.key);
		if (!unflushed || address_segment(last_durable(walk, &reader)) > w->number)
			return next.previous_size;
	}
	if (!unflushed)
		return w->reader.size;

	durable = last_durable(walk, &w->reader);
	return address_segment(durable) == w->number ? address_offset(durable) : 0;
}

static void tell_unreadable(struct record_walk *w, const char *part, uint64_t offset, uint64_t size,
			    int error)
{
	if (offset < MAX(w->synced, w->reader.forged_end) || error != -EUCLEAN ||
	    w->walk->gather.met_forgery)
		walk_damage(w->walk, part, offset, size, error);
	else
		TELL(w->walk, 0, "torn", lsm_text("part", part), lsm_number("offset", offset),
		     lsm_number("size", size));
}

static void tell_bad_frame(void *context, uint64_t position, uint64_t size, int error)
{
	tell_unreadable(context, "frame", position, size, error);
}

static void tell_frames(struct record_walk *w, struct slice ref)
{
	struct ref_reader reader;
	struct span span;

	if (ref_reader_init(&reader, ref) < 0)
		return;
	while (ref_reader_next(&reader, &span) > 0)
		walk_span(w->walk, 2, &span,
			  (struct value_location){ w->file, address_offset(span.address),
						   .salt = w->reader.salt },
			  tell_bad_frame, w);
}

static int tell_op(struct record_walk *w, const struct op *op)
{
	struct entry entry = { op->key, op->value, op->seq,
			       op->kind == OP_FRAMES ? ENTRY_REF : (enum entry_kind)op->kind };

	if (op->kind == OP_DELETE_RANGE)
		TELL(w->walk, 1, "delete_range", lsm_number("seq", op->seq),
		     lsm_number("tree", op->tree), key_field("start", op->tree, op->key),
		     key_field("end", op->tree, op->value));
	else if (!walk_entry(w->walk, 1, op->tree, &entry, (struct source){ 0 }))
		return -EUCLEAN;

	if (op->kind == OP_FRAMES)
		tell_frames(w, op->value);
	else if (op->kind == OP_SHARE)
		walk_ref(w->walk, 2, op->value);
	return 0;
}

static int tell_ops(struct record_walk *w, const struct record *record)
{
	struct op op;
	int r = 0;

	op_reader_start(&w->ops, record, w->number);
	while (r == 0 && walk_goes_on(w->walk) && (r = op_reader_next(&w->ops, &op)) > 0)
		r = tell_op(w, &op);
	return r;
}

static void tell_record(struct record_walk *w, const struct record *record)
{
	uint64_t size = record_end(record) - record->offset;
	bool is_batch = record->type == RECORD_BATCH;
	int r;

	if (record->type == RECORD_SYNC_MARKER) {
		uint64_t durable = sync_marker_durable(record);

		TELL(w->walk, 0, "mark", lsm_number("offset", record->offset),
		     lsm_number("seq", record->seq),
		     lsm_if(w->is_segment, lsm_number("durable_segment", address_segment(durable))),
		     lsm_number("durable_offset", address_offset(durable)));
		return;
	}

	TELL(w->walk, 0, is_batch ? "batch" : "edit", lsm_number("offset", record->offset),
	     lsm_number("size", size), lsm_number("seq", record->seq),
	     lsm_if(is_batch, lsm_number("frames_size", record->frames_size)));
	if (is_batch != w->is_segment)
		r = -EUCLEAN;
	else
		r = is_batch ? tell_ops(w, record) : walk_items(w->walk, record->body);
	if (r < 0)
		walk_damage(w->walk, "record", record->offset, size, r);
}

static void tell_records(struct record_walk *w)
{
	uint64_t offset = FILE_HEADER_SIZE, end = w->reader.size;

	while (offset < end && walk_goes_on(w->walk)) {
		struct record record;
		int r = record_search(&w->reader, offset, &record);
		uint64_t next = r > 0 ? record.offset : end;

		/* The storage cannot give these bytes, but may give later ones. */
		if (r < 0)
			next = MIN(offset + CHUNK_SIZE, end);
		if (next > offset)
			tell_unreadable(w, "record", offset, next - offset, r < 0 ? r : -EUCLEAN);
		if (r > 0)
			tell_record(w, &record);
		offset = r > 0 ? record_end(&record) : next;
	}
	if (offset < w->synced && offset >= end)
		walk_damage(w->walk, "missing end", offset, w->synced - offset, -EUCLEAN);
}

void walk_records(struct walk *walk, struct store_file *file, const struct file_header *header,
		  bool unflushed)
{
	struct record_walk w = { walk, file, .is_segment = header->kind == FILE_SEGMENT };
	struct file *handle;
	int r;

	r = store_file_pin(file, &handle);
	if (r < 0) {
		walk_damage(walk, "file", 0, 0, r);
		return;
	}

	w.reader = reader_of(handle, store_file_size(file), header, store_file_key(file));
	if (w.is_segment) {
		w.number = (uint32_t)header->number;
		w.synced = synced_size(&w, header, unflushed);
	} else {
		uint64_t durable = last_durable(walk, &w.reader);

		/* A manifest gets its name only once its first record is durable. */
		w.synced = MAX(durable, FILE_HEADER_SIZE + 1);
	}
	tell_records(&w);

	op_reader_release(&w.ops);
	record_reader_release(&w.reader);
	store_file_unpin(file);
}
