/* Checks a store's options, and derives sizes from them. */
#pragma once

#include "base/macros.h"
#include "lsm.h"

#define COMPACTION_THREADS_MAX 32
#define ZSTD_LEVEL_DEFAULT 3

/* lsm_options_check(), but for the options of the remote. */
MUST_CHECK int options_check(const struct lsm_options *options, struct lsm_error *error);
/* The part of that which concerns numbers. */
MUST_CHECK int options_check_ranges(const struct lsm_options *options, struct lsm_error *error);

/* -EINVAL unless the `reserved` field of `options` is all zeros. `error` may be NULL. */
#define CHECK_RESERVED(options, error)                                                             \
	check_reserved((options)->reserved, ARRAY_SIZE((options)->reserved), (error))
MUST_CHECK int check_reserved(const uint64_t *words, size_t count, struct lsm_error *error);

/* Shrinks the sizes to suit a store that can never exceed `total` bytes. */
void options_scale(struct lsm_options *options, uint64_t total);

/* The space that is kept for a flush, a compaction or a rewrite. */
uint64_t options_reserve(const struct lsm_options *options);
