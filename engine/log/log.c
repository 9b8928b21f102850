#include "log/log.h"

#include "base/deadline.h"
#include "base/list.h"
#include "base/lock.h"
#include "format/entry.h"
#include "log/sync_group.h"

#define PENDING_MAX (256 * KIB)
/* Up to here, copying a record together is cheaper than handing over its parts. */
#define COPIED_RECORD_MAX (16 * KIB)

/* A segment that is still written to, or sealed and not yet durable. */
struct segment {
	struct list link;
	struct file *file;
	struct value_file *values;
	uint64_t number, salt;
	uint64_t size, synced_size, written_back;
	uint64_t syncing_size; /* for the thread that syncs */
};

struct log {
	struct context *context;
	struct value_store *values;
	uint64_t segment_size;

	pthread_mutex_t mutex;
	struct list segments;
	struct segment *head; /* the last of them, or NULL after a seal */
	uint64_t next_segment, previous_size;
	struct buffer pending; /* whole records that belong at the end of the head */
	struct iovec *vectors;
	size_t vector_capacity;
	struct buffer checksums;

	uint64_t appended_seq, durable_seq, marked_seq;
	uint64_t durable_address;
	bool syncing;
	struct sync_group group;
	pthread_cond_t synced;
	uint64_t bytes, syncs;
};

int log_new(struct context *context, struct value_store *values, uint64_t segment_size,
	    const struct log_position *position, struct log **ret)
{
	struct log *log = malloc(sizeof(*log));

	if (!log)
		return -ENOMEM;

	*log = (struct log){
		.context = context,
		.values = values,
		.segment_size = segment_size,
		.next_segment = position->next_segment,
		.previous_size = position->previous_size,
		.appended_seq = position->last_seq,
		.durable_seq = position->last_seq,
		.marked_seq = position->unmarked ? 0 : position->last_seq,
		.durable_address = address_of(position->next_segment - 1, position->previous_size),
	};
	list_init(&log->segments);
	pthread_mutex_init(&log->mutex, NULL);
	cond_init_monotonic(&log->synced);
	*ret = log;
	return 0;
}

static struct segment *segment_of(struct list *link)
{
	return container_of(link, struct segment, link);
}

static void segment_free(struct segment *segment)
{
	list_remove(&segment->link);
	file_close(segment->file);
	free(segment);
}

void log_free(struct log *log)
{
	while (!list_empty(&log->segments))
		segment_free(segment_of(log->segments.next));

	pthread_cond_destroy(&log->synced);
	pthread_mutex_destroy(&log->mutex);
	buffer_release(&log->pending);
	buffer_release(&log->checksums);
	free(log->vectors);
	free(log);
}

static int start_segment_file(struct log *log, struct segment *segment,
			      const struct file_header *header, enum space_class class)
{
	struct value_file_info info = {
		.identity = { FILE_SEGMENT, header->number, header->id },
		.size = FILE_HEADER_SIZE,
	};
	uint8_t bytes[FILE_HEADER_SIZE];
	struct iovec vector = { bytes, sizeof(bytes) };
	int r;

	file_header_encode(header, bytes);
	r = space_append(log->context->space, segment->file, 0, &vector, 1, class, NULL);
	if (r < 0)
		return r;

	r = value_file_open(log->context->files, &info, &segment->values);
	if (r == 0) {
		r = value_store_add(log->values, segment->values);
		if (r < 0)
			value_file_free(segment->values);
	}
	if (r < 0)
		space_subtract(log->context->space, sizeof(bytes));
	return r;
}

/* It needs no sync: should a crash bring the file back, it is empty or torn, and ends the log. */
static int abandon_segment_file(struct log *log, const char *name)
{
	int r = storage_remove(log->context->storage, name);

	return r < 0 ? context_fail(log->context, r, "removing an unfinished log segment") : 0;
}

static int open_head(struct log *log, enum space_class class)
{
	CLEANUP(freep) struct segment *segment = calloc(1, sizeof(*segment));
	struct file_name name = file_name_of(FILE_SEGMENT, log->next_segment);
	struct file_header header;
	int r, undone;

	if (!segment)
		return -ENOMEM;
	if (log->next_segment >= UINT32_MAX)
		return -EOVERFLOW;

	r = context_new_header(log->context, FILE_SEGMENT, log->next_segment, &header);
	if (r < 0)
		return r;
	header.previous_size = log->previous_size;

	r = space_create(log->context->space, name.text, class, &segment->file);
	if (r < 0)
		return r;

	r = start_segment_file(log, segment, &header, class);
	if (r < 0) {
		file_close(segment->file);
		undone = abandon_segment_file(log, name.text);
		return undone < 0 ? undone : r;
	}

	segment->number = log->next_segment++;
	segment->salt = file_id_salt(&header.id);
	segment->size = FILE_HEADER_SIZE;
	log->bytes += FILE_HEADER_SIZE;
	list_append(&log->segments, &segment->link);
	log->head = TAKE(segment);
	return 0;
}

