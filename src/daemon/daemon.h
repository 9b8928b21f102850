/*
 * One mount's life, from the checks before it to the close of its store.
 *
 * All that can be refused is checked first. Then the daemon mounts, opens the store, and
 * starts the session, in that order, so that a refused mount leaves the store as it was. At
 * the end it stops the session before it closes the store, and holds a lock meanwhile that
 * tells tools to wait.
 *
 * For a restart or for supervision the daemon leaves the mount to an heir (restart/succession.h),
 * which goes through the same steps, except that it neither checks the paths nor mounts.
 */
#pragma once

#include "mount/options.h"
#include "restart/handover.h"

struct daemon_config {
	const char *store; /* NULL for the default */
	const char *point;
	bool foreground;
	bool quiet; /* say where the store is only if it is new */
	bool no_utab;
	struct options options;
	struct handover handover; /* if a mount is taken over; daemon_run() releases it */
};

/*
 * Returns once the store is closed; in the background, only in the child. Logs a
 * failure, which is -ENOMEDIUM if there is no store.
 */
MUST_CHECK int daemon_run(const struct daemon_config *config);

/* The same for an heir, with the handover's descriptor as on the command line. */
MUST_CHECK int daemon_take_over(struct daemon_config *config, const char *fd);
