/*
 * A mounted FUSE connection and the threads that serve it, tuned for few round
 * trips. It knows nothing of lsmfs, so a benchmark daemon can share it.
 */
#pragma once

#define FUSE_USE_VERSION 312

#include "base/macros.h"

#include <fuse_lowlevel.h>
#include <stdbool.h>
#include <sys/stat.h>

/* The most that a read or a write asks for. */
#define SESSION_IO_MAX ((size_t)1 << 20)

/* For entries and attributes: nothing changes behind the kernel without an invalidation. */
#define SESSION_TIMEOUT_S (365.0 * 24 * 3600)

struct session;

struct session_ops {
	/* Its init and tmpfile are the session's to set, and its statx is not used. */
	struct fuse_lowlevel_ops base;
	/* These work with every libfuse version. Either may be NULL. */
	void (*tmpfile)(fuse_req_t req, fuse_ino_t parent, mode_t mode, struct fuse_file_info *fi);
	void (*statx)(fuse_req_t req, fuse_ino_t ino, int flags, int mask,
		      struct fuse_file_info *fi);
};

/* The session copies what it keeps. */
struct session_config {
	const char *point;   /* canonical */
	const char *source;  /* shown in the mount table */
	const char *subtype; /* the type there is fuse.SUBTYPE */
	const char *options; /* more for libfuse to mount with; may be NULL */
	bool writeback;
	bool no_polling; /* always sleep between requests */
	struct session_ops ops;
	void *context;
};

struct session_error {
	char message[256];
};

/*
 * Mounts. Until session_start(), whoever uses the mount waits. Call it before
 * any thread is started: it blocks SIGTERM, SIGINT and SIGHUP for session_wait().
 */
MUST_CHECK int session_mount(const struct session_config *config, struct session **ret,
			     struct session_error *error);

/* Settles the connection's terms and starts serving. The mount works once it returns 0. */
MUST_CHECK int session_start(struct session *session);

/* Blocks until a signal asks to stop, an unmount, or an error of the connection. */
MUST_CHECK int session_wait(struct session *session);

/*
 * If the mount is still there, writes back what the kernel caches and detaches
 * it, even when it is in use. No handler runs after it returns.
 */
void session_free(struct session *session);

/* Unmounts a FUSE mount, as root or as its owner. -EBUSY if it is in use and not `lazy`. */
MUST_CHECK int session_unmount(const char *point, bool lazy, struct session_error *error);

/* ---- For handlers ---- */

void *session_context(fuse_req_t req);

/* SESSION_IO_MAX page-aligned bytes that are the handler's until it returns. */
void *session_scratch(void);

/* Around a long wait, so that the thread's place is filled meanwhile. */
void session_wait_begin(fuse_req_t req);
void session_wait_end(fuse_req_t req);

/*
 * Makes the kernel write an inode's dirty pages in a range, and drop the range
 * from its cache; a `size` of 0 reaches to the end. Not for handlers of reads
 * and writes, whose pages are locked. -EAGAIN if no thread could take the writes.
 */
MUST_CHECK int session_drop_pages(fuse_req_t req, fuse_ino_t ino, off_t offset, off_t size);

/*
 * Tells the kernel that a name in a directory has changed. It waits for that
 * directory's lock, so it is only for requests that hold none, such as an ioctl.
 */
MUST_CHECK int session_drop_entry(fuse_req_t req, fuse_ino_t parent, const char *name);

/* Whether long work should be given up: its caller was signalled, or the session is ending. */
bool session_cancelled(fuse_req_t req);

#define SESSION_OPCODES 53

/* The requests of one kind that have been handled. */
struct session_tally {
	const char *name;
	uint64_t count, total_ns;
	uint64_t p99_ns; /* at most twice too high */
};

/* Fills in the kinds that have been seen, and returns their number. */
size_t session_tallies(fuse_req_t req, struct session_tally ret[SESSION_OPCODES]);

/* Makes the kernel ask again for an inode's attributes. Any handler may call it. */
void session_drop_attributes(fuse_req_t req, fuse_ino_t ino);

int session_reply_statx(fuse_req_t req, struct statx *attributes);
