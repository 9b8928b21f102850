/* Where secrets come from: a file, a command or the terminal. */
#pragma once

#include "base/macros.h"
#include "lsm.h"

/* Bytes in memory that is locked, left out of core dumps, and wiped. Zero-initialise it. */
struct secret {
	uint8_t *data;
	size_t size, capacity;
};

void secret_release(struct secret *secret);

/* Appends what one read(2) gives: 1, or 0 at the end of the input. -EFBIG past a limit. */
MUST_CHECK int secret_read_some(struct secret *secret, int fd);

/* These fill an empty secret, and leave one line in `error` if they fail. */
MUST_CHECK int secret_from_file(struct secret *secret, const char *path, struct lsm_error *error);
MUST_CHECK int secret_from_command(struct secret *secret, const char *command,
				   struct lsm_error *error);

/*
 * Shows `prompt` on the controlling terminal and reads a line with no echo. The terminal is as
 * it was before any signal ends or stops the process. -ENXIO if there is no terminal, and
 * -ECANCELED if the input ends first.
 */
MUST_CHECK int secret_from_terminal(struct secret *secret, const char *prompt);
