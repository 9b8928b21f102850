/* A batch as it is built: the body of its log record, and its frames, compressed and sealed. */
#pragma once

#include "log/log.h"
#include "read/read.h"

struct lsm_batch {
	struct env *env;
	/* If set, it runs under the pipeline's mutex just before the write, which an error refuses.
	 */
	int (*validate)(struct lsm_batch *batch);
	int error;
	struct buffer body;
	uint64_t op_count;
	uint64_t user_bytes;
	bool adds; /* it is not only deletes */

	struct log_unit *units;
	size_t unit_count, unit_capacity;
	uint64_t frames_size, frames_raw_size;
	/* Memory that units point into; it never moves. The first piece is kept for reuse. */
	struct frame_memory *memory;

	/* In an encrypted store. */
	struct nonce_source nonces;
	uint64_t padding_size; /* within frames_size */
	struct buffer encrypted_body;

	struct read_state **pins; /* on what its shared parts refer to */
	size_t pin_count, pin_capacity;
};

MUST_CHECK int batch_new(struct env *env, struct lsm_batch **ret);

/* Puts a value of one frame that is compressed already, with the codec and the sizes of `frame`.
 * `stored` is borrowed. */
void batch_put_compressed(struct lsm_batch *batch, unsigned tree, struct slice key,
			  const struct span *frame, const uint8_t *stored);

/* Fills in what log_append() needs of the body. It may be called again, after a failed write. */
MUST_CHECK int batch_seal(struct lsm_batch *batch, struct log_batch *entry);

/* For a batch that is not from lsm_batch_new(): set `env`, and zero the rest. */
void batch_release(struct lsm_batch *batch);
