/*
 * The end of the head's file, which may be padded with zeros. A record that overwrites
 * them changes none of the file's metadata, which halves the writes that a sync waits
 * for, and can be stored through a mapping. Recovery takes them for a torn tail.
 */
#include "log/log_private.h"

#define PADDING_SIZE (256 * KIB)

#define SMALL_SYNC_MAX (32 * KIB)
#define SMALL_SYNC_GAP_NS (20 * NS_PER_MS)
#define SMALL_SYNCS_BEFORE_PADDING 8

static void shrink_padding(struct log *log, uint64_t bytes) REQUIRES(log->mutex)
{
	bytes = MIN(bytes, log->head->padding);
	log->head->padding -= bytes;
	if (bytes > 0)
		space_subtract(log->env->space, bytes);
}

/* After -ENOSPC the file ends with the last record, or is as it was. */
static int append(struct log *log, uint64_t offset, const struct iovec *vectors, size_t count,
		  enum space_class class) REQUIRES(log->mutex)
{
	struct segment *head = log->head;
	bool dirtied = false;
	int r;

	r = space_append(log->env->space, head->file, offset, vectors, count, class, &dirtied);
	if (r == -ENOSPC && dirtied) {
		r = record_undo_append(head->file, head->size);
		if (r == 0) {
			shrink_padding(log, UINT64_MAX);
			return -ENOSPC;
		}
	} else if (r == -ENOSPC) {
		return r;
	}
	return r < 0 ? env_fail(log->env, r, "a write to the log") : 0;
}

/* Adds nothing past the segment's size, or when room is short. */
static int pad(struct log *log) REQUIRES(log->mutex)
{
	static const uint8_t zeros[4 * KIB];
	struct iovec vectors[PADDING_SIZE / sizeof(zeros)];
	uint64_t start = log->head->size + log->head->padding;
	uint64_t end = MIN(start - start % PADDING_SIZE + PADDING_SIZE, log->segment_size);
	size_t count = 0;
	int r;

	if (start >= end || !space_is_ample(log->env->space, 2 * (end - start)))
		return 0;

	for (uint64_t at = start; at < end; at += sizeof(zeros))
		vectors[count++] = iovec_of(slice_of(zeros, MIN(end - at, sizeof(zeros))));
	r = append(log, start, vectors, count, SPACE_ORDINARY);
	if (r == 0)
		log->head->padding += end - start;
	return r == -ENOSPC ? 0 : r;
}

int tail_prepare_sync(struct log *log, uint64_t now_ns)
{
	const struct segment *head = log->head;
	bool small = head && head->size - head->synced_size <= SMALL_SYNC_MAX &&
		     now_ns - log->last_sync_ns <= SMALL_SYNC_GAP_NS;

	log->last_sync_ns = now_ns;
	log->small_syncs = small ? log->small_syncs + 1 : 0;
	if (!small || log->small_syncs < SMALL_SYNCS_BEFORE_PADDING ||
	    head->padding > SMALL_SYNC_MAX)
		return 0;

	log->small_syncs = 0;
	return pad(log);
}

/* 1, or 0 if the bytes must be written after all. */
static int store_mapped(struct log *log, const struct iovec *bytes) REQUIRES(log->mutex)
{
	struct segment *head = log->head;
	int r = bytes->iov_len > head->padding ? pad(log) : 0;

	if (r < 0 || bytes->iov_len > head->padding)
		return r;

	head->mapping = head->mapping ?: file_map(head->file, log->segment_size);
	if (!head->mapping)
		return 0;

	memcpy(head->mapping + head->size, bytes->iov_base, bytes->iov_len);
	head->padding -= bytes->iov_len;
	return 1;
}

int tail_append(struct log *log, const struct iovec *vectors, size_t count, uint64_t size,
		enum space_class class)
{
	int r = log->mapped && count == 1 ? store_mapped(log, vectors) : 0;

	if (r != 0)
		return MIN(r, 0);

	r = append(log, log->head->size, vectors, count, class);
	if (r == 0)
		shrink_padding(log, size);
	return r;
}

int tail_cut(struct log *log)
{
	int r;

	if (log->head->padding == 0)
		return 0;

	r = file_truncate(log->head->file, log->head->size);
	if (r < 0)
		return env_fail(log->env, r, "cutting a log segment to its length");

	shrink_padding(log, UINT64_MAX);
	log->head->cut = true;
	return 0;
}
