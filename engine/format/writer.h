/* Writes a new table or pack from start to end, buffered and paced. For one thread. */
#pragma once

#include "env/space.h"
#include "format/header.h"
#include "format/nonce.h"

struct writer;

/* Creates the file that `header` names, and appends the header. `limiter` may be NULL. */
MUST_CHECK int writer_new(struct file_set *set, const struct file_header *header,
			  struct rate_limiter *limiter, struct writer **ret);

/* Removes the file, unless it was finished. */
void writer_free(struct writer *writer);
DEFINE_CLEANUP(struct writer, writer_free)

/* In place of SPACE_MAINTENANCE. */
void writer_set_class(struct writer *writer, enum space_class class);

/* A failure sticks. */
MUST_CHECK int writer_append(struct writer *writer, struct slice bytes);

/* Fills in the checksum that ends the `size` bytes, for where they go, and appends them. */
MUST_CHECK int writer_append_sealed(struct writer *writer, uint8_t *bytes, size_t size);

/* The file, until it is finished. */
struct store_file *writer_file(const struct writer *writer);

struct nonce_source *writer_nonces(struct writer *writer);

/* Where the next byte goes. */
uint64_t writer_offset(const struct writer *writer);

/* Syncs the file's bytes, but not its name. Retire `ret` if it is not committed after all. */
MUST_CHECK int writer_finish(struct writer *writer, struct store_file **ret);

/* True if writer_finish() failed in the sync, which the store must treat as fatal. */
bool writer_sync_failed(const struct writer *writer);