/* Writes `size` bytes of vectors, which begin with all that is pending, at the end of the head. */
static int write_out(struct log *log, const struct iovec *vectors, size_t count, uint64_t size,
		     enum space_class class)
{
	struct segment *head = log->head;
	bool dirtied = false;
	int r;

	r = space_append(log->context->space, head->file, head->size, vectors, count, class,
			 &dirtied);
	if (r == -ENOSPC) {
		r = dirtied ? record_undo_append(head->file, head->size) : 0;
		if (r == 0)
			return -ENOSPC;
	}
	if (r < 0)
		return context_fail(log->context, r, "a write to the log");

	head->size += size;
	store_file_set_size(head->values->file, head->size);
	log->bytes += size;
	log->pending.size = 0;
	return 0;
}

static int drain(struct log *log, enum space_class class)
{
	struct iovec vector = { log->pending.data, log->pending.size };

	return vector.iov_len > 0 ? write_out(log, &vector, 1, vector.iov_len, class) : 0;
}

static int seal(struct log *log)
{
	int r;

	if (!log->head)
		return 0;

	r = drain(log, SPACE_UPKEEP);
	if (r < 0)
		return r;

	log->previous_size = log->head->size;
	log->head = NULL;
	return 0;
}

int log_seal(struct log *log, uint64_t *ret)
{
	WITH_MUTEX(&log->mutex);
	int r = context_failure(log->context);

	if (r == 0)
		r = seal(log);
	if (r == 0)
		*ret = log->next_segment;
	return r;
}

/* Returns room for `size` more pending bytes, or NULL; a failure does not stick. */
static uint8_t *extend_pending(struct log *log, size_t size)
{
	uint8_t *at = buffer_extend(&log->pending, size);

	log->pending.failed = false;
	return at;
}

static int append_copied(struct log *log, const struct log_batch *batch, const uint8_t *head)
{
	const struct record *record = &batch->record;
	size_t size = (size_t)(record_end(record) - record->offset);
	uint8_t *start = extend_pending(log, size), *at = start;
	int r;

	if (!start)
		return -ENOMEM;

	at = mempcpy(at, head, RECORD_HEAD_SIZE);
	at = mempcpy(at, record->body.data, record->body.size);
	for (size_t i = 0; i < batch->unit_count; i++) {
		const struct log_unit *unit = &batch->units[i];
		uint64_t offset = record->offset + (uint64_t)(at - start);

		at = mempcpy(at, unit->bytes.data, unit->bytes.size);
		store_le64(at, checksum_bind(unit->hash, log->head->salt, offset));
		at += CHECKSUM_SIZE;
	}

	/*
	 * Frames are read back from the file, so they never wait. Nor does a batch when room is
	 * short: once it is acknowledged, a sync would have to take the reserve for it.
	 */
	if (batch->may_wait && batch->unit_count == 0 && log->pending.size < PENDING_MAX &&
	    space_is_ample(log->context->space, log->pending.size))
		return 0;

	r = drain(log, batch->class);
	if (r < 0)
		log->pending.size -= size;
	return r;
}

static int append_in_parts(struct log *log, const struct log_batch *batch, const uint8_t *head)
{
	uint64_t offset = record_frames_offset(&batch->record);
	size_t count = 0;
	uint8_t *checksum;

	buffer_clear(&log->checksums);
	checksum = buffer_extend(&log->checksums, batch->unit_count * CHECKSUM_SIZE);
	if (!checksum ||
	    ARRAY_RESERVE(log->vectors, log->vector_capacity, 3 + 2 * batch->unit_count) < 0)
		return -ENOMEM;

	if (log->pending.size > 0)
		log->vectors[count++] = iovec_of(buffer_slice(&log->pending));
	log->vectors[count++] = iovec_of(slice_of(head, RECORD_HEAD_SIZE));
	log->vectors[count++] = iovec_of(batch->record.body);
	for (size_t i = 0; i < batch->unit_count; i++, checksum += CHECKSUM_SIZE) {
		const struct log_unit *unit = &batch->units[i];

		store_le64(checksum, checksum_bind(unit->hash, log->head->salt, offset));
		log->vectors[count++] = iovec_of(unit->bytes);
		log->vectors[count++] = (struct iovec){ checksum, CHECKSUM_SIZE };
		offset += unit->bytes.size + CHECKSUM_SIZE;
	}
	return write_out(log, log->vectors, count, offset - log->head->size, batch->class);
}

