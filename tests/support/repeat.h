/* Makes a seeded test that fails, crashes or hangs print the one command that repeats it. */
#pragma once

#include "base/macros.h"
#include "support/test.h"

/* Call it first. If LSM_TEST is set, only the tests that match that pattern run. */
void repeat_init(const char *program);

/*
 * Announces a run of `test`; the format gives its other environment variables. A run
 * that is not followed by another or by repeat_end() within minutes counts as hung.
 */
void repeat_begin(const char *test, const char *format, ...) PRINTF_LIKE(2, 3);
void repeat_end(void);

/* A cmocka teardown, which prints the command unless the last run was ended. */
int repeat_teardown(void **state);
