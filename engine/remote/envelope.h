/*
 * What the head, a stub and the file REMOTE have in common: each is read and written whole.
 *
 * envelope := magic:8 version:le32 body checksum:le64
 *
 * The checksum is hash_bytes() of all that comes before it. A later release may add fields at
 * the end of a body.
 */
#pragma once

#include "file/space.h"
#include "format/checksum.h"

#define ENVELOPE_MAGIC_SIZE 8
#define ENVELOPE_VERSION 1

/* Ends the name of a file that is about to replace another. */
#define REPLACEMENT_SUFFIX ".new"

/* The body goes into `out`, which must start empty, between these two. */
void envelope_begin(const char *magic, struct buffer *out);
MUST_CHECK int envelope_end(struct buffer *out);

/* -EUCLEAN, or -EPROTONOSUPPORT for an intact one of another version. */
MUST_CHECK int envelope_open(struct slice in, const char *magic, struct decoder *body);

static inline void encode_id(struct buffer *out, const struct file_id *id)
{
	buffer_append(out, slice_of(id->bytes, sizeof(id->bytes)));
}

static inline struct file_id decode_id(struct decoder *d)
{
	struct file_id id = { 0 };

	slice_copy_to(decode_raw(d, sizeof(id.bytes)), id.bytes);
	return id;
}

/* Replaces the contents of `ret`. A file larger than `size_max` is -EUCLEAN. */
MUST_CHECK int whole_file_read(struct lsm_storage *storage, const char *name, uint64_t size_max,
			       struct buffer *ret);

/*
 * Makes a file in place of any of that name, and syncs its bytes but not its name. With
 * `space` it may draw on the reserve, though its bytes are not counted afterwards.
 */
MUST_CHECK int whole_file_write(struct lsm_storage *storage, struct space *space, const char *name,
				struct slice bytes);

/* The same, but a crash leaves either the old file or the new one. */
MUST_CHECK int whole_file_replace(struct lsm_storage *storage, struct space *space,
				  const char *name, struct slice bytes);
