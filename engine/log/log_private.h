/* What appending, syncing and writing back share. All of it is under the log's mutex. */
#pragma once

#include "base/list.h"
#include "base/lock.h"
#include "log/log.h"
#include "log/sync_group.h"

/* A segment that is still written to, or sealed and not yet durable. */
struct segment {
	struct list link;
	struct file *file;
	uint8_t *mapping; /* of `file`, or NULL */
	struct value_file *values;
	uint64_t number, salt;
	uint64_t size, synced_size, written_back;
	uint64_t padding;   /* zeros after `size`, which count as used space */
	uint64_t bulk_size; /* of its large records */
	bool cut;           /* its padding was, since the last sync began */

	/* For the thread that syncs. */
	uint64_t syncing_size;
	bool changed;
};

struct log {
	struct env *env;
	struct value_store *values;
	uint64_t segment_size;
	bool mapped;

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

	unsigned small_syncs; /* in close succession */
	uint64_t last_sync_ns;
	unsigned bulk_history; /* bit N: the Nth last sealed segment was mostly large records */
	uint64_t to_uncache;   /* a segment, or 0 */
};

static inline struct segment *segment_of(struct list *link)
{
	return container_of(link, struct segment, link);
}

void segment_free(struct segment *segment);

/* Writes out the pending records. */
MUST_CHECK int log_drain(struct log *log, enum space_class class);

/* Records how far the log is durable, unless a mark says so already. */
MUST_CHECK int log_append_sync_marker(struct log *log);

/* ---- tail.c ---- */

/* Writes `size` bytes of vectors after the head's last record. Only -ENOSPC does not stick. */
MUST_CHECK int tail_append(struct log *log, const struct iovec *vectors, size_t count,
			   uint64_t size, enum space_class class);

/* Pads the head if small syncs follow each other closely. */
MUST_CHECK int tail_prepare_sync(struct log *log, uint64_t now_ns);

/* Takes the padding off, for a seal. */
MUST_CHECK int tail_cut(struct log *log);
