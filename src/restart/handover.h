/*
 * All that one daemon of a mount leaves to the next, which may be of a later release.
 *
 * The record lies in a memfd that the supervisor and each daemon map, and names the other
 * descriptors, which pass through exec under the same numbers. A program takes its part with
 * `lsmfs --supervisor=FD` or `lsmfs --take-over=FD`.
 *
 * Fields are only ever added at the end, and read as 0 in an older record. Any other change needs a
 * new version, and the release that makes it must still take over from the versions before.
 */
#pragma once

#include "restart/receipts.h"
#include "session/connection.h"

#include <limits.h>

#define HANDOVER_MAGIC "lsmfs-ho"
#define HANDOVER_VERSION 1
#define HANDOVER_OPTIONS_SIZE 16384

/* The daemon moves it forward, and the supervisor back to the start. */
enum handover_phase {
	HANDOVER_STARTING, /* it has read no request yet */
	HANDOVER_SERVING,
	HANDOVER_LEAVING, /* it has answered all but `restart_unique`, and wants a successor */
	HANDOVER_CLOSING, /* the mount is gone, and it wants none */
};

/* Positions in `descriptors`. One that is not in use is 0 there. */
enum handover_descriptor {
	HANDOVER_CONNECTION, /* keeps the connection open */
	HANDOVER_CLONE,      /* if there is one, the daemon reads from this instead */
	HANDOVER_LOCK_DIRECTORY,
	HANDOVER_LOCK_FILE,
	HANDOVER_LOOKUPS,    /* fs_handover.h */
	HANDOVER_MASTER_KEY, /* these two are from handover_put_secret() */
	HANDOVER_CREDENTIALS,
	HANDOVER_CREDENTIALS_INLET, /* for handover_replace_credentials() */
	HANDOVER_BUCKET_HEAD, /* a memfd: the kernel has cached that state, and no later one */
	HANDOVER_FOLLOWER,    /* a memfd for a mount that moves on from that state */
	HANDOVER_DESCRIPTORS = 16,
};

struct handover_record {
	/* These four are the same in every version. */
	char magic[8];
	uint32_t version;
	_Atomic uint32_t phase;
	char failure[1024]; /* the latest error of a daemon that was starting */

	int32_t descriptors[HANDOVER_DESCRIPTORS];

	int32_t supervisor, daemon; /* process ids */
	uint32_t supervised;        /* a daemon that dies is replaced */
	uint32_t detached;          /* messages go to syslog */
	uint32_t in_utab;
	_Atomic uint32_t crashed; /* the daemon's death is its own fault */
	uint32_t strikes;         /* deaths in a row that did the mount no good */
	uint32_t restart_failed;  /* so this daemon is the old program again */
	uint64_t restart_unique;  /* lsmctl's request, for the next daemon to answer; or 0 */
	uint64_t restarts, deaths;

	struct connection_terms terms;
	char restart_failure[1024];
	char program[PATH_MAX]; /* where lsmfs is installed */
	char store[PATH_MAX], point[PATH_MAX];
	char options[HANDOVER_OPTIONS_SIZE];  /* as they were given */
	char pinned[HANDOVER_OPTIONS_SIZE];   /* options that go over those, and over stored ones */
	char credentials[PATH_MAX];           /* that option, made absolute */
	char remote[HANDOVER_OPTIONS_SIZE];   /* what HANDOVER_CREDENTIALS is for */
	char home[PATH_MAX];                  /* of approvals; empty if the mount hides it */
	char approved[HANDOVER_OPTIONS_SIZE]; /* the store's settings, if the remote's count */
	struct receipts receipts;
	_Atomic uint64_t follower_place;        /* of the record in HANDOVER_FOLLOWER */
	_Atomic uint32_t follower_is_unsettled; /* the kernel may have cached another state */
	uint32_t source_is_gone;                /* a new daemon found no remote or snapshot */
};

/* Zero-initialise it. */
struct handover {
	struct handover_record *record;
	int fd;
	bool dropped_connection;
};

/* Makes an empty record. */
MUST_CHECK int handover_create(struct handover *handover);

/* Takes the record and its descriptors after an exec. `fd` is from argv. Logs a failure. */
MUST_CHECK int handover_adopt(struct handover *handover, const char *fd);

/* Closes this process's share of it all. */
void handover_release(struct handover *handover);

/* Keeps a duplicate of `fd`, unless that is negative. */
MUST_CHECK int handover_keep(struct handover *handover, enum handover_descriptor which, int fd);

/* Closes this process's descriptors of the connection. No other daemon can follow then. */
void handover_drop_connection(struct handover *handover);

/*
 * A secret waits in the buffer of a socket. Unlike a memfd or a pipe, that is never swapped out
 * or dumped, and cannot be opened through /proc.
 */
MUST_CHECK int handover_put_secret(struct handover *handover, enum handover_descriptor which,
				   struct slice secret);

/* For HANDOVER_CREDENTIALS, in any daemon. After a failure there is no secret. */
MUST_CHECK int handover_replace_credentials(struct handover *handover, struct slice secret);

/* Copies it, and leaves it for the next daemon. Returns its size, or 0 if there is none. */
MUST_CHECK ssize_t handover_get_secret(const struct handover *handover,
				       enum handover_descriptor which, void *buffer, size_t size);

/* Opens the program of this process, even if it has been replaced since. */
MUST_CHECK int handover_open_self(void);

/* Replaces this process with the open `program` in that role. Returns only on failure. */
MUST_CHECK int handover_exec(const struct handover *handover, int program, const char *role);

#define HANDOVER_AS_SUPERVISOR "supervisor"
#define HANDOVER_AS_DAEMON "take-over"
