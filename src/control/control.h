/*
 * The daemon's side of fs_control.h.
 *
 * Each command of lsmctl is a job, which runs on the thread of its FS_CONTROL_RUN ioctl and
 * appends records to a buffer. FS_CONTROL_READ finds the job by its ticket and takes them a
 * page at a time. A job waits while its reader lags, so the buffer is bounded, and it is in
 * the list only while its ioctl lasts. Recent events and write proofs are kept in rings of
 * fixed size. Neither mutex is held across a call of fs/.
 */
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "base/lock.h"
#include "lsm_objects.h"
#include "session/session.h"

#include <stdatomic.h>

#define EVENTS_MAX 1024
#define PROOFS_MAX 256

/* The holder of the ticket reaches the inode through a writable mount. */
struct write_proof {
	uint64_t ticket, ino; /* the inode is 0 once it is used */
};

struct job;

struct control {
	const char *point;                     /* canonical */
	_Atomic uint64_t grace_s;              /* for a push that names none */
	_Atomic(struct lsm_objects *) objects; /* the bucket that the options name, or NULL */
	uint64_t shown_sequence, shown_ns;     /* of the push, if a remote was mounted */
	uint64_t started_ns;                   /* of this daemon, since the epoch */
	uint64_t restarts, deaths;             /* of the mount's daemons */
	_Atomic uint64_t restart_unique; /* of the request that the session was woken for, or 0 */
	atomic_bool push_has_lapsed;     /* the store was pushed continuously, and is not now */

	/* Runs FS_COMMAND_SETTINGS and FS_COMMAND_CONFIGURE, which belong to settings/. */
	int (*run_settings)(void *settings, struct job *job);
	void *settings;
	struct scrub_schedule *scrub_schedule;

	mutex_t jobs_mutex; /* also guards each job's output */
	pthread_cond_t jobs_changed;
	struct list jobs GUARDED_BY(jobs_mutex);
	uint64_t proof_count GUARDED_BY(jobs_mutex); /* ever; the last PROOFS_MAX are kept */
	struct write_proof proofs[PROOFS_MAX] GUARDED_BY(jobs_mutex);

	mutex_t events_mutex;
	uint64_t event_count GUARDED_BY(events_mutex); /* ever; the last EVENTS_MAX are kept */
	struct buffer events[EVENTS_MAX] GUARDED_BY(events_mutex); /* each an encoded record */
};

/* `point` must outlive it. NULL if there is no memory. */
struct control *control_new(const char *point);
void control_free(struct control *control);

/* From any thread. */
void control_note_event(struct control *control, const struct lsm_event *event);

/* From any thread: logs a warning about the store, and notes it as an event. */
void control_warn(struct control *control, const char *store, const char *text);

/* Answers `lsmctl restart`, perhaps for an earlier daemon. `why` explains a failure, or is NULL. */
void control_answer_restart(struct control *control, struct session *session, uint64_t unique,
			    int result, const char *why);

/* For struct control_hooks. */
bool control_ioctl(fuse_req_t req, fuse_ino_t ino, unsigned command, const void *in,
		   size_t in_size);
bool control_note_proof(fuse_req_t req, fuse_ino_t ino, const char *name);
