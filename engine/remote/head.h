/*
 * What a remote holds:
 *
 *   head                  the one object that changes, and only by a conditional write
 *   files/EPOCH-ID-HASH   a segment, table or pack, byte for byte; the three are in hex
 *   probe                 shows whether the server honours conditions
 *
 * Each head has the epoch of the one that it replaces, plus 1, so the epoch rises with every
 * commit and hence with every change of writer. A head names only objects that its predecessor
 * named, or that bear its own epoch. So an object that a head could have named and does not is
 * dead for good, and whoever deletes it, however late, harms no later head. Since a name ends
 * in the hash of the bytes, whoever writes it again, however late, writes the same.
 *
 * head   := an envelope (format/envelope.h) with the magic "LSMFSHED" around
 *           remote:16 commit:16 store:16 epoch:varint sequence:varint time_ns:varint
 *           flags:u8 log_end:varint state:bytes count:varint file* count:varint dead*
 * dead   := since_s:varint object
 *
 * `file` and `object` are in remote/head_file.h. The flags are 1 for `claim` and 2 for `evicts`, as
 * in struct head. `state` is the first record of a manifest (version/edit_field.h). The files are
 * those that it lists, and the segments from its replay point on, the last of which has `log_end`
 * valid bytes.
 *
 * In an encrypted store's head, the stored `state` only declares the required feature "encryption",
 * by which earlier releases refuse it. The feature's data is key_id:le64 and the real state as a
 * message (format/message.h). The body ends with slots:bytes, which are those of the
 * file KEYS or none, log_link:le64, the MACs of the objects, and a MAC of all that comes before.
 */
#pragma once

#include "format/envelope.h"
#include "lsm_remote.h"
#include "remote/head_file.h"
#include "version/catalog.h"

#define HEAD_NAME "head"
#define HEAD_MAGIC "LSMFSHED"

struct dead_object {
	struct object_ref object;
	uint64_t since_s; /* the time of the first head without it */
	bool deleted;     /* not stored: the next head leaves it out */
};

/* Zero-initialise it. */
struct head {
	struct file_id remote; /* random, and the same in all heads of a remote */
	struct file_id commit; /* random */
	struct file_id store;
	uint64_t epoch, sequence, time_ns;
	bool claim;  /* a new writer's first: the contents are still those of the old one */
	bool evicts; /* the store has files that are nowhere else, or soon may */
	uint64_t log_end;
	uint64_t log_link; /* for the record after log_end: log/chain.h */
	uint64_t key_id;   /* of a head that was fetched; 0 if it is not encrypted */
	struct buffer state;
	struct buffer slots;     /* an encoded list (keys/slot_list.h), or empty */
	struct head_file *files; /* in order */
	size_t file_count;
	struct dead_object *dead;
	size_t dead_count;
};

void head_release(struct head *head);

MUST_CHECK int head_encode(const struct head *head, const struct lsm_master_key *key,
			   struct buffer *out);

/*
 * Reads and decodes the remote's head, and checks that its files are those of its state. -ENOENT if
 * there is none. `tag` may be NULL, and is set even if the head is damaged. Release `ret` on
 * failure too. After -ENOKEY it has all but the state, and is not authenticated.
 */
MUST_CHECK int head_fetch(struct lsm_objects *objects, const struct lsm_master_key *key,
			  struct head *ret, struct lsm_object_tag *tag, struct lsm_error *error);

/* The same from `bytes`, which are fetched first if there are none. The caller frees them. */
MUST_CHECK int head_fetch_once(struct lsm_objects *objects, const struct lsm_master_key *key,
			       struct lsm_bucket_head *bytes, struct head *ret,
			       struct lsm_object_tag *tag, struct lsm_error *error);

/* As features_check_writing(), for one who is about to replace the head. */
MUST_CHECK int head_check_writing(const struct lsm_objects *objects, const struct head *head,
				  struct lsm_error *error);

/* NULL if the head does not name it. */
const struct head_file *head_find(const struct head *head, enum file_kind kind, uint64_t number);

/* A catalog on the heap, which is large. */
MUST_CHECK int head_catalog(const struct head *head, struct catalog **ret, struct lsm_error *error);

/* Sets the fields of `result` that describe a head. */
void head_describe(const struct head *head, struct lsm_transfer_result *result);
