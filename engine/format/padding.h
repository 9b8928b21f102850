/*
 * An encrypted store pads all that it encrypts, so that no exact length shows.
 *
 * A unit is filled up with zeros, since the reference to it has the true size. All else has no
 * such reference, and marks where its padding begins:
 *
 * padded := contents 0x80 0x00*
 */
#pragma once

#include "base/codec.h"

/* Most records and small files are short, and with the coarse step a source tree grows by a tenth.
 */
#define PADDING_STEP_FINE 64
#define PADDING_FINE_MAX 2048
/* It divides the size of a chunk, so whole chunks do not grow. */
#define PADDING_STEP 256
/* The most that padding adds, its mark included. */
#define PADDING_MAX PADDING_STEP

static inline size_t round_up_to_step(size_t size, size_t step)
{
	return (size + step - 1) / step * step;
}

static inline size_t padded_size(size_t size)
{
	return round_up_to_step(size, size <= PADDING_FINE_MAX ? PADDING_STEP_FINE : PADDING_STEP);
}

/* What padding_add() makes of `size` bytes. */
static inline size_t marked_size(size_t size)
{
	return padded_size(size + 1);
}

/* Writes `contents` and their marked padding to `out`, where they may be already. */
struct slice padding_add(struct slice contents, uint8_t *out);

/* Shortens `padded` to its contents. -EUCLEAN if it has no mark. */
MUST_CHECK int padding_remove(struct slice *padded);
