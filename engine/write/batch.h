/* A batch as it is built: the body of its log record, and its frames. */
#pragma once

#include "read/read.h"
#include "write/frames.h"

struct lsm_batch {
	struct env *env;
	/* If set, it runs under the pipeline's mutex just before the write, and may refuse it. */
	int (*validate)(struct lsm_batch *batch);
	int error;
	struct buffer body;
	uint64_t op_count;
	uint64_t user_bytes;
	bool adds; /* it is not only deletes */

	struct frames frames;
	uint64_t frames_raw_size;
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
