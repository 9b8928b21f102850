/* Appending to the log. */
#include "log/log_private.h"

#include "base/deadline.h"
#include "base/descriptors.h"
#include "format/entry.h"

#include <assert.h>

#define PENDING_MAX (256 * KIB)
/* Up to here, copying a record together is cheaper than handing over its parts. */
#define COPIED_RECORD_MAX (16 * KIB)

UNSHARED int log_new(struct env *env, struct value_store *values, const struct lsm_options *options,
		     const struct log_position *position, struct log **ret)
{
	struct log *log = malloc(sizeof(*log));

	if (!log)
		return -ENOMEM;

	*log = (struct log){
		.env = env,
		.values = values,
		.mapped = options->mapped_log,
		.next_segment = position->next_segment,
		.previous_size = position->previous_size,
		.previous_link = position->link,
		.witness = position->witness,
		.appended_seq = position->last_seq,
		.durable_seq = position->last_seq,
		.sync_marker_seq = position->lacks_sync_marker ? 0 : position->last_seq,
		.durable_address = address_of(position->next_segment - 1, position->previous_size),
	};
	list_init(&log->segments);
	pthread_mutex_init(&log->mutex, NULL);
	cond_init_monotonic(&log->synced);
	*ret = log;
	return 0;
}

void segment_free(struct segment *segment)
{
	list_remove(&segment->link);
	file_close(segment->file);
	free(segment);
}

UNSHARED void log_free(struct log *log)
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
	r = space_append(log->env->space, segment->file, 0, &vector, 1, class, NULL);
	if (r < 0)
		return r;

	r = value_file_open(log->env->files, &info, &segment->values);
	if (r == 0) {
		r = value_store_add(log->values, segment->values);
		if (r < 0)
			value_file_free(segment->values);
	}
	if (r < 0)
		space_subtract(log->env->space, sizeof(bytes));
	return r;
}

/* It needs no sync: should a crash bring the file back, it is empty or torn, and ends the log. */
static int abandon_segment_file(struct log *log, const char *name)
{
	int r = storage_remove(log->env->storage, name);

	return r < 0 ? env_fail(log->env, r, "removing an unfinished log segment") : 0;
}

static int open_head(struct log *log, enum space_class class) REQUIRES(log->mutex)
{
	CLEANUP(freep) struct segment *segment = calloc(1, sizeof(*segment));
	struct file_name name = file_name_of(FILE_SEGMENT, log->next_segment);
	struct file_header header;
	int r, undone;

	if (!segment)
		return -ENOMEM;
	if (log->next_segment >= UINT32_MAX)
		return -EOVERFLOW;

	r = file_header_new(log->env, FILE_SEGMENT, log->next_segment, &header);
	if (r < 0)
		return r;
	header.previous_size = log->previous_size;
	file_header_sign(&header, log->env->options.key);

	r = space_create(log->env->space, name.text, class, &segment->file);
	if (r < 0)
		return r;

	r = start_segment_file(log, segment, &header, class);
	if (r < 0) {
		file_close(segment->file);
		undone = abandon_segment_file(log, name.text);
		return undone < 0 ? undone : r;
	}

	segment->number = log->next_segment++;
	segment->chain = (struct record_chain){ log->env->options.key, file_id_salt(&header.id),
						log->previous_link };
	segment->size = segment->landmarks.marker = FILE_HEADER_SIZE;
	log->bytes += FILE_HEADER_SIZE;
	list_append(&log->segments, &segment->link);
	log->segment_size = env_tuned(log->env)->segment_size;
	log->head = TAKE(segment);
	return 0;
}

/* Writes `size` bytes of vectors, which begin with all that is pending, at the end of the head. */
static int write_out(struct log *log, const struct iovec *vectors, size_t count, uint64_t size,
		     enum space_class class) REQUIRES(log->mutex)
{
	struct segment *head = log->head;
	int r = tail_append(log, vectors, count, size, class);

	if (r < 0)
		return r;

	head->size += size;
	store_file_set_size(head->values->file, head->size);
	log->bytes += size;
	log->pending.size = 0;
	return 0;
}

int log_drain(struct log *log, enum space_class class)
{
	struct iovec vector = { log->pending.data, log->pending.size };

	return vector.iov_len > 0 ? write_out(log, &vector, 1, vector.iov_len, class) : 0;
}

static int seal_segment(struct log *log) REQUIRES(log->mutex)
{
	int r;

	if (!log->head)
		return 0;

	r = log_drain(log, SPACE_MAINTENANCE);
	if (r == 0)
		r = tail_cut(log);
	if (r < 0)
		return r;

	/* The one before this has had time to be written, so its pages are clean. */
	log->bulk_history = log->bulk_history << 1 | (log->head->bulk_size > log->head->size / 2);
	if (log->bulk_history & 2)
		log->to_uncache = log->head->number - 1;

	log->previous_size = log->head->size;
	log->previous_link = log->head->chain.link;
	log->head = NULL;
	return 0;
}

int log_seal(struct log *log, uint64_t *ret)
{
	WITH_MUTEX(&log->mutex);
	int r = env_failure(log->env);

	if (r == 0)
		r = seal_segment(log);
	if (r == 0)
		*ret = log->next_segment;
	return r;
}

uint64_t log_sealed_size(struct log *log)
{
	WITH_MUTEX(&log->mutex);
	return log->previous_size;
}

uint64_t log_sealed_link(struct log *log)
{
	WITH_MUTEX(&log->mutex);
	return log->previous_link;
}

/* Returns room for `size` more pending bytes, or NULL; a failure does not stick. */
static uint8_t *extend_pending(struct log *log, size_t size) REQUIRES(log->mutex)
{
	uint8_t *at = buffer_extend(&log->pending, size);

	log->pending.failed = false;
	return at;
}

