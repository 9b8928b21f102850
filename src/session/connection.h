/*
 * A FUSE connection apart from any one daemon. It lasts while some process has a descriptor of
 * it, and its callers wait meanwhile. These functions are for whoever holds it between daemons.
 */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <sys/types.h>

/* What was settled with the kernel at the mount. Later releases read this layout. */
struct connection_terms {
	uint64_t device;     /* of the mount */
	uint32_t can_resend; /* from Linux 6.9 */
	uint32_t init_size;
	uint8_t init[256]; /* the kernel's INIT request, which each daemon's libfuse has to see */
};

/*
 * The name of a thread that is waiting on its own mount. Such a thread outlives SIGKILL until its
 * request has an answer, but is in no system call on the store, and will make none.
 */
#define CONNECTION_WAITER_NAME "fuse-waiting"

/* Has the kernel queue again all that was read and not answered. Needs `can_resend`. */
MUST_CHECK int connection_resend(int connection);

/* Another descriptor. When that is closed, the unanswered requests that were read from it fail. */
MUST_CHECK int connection_clone(int connection);

/* Fails the requests that are queued, and any that come within the time. */
void connection_refuse(int connection, int timeout_ms);

/* Whether the file system has been unmounted, or its connection aborted. */
bool connection_has_ended(int connection);

/* Detaches the mount if it is still on its point, even when it is in use. Logs a failure. */
void connection_detach(const char *point, dev_t device);
