/* One mount's life, from the checks before it to the close of its store. */
#pragma once

#include "options.h"

struct daemon_config {
	const char *store; /* NULL for the default */
	const char *point;
	bool foreground;
	bool quiet; /* say where the store is only if it is new */
	bool no_utab;
	struct options options;
};

/*
 * Returns once the store is closed; in the background, only in the child. Logs a
 * failure, which is -ENOMEDIUM if there is no store.
 */
MUST_CHECK int daemon_run(const struct daemon_config *config);
