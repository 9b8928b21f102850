/* Spans of time as people type them. */
#pragma once

#include "base/macros.h"

/*
 * Reads "90", "90s", "250ms", "1.5m", "15min", "12h" or "7d"; a bare number counts
 * seconds. Returns 0, -EINVAL, or -ERANGE past 2^53 milliseconds.
 */
MUST_CHECK int duration_parse(const char *text, uint64_t *ret_ms);
