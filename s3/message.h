/* Filling in an lsm_error. */
#pragma once

#include "base/macros.h"
#include "lsm.h"

#include <errno.h>

/* Cut short if need be. */
void s3_say(struct lsm_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Words the error and yields `r`, a -errno. */
#define s3_fail(error, r, ...) (s3_say(error, __VA_ARGS__), (r))
#define s3_no_memory(error) s3_fail(error, -ENOMEM, "out of memory")
