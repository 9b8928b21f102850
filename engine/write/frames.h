/* The frames of a batch: its large values, cut up, compressed, encrypted and hashed. */
#pragma once

#include "log/log.h"

/* A cleared batch keeps no more than this of each kind of memory. */
#define KEPT_MEMORY_MAX (2 * MIB)

/* Zero-initialise it. */
struct frames {
	struct log_unit *units;
	size_t unit_count, unit_capacity;
	uint64_t size;         /* in the log */
	uint64_t padding_size; /* within `size` */
	struct nonce_source nonces;

	/* Memory that units point into; it never moves. The first piece is kept for reuse. */
	struct frame_memory *memory;
	/* Where the second half of a long value is made, perhaps by another thread; or NULL. */
	struct second_half *second_half;
};

enum frames_flags {
	FRAMES_BORROWED = 1 << 0, /* the value stays as it is until the frames are cleared */
	FRAMES_RAW = 1 << 1,      /* do not compress it */
};

/* Adds the frames of a value, and appends their descriptions to `body`. */
MUST_CHECK int frames_add(struct frames *frames, const struct env *env, struct slice value,
			  unsigned flags, struct buffer *body);

/* The same for one frame that is compressed already, as `frame` says. `stored` is borrowed. */
MUST_CHECK int frames_add_compressed(struct frames *frames, const struct env *env,
				     const struct span *frame, const uint8_t *stored,
				     struct buffer *body);

void frames_clear(struct frames *frames);
void frames_release(struct frames *frames);
