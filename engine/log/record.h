/*
 * The records of log segments and of the manifest, which follow the file's header.
 *
 * record := head_check:le32 body_check:le64 seq:le56 type:u8 body_size:le32
 *           frames_size:le32 body frames
 *
 * head_check seals the 16 bytes from seq on, at the record's offset, and body_check seals the
 * body to that head: see seal_head(). Frames carry checksums of their own, so rot in them
 * spares the keys.
 *
 * A sync marker is appended after a sync. Its body is durable:le64, the place
 * before which everything was durable by then. Damage before such a place is rot;
 * damage after the last one is the torn tail of a crash.
 */
#pragma once

#include "env/space.h"
#include "format/header.h"

#define RECORD_HEAD_SIZE 28
#define SYNC_MARKER_SIZE (RECORD_HEAD_SIZE + 8)

enum record_type {
	RECORD_BATCH = 'B',       /* seq is that of its first operation; the body is in log/op.h */
	RECORD_EDIT = 'E',        /* seq counts the edits; the body is in version/edit_field.h */
	RECORD_SYNC_MARKER = 'M', /* seq is the last one that is durable */
};

struct record {
	enum record_type type;
	uint64_t offset;
	uint64_t seq;
	struct slice body;
	uint32_t frames_size;
};

static inline uint64_t record_frames_offset(const struct record *record)
{
	return record->offset + RECORD_HEAD_SIZE + record->body.size;
}

static inline uint64_t record_end(const struct record *record)
{
	return record_frames_offset(record) + record->frames_size;
}

void record_head_encode(const struct record *record, uint64_t salt, uint8_t out[RECORD_HEAD_SIZE]);

/* The same without reading the body, of which `body_seal` is the seal_begin(). */
void record_head_finish(const struct record *record, struct half_seal body_seal, uint64_t salt,
			uint8_t out[RECORD_HEAD_SIZE]);

/*
 * A segment's sync markers are salted with the store and the file's number, not the
 * file's id, so that they can be found behind a damaged header. A manifest keeps its
 * number when it is rewritten, so it gives the salt of its id as `number`.
 */
uint64_t sync_marker_salt(const struct file_id *store, uint64_t number);
void sync_marker_encode(uint64_t seq, uint64_t durable, uint64_t salt, uint64_t offset,
			uint8_t out[SYNC_MARKER_SIZE]);

static inline uint64_t sync_marker_durable(const struct record *marker)
{
	return load_le64(marker->body.data);
}

/*
 * Durably removes what a failed append left after `size`. Without that, power
 * loss could mix its bytes with those of the next record into a valid one.
 */
MUST_CHECK int record_undo_append(struct file *file, uint64_t size);

/* Fill in the first four fields and zero the rest. */
struct record_reader {
	struct file *file;
	uint64_t size; /* nothing at or past it is read; it may be changed between calls */
	uint64_t salt, sync_marker_salt;
	struct buffer window;
	uint64_t window_offset;

	/* If set, pages that give -EIO read as zeros, and `unreadable_end` follows the last. */
	bool tolerant;
	uint64_t unreadable_end;
};

void record_reader_release(struct record_reader *reader);

/* 1, or 0 if no whole, valid record starts at `offset`. The body is valid until the next call. */
MUST_CHECK int record_read(struct record_reader *reader, uint64_t offset, struct record *ret);

/* As record_read(), for the first valid record at or after `offset`. */
MUST_CHECK int record_search(struct record_reader *reader, uint64_t offset, struct record *ret);