static uint64_t head_end(const struct log *log)
{
	return log->head->size + log->pending.size;
}

int log_append(struct log *log, struct log_batch *batch)
{
	struct record *record = &batch->record;
	uint64_t size = RECORD_HEAD_SIZE + record->body.size + record->frames_size;
	uint8_t head[RECORD_HEAD_SIZE];
	int r;

	WITH_MUTEX(&log->mutex);
	r = context_failure(log->context);
	if (r == 0 && log->head && head_end(log) > FILE_HEADER_SIZE &&
	    head_end(log) + size > log->segment_size)
		r = seal(log);
	if (r == 0 && !log->head)
		r = open_head(log, batch->class);
	if (r < 0 || !log->head)
		return r;

	record->type = RECORD_BATCH;
	record->offset = head_end(log);
	batch->segment = log->head->number;
	record_head_encode(record, batch->body_hash, log->head->salt, head);

	r = size <= COPIED_RECORD_MAX ? append_copied(log, batch, head)
				      : append_in_parts(log, batch, head);
	if (r < 0)
		return r;

	if (batch->unit_count > 0)
		log->head->values->has_frames = true;
	log->appended_seq = record->seq + batch->op_count - 1;
	return 0;
}

/* A mark only sharpens the diagnosis of later damage, so one that finds no room is left out. */
static int append_mark(struct log *log)
{
	uint8_t *mark;
	int r = 0;

	if (log->marked_seq >= log->durable_seq)
		return 0;

	if (!log->head)
		r = open_head(log, SPACE_UPKEEP);
	mark = r == 0 ? extend_pending(log, MARK_SIZE) : NULL;
	if (!mark)
		return context_failure(log->context);

	mark_encode(log->durable_seq, log->durable_address,
		    mark_salt(&log->context->store, log->head->number), head_end(log) - MARK_SIZE,
		    mark);
	if (drain(log, SPACE_UPKEEP) < 0) {
		log->pending.size -= MARK_SIZE;
		return context_failure(log->context);
	}
	log->marked_seq = log->durable_seq;
	return 0;
}

/* Runs unlocked. Only this thread removes segments, and new ones go after `last`. */
static int sync_files(struct log *log, struct segment *first, const struct segment *last)
{
	bool new_names = false;

	for (struct segment *segment = first;; segment = segment_of(segment->link.next)) {
		if (segment->synced_size < segment->syncing_size) {
			int r = file_sync(segment->file);

			if (r < 0)
				return context_fail(log->context, r, "a sync of the log");
		}
		new_names |= segment->synced_size == 0;
		if (segment == last)
			break;
	}
	return new_names ? context_sync_directory(log->context) : 0;
}

static void note_synced(struct log *log, const struct segment *last)
{
	for (bool done = false; !done;) {
		struct segment *segment = segment_of(log->segments.next);

		done = segment == last;
		segment->synced_size = segment->syncing_size;
		if (segment != log->head && segment->synced_size == segment->size)
			segment_free(segment);
	}
}

/* Makes all that was appended durable. Drops the mutex meanwhile. */
static int lead_sync(struct log *log)
{
	uint64_t seq = log->appended_seq, start_ns, end_ns;
	struct segment *first, *last;
	int r;

	r = drain(log, SPACE_UPKEEP);
	if (r < 0 || list_empty(&log->segments))
		return r;

	first = segment_of(log->segments.next);
	last = segment_of(log->segments.prev);
	list_for_each(link, &log->segments)
		segment_of(link)->syncing_size = segment_of(link)->size;

	log->syncing = true;
	sync_group_begin(&log->group, seq);
	pthread_mutex_unlock(&log->mutex);
	start_ns = context_now_ns(log->context);
	r = sync_files(log, first, last);
	end_ns = context_now_ns(log->context);
	context_note_latency(log->context, LSM_LATENCY_SYNC, end_ns - start_ns);
	pthread_mutex_lock(&log->mutex);
	log->syncing = false;
	sync_group_end(&log->group, start_ns, end_ns);
	pthread_cond_broadcast(&log->synced);

	/* An undo in another thread may have synced too, and been the one to hear of a failure. */
	if (r == 0)
		r = context_failure(log->context);
	if (r < 0)
		return r;

	log->durable_seq = seq;
	log->durable_address = address_of(last->number, last->syncing_size);
	log->syncs++;
	note_synced(log, last);
	return 0;
}

