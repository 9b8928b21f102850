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
 * In an encrypted store, link:8 mac:16 follow frames_size and come under head_check too, and the
 * body of a batch or an edit is outline:bytes message (format/message.h). The body is encrypted
 * before its place is known. The MAC then binds it to its head, its file and its offset, and the
 * link, which is the start of the MAC before, to the record that it follows. In a segment's first
 * record, that is the last one of the log before it: see log/chain.h.
 *
 * A sync marker is appended after a sync. Its body is durable:le64, the place
 * before which everything was durable by then. Damage before such a place is rot;
 * damage after the last one is the torn tail of a crash.
 */
#pragma once

#include "env/space.h"
#include "format/header.h"
#include "format/message.h"

#define RECORD_HEAD_SIZE 28
#define SYNC_MARKER_SIZE (RECORD_HEAD_SIZE + 8)
/* What an encrypted store adds to those two. */
#define RECORD_MAC_SIZE (sizeof(uint64_t) + MAC_SIZE)

static inline size_t record_head_size(bool encrypted)
{
	return encrypted ? RECORD_HEAD_SIZE + RECORD_MAC_SIZE : RECORD_HEAD_SIZE;
}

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
	uint32_t overhead; /* what encryption adds to the stored head and body */
};

static inline uint64_t record_frames_offset(const struct record *record)
{
	return record->offset + RECORD_HEAD_SIZE + record->overhead + record->body.size;
}

static inline uint64_t record_end(const struct record *record)
{
	return record_frames_offset(record) + record->frames_size;
}

/* A record's body as it is stored, sealed as far as is possible before its place is known. */
struct sealed_body {
	struct slice bytes;
	struct half_seal seal;
};

/*
 * With a key, pads and encrypts the body into `memory` and sets the record's overhead. `outline` is
 * then stored with it, authenticated but not hidden.
 */
MUST_CHECK int record_seal_body(struct record *record, const struct lsm_master_key *key,
				struct nonce_source *nonces, struct slice outline,
				struct buffer *memory, struct sealed_body *ret);

/* What the next record of a file is bound to, besides its offset. */
struct record_chain {
	const struct lsm_master_key *key; /* or NULL */
	uint64_t salt;
	uint64_t link; /* of the record before; 0 for a manifest's first */
};

/* A record's head, or all of a sync marker. */
struct record_head {
	uint8_t bytes[SYNC_MARKER_SIZE + RECORD_MAC_SIZE];
	size_t size;
	uint64_t link; /* for the chain, once the record is appended */
};

static inline struct slice record_head_slice(const struct record_head *head)
{
	return slice_of(head->bytes, head->size);
}

/* It takes the same short time for any size of body. */
void record_head_encode(const struct record *record, const struct sealed_body *body,
			struct record_chain chain, struct record_head *ret);

/*
 * A segment's sync markers are salted with the store and the file's number, not the
 * file's id, so that they can be found behind a damaged header. A manifest keeps its
 * number when it is rewritten, so it gives the salt of its id as `number`.
 */
uint64_t sync_marker_salt(const struct file_id *store, uint64_t number);
void sync_marker_encode(uint64_t seq, uint64_t durable, struct record_chain chain, uint64_t offset,
			struct record_head *ret);

static inline uint64_t sync_marker_durable(const struct record *marker)
{
	return load_le64(marker->body.data);
}

/*
 * Durably removes what a failed append left after `size`. Without that, power
 * loss could mix its bytes with those of the next record into a valid one.
 */
MUST_CHECK int record_undo_append(struct file *file, uint64_t size);

/* Fill in the first five fields and zero the rest. */
struct record_reader {
	struct file *file;
	uint64_t size; /* nothing at or past it is read; it may be changed between calls */
	uint64_t salt, sync_marker_salt;
	const struct lsm_master_key *key;
	struct buffer window, decrypted;
	uint64_t window_offset;

	/* If set, the file is encrypted, only checksums are verified, and a body is its outline. */
	bool lacks_key;
	/* The last record that was read ends here, and gives the next one this link. */
	uint64_t chain_end, link;
	uint64_t followed_link; /* the link in that record itself */
	/* Just past the start of the furthest record whose checksums held and whose MAC did not. */
	uint64_t forged_end;

	/* If set, pages that give -EIO read as zeros, and `unreadable_end` follows the last. */
	bool tolerant;
	uint64_t unreadable_end;
};

void record_reader_release(struct record_reader *reader);

/* 1, or 0 if no whole, valid record starts at `offset`. The body is valid until the next call. */
MUST_CHECK int record_read(struct record_reader *reader, uint64_t offset, struct record *ret);

/* As record_read(), for the first valid record at or after `offset`. */
MUST_CHECK int record_search(struct record_reader *reader, uint64_t offset, struct record *ret);