static int append_copied(struct log *log, const struct log_batch *batch, struct slice head)
	REQUIRES(log->mutex)
{
	const struct record *record = &batch->record;
	size_t size = (size_t)(record_end(record) - record->offset);
	uint8_t *start = extend_pending(log, size), *at = start;
	int r;

	if (!start)
		return -ENOMEM;

	at = mempcpy(at, head.data, head.size);
	at = mempcpy(at, batch->body.bytes.data, batch->body.bytes.size);
	for (size_t i = 0; i < batch->unit_count; i++) {
		const struct log_unit *unit = &batch->units[i];
		uint64_t offset = record->offset + (uint64_t)(at - start);

		at = mempcpy(at, unit->bytes.data, unit->bytes.size);
		seal_finish(unit->seal, (struct seal_place){ log->head->chain.salt, offset }, at);
		at += CHECKSUM_SIZE;
	}

	/*
	 * Frames are read back from the file, so they never wait. Nor does a batch when room is
	 * short: once it is acknowledged, a sync would have to take the reserve for it.
	 */
	if (batch->may_wait && batch->unit_count == 0 && log->pending.size < PENDING_MAX &&
	    space_is_ample(log->env->space, log->pending.size))
		return 0;

	r = log_drain(log, batch->class);
	if (r < 0)
		log->pending.size -= size;
	return r;
}

static int append_in_parts(struct log *log, const struct log_batch *batch, struct slice head)
	REQUIRES(log->mutex)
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
	log->vectors[count++] = iovec_of(head);
	log->vectors[count++] = iovec_of(batch->body.bytes);
	for (size_t i = 0; i < batch->unit_count; i++, checksum += CHECKSUM_SIZE) {
		const struct log_unit *unit = &batch->units[i];

		seal_finish(unit->seal, (struct seal_place){ log->head->chain.salt, offset },
			    checksum);
		log->vectors[count++] = iovec_of(unit->bytes);
		log->vectors[count++] = (struct iovec){ checksum, CHECKSUM_SIZE };
		offset += unit->bytes.size + CHECKSUM_SIZE;
	}
	return write_out(log, log->vectors, count, offset - log->head->size, batch->class);
}

static uint64_t head_end(const struct log *log) REQUIRES(log->mutex)
{
	return log->head->size + log->pending.size;
}

/* Each sealed segment stays open until it is durable. This may drop the mutex to sync them. */
static int limit_open_segments(struct log *log) REQUIRES(log->mutex)
{
	uint64_t end = log->next_segment;
	int r;

	if (list_empty(&log->segments) ||
	    end - segment_of(log->segments.next)->number < descriptors_share(DESCRIPTORS_UNSYNCED))
		return 0;

	mutex_unlock(&log->mutex);
	r = log_sync_sealed(log, end);
	mutex_lock(&log->mutex);
	return r;
}

int log_append(struct log *log, struct log_batch *batch)
{
	struct record *record = &batch->record;
	uint64_t size = record_end(record) - record->offset;
	struct record_head head;
	int r;

	WITH_MUTEX(&log->mutex);
	batch->buffered_bytes = log->pending.size;
	r = env_failure(log->env);
	if (r == 0 && log->head && head_end(log) > FILE_HEADER_SIZE &&
	    head_end(log) + size > log->segment_size)
		r = seal_segment(log);
	if (r == 0 && !log->head)
		r = limit_open_segments(log);
	if (r == 0 && !log->head)
		r = open_head(log, batch->class);
	if (r < 0 || !log->head)
		return r;

	assert(batch->op_count > 0 && record->seq > log->appended_seq);
	record->type = RECORD_BATCH;
	record->offset = head_end(log);
	batch->segment = log->head->number;
	record_head_encode(record, &batch->body, log->head->chain, &head);

	r = size <= COPIED_RECORD_MAX ? append_copied(log, batch, record_head_slice(&head))
				      : append_in_parts(log, batch, record_head_slice(&head));
	if (r < 0)
		return r;

	log->head->chain.link = head.link;
	if (size >= BULK_SIZE_MIN)
		log->head->bulk_size += size;
	if (batch->unit_count > 0) {
		log->head->values->has_frames = true;
		log->head->landmarks.frames = log->head->landmarks.frames ?: log->head->size;
	}
	log->appended_seq = record->seq + batch->op_count - 1;
	return 0;
}

/* A sync marker only helps to tell rot from a torn tail, so without room it is left out. */
int log_append_sync_marker(struct log *log)
{
	struct record_chain chain;
	struct record_head marker;
	uint8_t *at;

	if (log->sync_marker_seq >= log->durable_seq)
		return 0;

	if ((!log->head && open_head(log, SPACE_MAINTENANCE) < 0) || !log->head)
		return env_failure(log->env);

	chain = log->head->chain;
	chain.salt = sync_marker_salt(&log->env->store, log->head->number);
	sync_marker_encode(log->durable_seq, log->durable_address, chain, head_end(log), &marker);
	at = extend_pending(log, marker.size);
	if (!at)
		return env_failure(log->env);

	memcpy(at, marker.bytes, marker.size);
	if (log_drain(log, SPACE_MAINTENANCE) < 0) {
		log->pending.size -= marker.size;
		return env_failure(log->env);
	}
	log->head->chain.link = marker.link;
	log->head->landmarks.marker = log->head->size;
	log->sync_marker_seq = log->durable_seq;
	return 0;
}

void log_stats(struct log *log, struct lsm_stats *stats)
{
	WITH_MUTEX(&log->mutex);
	stats->log_bytes = log->bytes;
	stats->log_syncs = log->syncs;
}