/* Returns when `seq` is durable, or it falls to this thread to sync. */
static void await_turn(struct log *log, uint64_t seq)
{
	struct sync_group *group = &log->group;
	bool leading = false;

	sync_group_join(group, seq);
	while (log->durable_seq < seq) {
		uint64_t patience_ns = sync_group_patience_ns(group, context_now_ns(log->context));

		if (!log->syncing && (leading || patience_ns == 0))
			return;

		if (log->syncing || group->has_leader) {
			pthread_cond_wait(&log->synced, &log->mutex);
		} else {
			struct timespec deadline = real_time_after(patience_ns);

			leading = group->has_leader = true;
			pthread_cond_timedwait(&log->synced, &log->mutex, &deadline);
		}
	}
}

int log_sync(struct log *log, uint64_t seq)
{
	int r;

	WITH_MUTEX(&log->mutex);
	await_turn(log, seq);

	r = context_failure(log->context);
	if (r == 0 && log->durable_seq >= seq)
		return append_mark(log); /* a flush's sync leaves none */
	if (r == 0)
		r = lead_sync(log);

	/* If no sync began, those who counted on this thread must go on without it. */
	if (log->group.has_leader) {
		log->group = (struct sync_group){ .begun_seq = log->group.begun_seq };
		pthread_cond_broadcast(&log->synced);
	}
	return r < 0 ? r : append_mark(log);
}

/* Goes by segment, not by sequence number: a sealed one may end in a mark, or hold no batch. */
int log_sync_sealed(struct log *log, uint64_t end_segment)
{
	int r;

	WITH_MUTEX(&log->mutex);
	while ((r = context_failure(log->context)) == 0 && !list_empty(&log->segments) &&
	       segment_of(log->segments.next)->number < end_segment) {
		if (log->syncing)
			pthread_cond_wait(&log->synced, &log->mutex);
		else if ((r = lead_sync(log)) < 0)
			break;
	}
	return r;
}

void log_forget(struct log *log, uint64_t seq)
{
	WITH_MUTEX(&log->mutex);
	log->marked_seq = MAX(log->marked_seq, seq);
}

int log_quiesce(struct log *log)
{
	const struct segment *last;
	int r;

	WITH_MUTEX(&log->mutex);
	while (log->syncing)
		pthread_cond_wait(&log->synced, &log->mutex);

	r = context_failure(log->context);
	if (r == 0)
		r = append_mark(log);
	if (r < 0 || list_empty(&log->segments))
		return r;

	last = segment_of(log->segments.prev);
	if (last->synced_size == last->size && log->pending.size == 0)
		return 0;

	r = lead_sync(log);
	if (r == 0)
		r = append_mark(log);
	return r < 0 ? r : 1;
}

/* Finds the first stretch that nothing is writing out yet, and returns its file. */
static struct store_file *claim_write_back(struct log *log, uint64_t *start, uint64_t *end)
{
	WITH_MUTEX(&log->mutex);
	list_for_each(link, &log->segments) {
		struct segment *segment = segment_of(link);

		/* The last page is left alone: the next append would have to wait for it. */
		*start = MAX(segment->written_back, segment->synced_size);
		*end = segment == log->head ? segment->size & ~(64 * KIB - 1) : segment->size;
		if (*start < *end) {
			segment->written_back = *end;
			return store_file_ref(segment->values->file);
		}
	}
	return NULL;
}

bool log_write_back(struct log *log)
{
	uint64_t start, end;
	CLEANUP(store_file_unrefp) struct store_file *stored = claim_write_back(log, &start, &end);
	struct file *file;

	if (stored && store_file_pin(stored, &file) == 0) {
		file_write_back(file, start, end - start);
		store_file_unpin(stored);
	}
	return stored;
}

void log_stats(struct log *log, struct lsm_stats *stats)
{
	WITH_MUTEX(&log->mutex);
	stats->log_bytes = log->bytes;
	stats->log_syncs = log->syncs;
}
