/* Words a failure for the caller. */
#pragma once

#include "base/macros.h"
#include "lsm.h"

#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(2, 3) static inline void describe(struct lsm_error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
}

/* Fills `error` and yields `r`, a -errno. */
#define fail_with(error, r, ...) (describe(error, __VA_ARGS__), (r))
