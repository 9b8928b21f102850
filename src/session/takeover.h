/* What a session offers to a daemon that leaves its connection to another, or has taken it over. */
#pragma once

#include "base/slice.h"
#include "session/session.h"

/* Enough of a request for session_expire_names(): its headers and two names. */
#define SESSION_REQUEST_HEAD_MAX 576

/* What the hooks of struct session_config are told. */
struct session_request {
	uint64_t unique; /* the same when it is resent */
	bool resent;
	bool may_change; /* the file system */
	bool is_command; /* an ioctl, which may take any time */
	bool is_tmpfile;
	struct slice head; /* empty unless it makes or removes names */
};

/* How many requests that may change something can be handled at once. */
unsigned session_changes_max(void);

/* ---- Leaving ---- */

/* Valid once the session has started. */
const struct connection_terms *session_terms(const struct session *session);

/* The descriptor that requests are read from, and must be answered on. */
int session_descriptor(const struct session *session);

/*
 * Stops reading, and returns once all that has been read is answered. If that takes too long, it
 * gives -ETIMEDOUT and goes on serving. It may come before session_start().
 */
MUST_CHECK int session_pause(struct session *session, unsigned timeout_ms);
void session_resume(struct session *session);

/* Makes session_wait() return 1. From any thread. */
void session_wake(struct session *session);

/* For a handler that ends in fuse_reply_none(): the number by which to answer later. */
uint64_t session_unique(void);

/* Answers such an ioctl, also one that an earlier daemon has read. */
void session_answer_ioctl(struct session *session, uint64_t unique, struct slice output);

/* ---- Taking over ---- */

/* Whether an earlier daemon had read the request that this thread is handling. */
bool session_is_resent(void);

/*
 * Runs `run` on a thread of its own, which may wait for requests as a handler of an ioctl may.
 * A pause and the end of the session wait for it.
 */
MUST_CHECK int session_run_errand(struct session *session, void (*run)(void *), void *argument);

/* For errands and handlers of FORGET. An inode that is being evicted is waited for. */
bool session_kernel_has(struct session *session, uint64_t ino);

/* For errands. Makes the kernel ask again for the attributes, and with `contents` for all else. */
void session_expire_inode(struct session *session, uint64_t ino, bool contents);

/* Makes the kernel forget every name, where it can. Returns whether it did. */
bool session_expire_all_names(struct session *session);
bool session_can_expire_all_names(const struct session *session);

/* For errands. Makes it ask again for the names in the `head` of a request. */
void session_expire_names(struct session *session, struct slice head);
