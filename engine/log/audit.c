#include "log/audit.h"

#include "log/op.h"

static void note_fault(struct log_audit *audit, uint64_t segment, uint64_t offset)
{
	audit->fault = audit->fault ?: address_of(segment, offset);
}

/* -ENOENT, or -EUCLEAN unless it has the header of this segment of this store. */
static int open_segment(const struct env *env, uint64_t number, struct file **ret,
			struct file_header *header)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r;

	r = storage_open(env->storage, file_name_of(FILE_SEGMENT, number).text, OPEN_READ, &file);
	if (r < 0)
		return r;

	file_drop_cache(file, 0);
	r = file_header_read(file, env->options.key, header);
	if (r == -EBADMSG || r == -EIO || error_is_refusal(r))
		return -EUCLEAN;
	if (r < 0)
		return r;
	if (header->kind != FILE_SEGMENT || header->number != number ||
	    !file_id_equal(&header->store, &env->store))
		return -EUCLEAN;

	*ret = TAKE(file);
	return 0;
}

static void start_reader(struct record_reader *reader, const struct env *env, struct file *file,
			 const struct file_header *header)
{
	reader->file = file;
	reader->key = env->options.key;
	reader->salt = file_id_salt(&header->id);
	reader->sync_marker_salt = sync_marker_salt(&env->store, header->number);
}

/* Gives 0 if nothing says how much of the segment is valid. */
static int find_valid_size(const struct env *env, struct log_audit *audit, uint64_t number,
			   uint64_t *ret)
{
	CLEANUP(file_closep) struct file *successor = NULL;
	struct file_header header = { 0 };
	bool is_last = number + 1 == audit->end;
	int r;

	*ret = is_last ? audit->end_size : 0;
	if (is_last && (audit->end_size > 0 || audit->ends_log))
		return 0;

	r = open_segment(env, number + 1, &successor, &header);
	if (r < 0)
		return r == -ENOENT || r == -EUCLEAN ? 0 : r;

	audit->restarted |= header.previous_size == 0;
	*ret = header.previous_size;
	return 0;
}

static int take_batch(struct log_audit *audit, const struct record *record, uint64_t segment)
{
	CLEANUP(op_reader_release) struct op_reader ops = { 0 };
	struct op op;
	int r;

	op_reader_start(&ops, record, segment);
	while ((r = op_reader_next(&ops, &op)) > 0)
		if (op.kind != OP_DELETE && op.kind != OP_DELETE_RANGE)
			audit->trees |= UINT32_C(1) << op.tree;
	if (r < 0 && r != -EUCLEAN)
		return r;

	if (r < 0 || (audit->last_seq > 0 && record->seq != audit->last_seq + 1))
		note_fault(audit, segment, record->offset);
	audit->last_seq = MAX(audit->last_seq, ops.seq - 1);
	return 0;
}

static int audit_segment(const struct env *env, struct log_audit *audit, uint64_t number)
{
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { .tolerant = true };
	uint64_t offset = FILE_HEADER_SIZE, valid_size = 0;
	struct file_header header = { 0 };
	struct record record;
	int r = open_segment(env, number, &file, &header);

	if (r == -ENOENT || r == -EUCLEAN) {
		audit->lacks_segment |= r == -ENOENT;
		note_fault(audit, number, 0);
		return 0;
	}
	if (r == 0)
		r = file_size(file, &reader.size);
	if (r == 0)
		r = find_valid_size(env, audit, number, &valid_size);
	if (r < 0)
		return r;

	start_reader(&reader, env, file, &header);
	reader.size = MIN(reader.size, valid_size ?: UINT32_MAX);
	reader.link = audit->link;
	reader.chain_end = audit->link != 0 && audit->fault == 0 ? FILE_HEADER_SIZE : 0;

	/* Where the length is not known, what follows the first bad record may be a torn tail. */
	while ((r = (valid_size > 0 ? record_search : record_read)(&reader, offset, &record)) > 0) {
		if (record.offset != offset)
			note_fault(audit, number, offset);
		if (record.type == RECORD_BATCH && (r = take_batch(audit, &record, number)) < 0)
			return r;
		offset = record_end(&record);
	}
	if (offset < MAX(valid_size, reader.forged_end))
		note_fault(audit, number, offset);
	audit->stop = address_of(number, offset);
	audit->link = audit->link ? reader.link : 0;
	return r;
}

int log_audit(const struct env *env, struct log_audit *audit)
{
	int r = 0;

	for (uint64_t number = audit->first; number < audit->end && r == 0; number++)
		r = audit_segment(env, audit, number);
	return r;
}

int log_segment_start(const struct env *env, uint64_t number, struct segment_start *ret)
{
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { .tolerant = true };
	struct file_header header = { 0 };
	struct record record;
	int r = open_segment(env, number, &file, &header) ?: file_size(file, &reader.size);

	if (r < 0)
		return r;

	start_reader(&reader, env, file, &header);
	for (uint64_t offset = FILE_HEADER_SIZE; (r = record_read(&reader, offset, &record)) > 0;
	     offset = record_end(&record)) {
		if (record.type == RECORD_BATCH) {
			*ret = (struct segment_start){ record.seq, header.previous_size == 0 };
			break;
		}
	}
	return r;
}
