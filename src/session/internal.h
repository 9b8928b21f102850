/* What the files of the session share. */
#pragma once

#include "session/session.h"

#include "base/list.h"
#include "session/solo.h"

#include <pthread.h>
#include <stdatomic.h>

struct pool {
	atomic_uint readers; /* threads that are reading a request, or about to */
	atomic_bool stopping;
	struct solo solo;

	pthread_mutex_t lock; /* covers the rest */
	pthread_cond_t changed;
	struct list workers; /* all of them */
	struct list parked;
	unsigned count;
	unsigned waiting;  /* inside session_wait_begin() or session_drop_pages() */
	unsigned dropping; /* inside session_drop_pages() */
	bool draining;     /* no more may enter it */
	int error;         /* of reading the connection */
	bool unmounted;    /* or aborted: the device number may be another mount's by now */
};

struct session {
	struct fuse_session *fuse;
	struct session_ops ops;
	void *context;
	bool writeback, polls;

	char *point;
	dev_t device;   /* tells our mount from a later one on the same point */
	int connection; /* /dev/fuse; `fuse` owns it, once that has been mounted */
	int signals;    /* a signalfd */
	int ended;      /* an eventfd, written when the connection ends */
	bool serving;

	bool initialized;
	uint32_t missing_init_flags; /* for compat.c to add to the reply to INIT */

	struct pool pool;
};

/* ---- channel.c ---- */

/* Mounts, and sets `connection` and `device`. */
MUST_CHECK int channel_open(struct session *session, const struct session_config *config,
			    struct session_error *error);
/* Detaches the mount, if it is still on its point; while `serving`, syncs it first. */
void channel_detach(struct session *session);
/* Lets the kernel read ahead in requests of SESSION_IO_MAX, where we have the right. */
void channel_widen_readahead(const struct session *session);

/* ---- pool.c ---- */

void pool_init(struct pool *pool);
/* Answers INIT on the calling thread, then starts the first worker. */
MUST_CHECK int pool_start(struct session *session);
void pool_stop(struct pool *pool);

/* ---- compat.c ---- */

/* Around the calls that mount, in which libfuse leaks a few bytes: tells LeakSanitizer. */
void compat_expect_leaks(bool expected);
void compat_fill_ops(const struct session_ops *ops, struct fuse_lowlevel_ops *table);
MUST_CHECK int compat_attach(struct session *session);
/* Sees each request before libfuse does, on the thread that will handle it. */
void compat_translate(struct session *session, uint8_t *request);
