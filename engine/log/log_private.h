/* What appending, syncing and writing back share. The log's mutex guards its segments too. */
#pragma once

#include "base/list.h"
#include "base/lock.h"
#include "log/log.h"
#include "log/sync_group.h"

#include <stdatomic.h>

/* Offsets in a segment before which there are never 8 zeros, for tamper.c. */
struct landmarks {
	uint64_t marker; /* the end of the last sync marker, or else of the header */
	uint64_t frames; /* the end of the first batch with frames since a sync began, or 0 */
};

/* A segment that is still written to, or sealed and not yet durable. */
struct segment {
	struct list link;
	struct file *file;
	uint8_t *mapping; /* of `file`, or NULL */
	struct value_file *values;
	uint64_t number;
	struct record_chain chain; /* it counts the pending records too */
	uint64_t size, synced_size, written_back;
	uint64_t padding;   /* zeros after `size`, which count as used space */
	uint64_t bulk_size; /* of its large records */
	bool cut;           /* its padding was cut off since the last sync began */
	struct landmarks landmarks;

	/* For the thread that syncs. */
	uint64_t syncing_size;
	struct landmarks syncing_landmarks;
	bool changed;
};

struct log {
	struct env *env;
	struct value_store *values;
	uint64_t segment_size; /* of the head; it changes under the mutex */
	bool mapped;

	mutex_t mutex;
	struct list segments GUARDED_BY(mutex);
	/* The last of them, or NULL after a seal. */
	struct segment *head GUARDED_BY(mutex);
	uint64_t next_segment GUARDED_BY(mutex);
	uint64_t previous_size GUARDED_BY(mutex);
	uint64_t previous_link GUARDED_BY(mutex);
	/* Whole records that belong at the end of the head. */
	struct buffer pending GUARDED_BY(mutex);

	/* Working memory for a record that is written in parts. */
	struct iovec *vectors GUARDED_BY(mutex);
	size_t vector_capacity GUARDED_BY(mutex);
	struct buffer checksums GUARDED_BY(mutex);

	uint64_t appended_seq GUARDED_BY(mutex);
	uint64_t durable_seq GUARDED_BY(mutex);
	uint64_t durable_address GUARDED_BY(mutex);
	/* Batches up to here need no further sync marker. */
	uint64_t sync_marker_seq GUARDED_BY(mutex);
	/* A leader is syncing, with the mutex dropped. There is at most one. */
	bool syncing GUARDED_BY(mutex);
	struct witness witness; /* the leader's while `syncing`, else under the mutex */
	struct sync_group group GUARDED_BY(mutex);
	pthread_cond_t synced;

	_Atomic uint64_t tampered_segment; /* tamper.h */
	atomic_bool lost_values;

	uint64_t bytes GUARDED_BY(mutex);
	uint64_t syncs GUARDED_BY(mutex);

	/* How many small syncs have followed each other closely: tail.c. */
	unsigned small_syncs GUARDED_BY(mutex);
	uint64_t last_sync_ns GUARDED_BY(mutex);
	/* Bit N: the Nth last sealed segment was mostly large records. */
	unsigned bulk_history GUARDED_BY(mutex);
	/* The segment for log_uncache(), or 0. */
	uint64_t to_uncache GUARDED_BY(mutex);
};

static inline struct segment *segment_of(struct list *link)
{
	return container_of(link, struct segment, link);
}

void segment_free(struct segment *segment);

/* Writes out the pending records. */
MUST_CHECK int log_drain(struct log *log, enum space_class class) REQUIRES(log->mutex);

/* Records how far the log is durable, unless a sync marker says so already. */
MUST_CHECK int log_append_sync_marker(struct log *log) REQUIRES(log->mutex);

/* For the leader of a sync, which sees to the name of the last segment itself. */
void tamper_check(struct log *log, const struct segment *segment, bool is_last);

/* ---- tail.c ---- */

/* Writes `size` bytes of vectors after the head's last record. Only -ENOSPC does not stick. */
MUST_CHECK int tail_append(struct log *log, const struct iovec *vectors, size_t count,
			   uint64_t size, enum space_class class) REQUIRES(log->mutex);

/* Pads the head if small syncs follow each other closely. */
MUST_CHECK int tail_prepare_sync(struct log *log, uint64_t now_ns) REQUIRES(log->mutex);

/* Takes the padding off, for a seal. */
MUST_CHECK int tail_cut(struct log *log) REQUIRES(log->mutex);
