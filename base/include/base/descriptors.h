/*
 * How a process divides its limit of open files. Each use that could grow with the
 * store or the load keeps to a share, and goes slower, not wrong, when that is small.
 */
#pragma once

/* The daemon needs this limit: all shares, a file for each of its threads, and its own dozen. */
#define DESCRIPTORS_FOR_DAEMON 64
/* And a store that few threads use needs this one. */
#define DESCRIPTORS_FOR_STORE 32

enum descriptor_use {
	DESCRIPTORS_CACHED,      /* files of a store that stay open between reads */
	DESCRIPTORS_BATCH,       /* files that one batch of reads holds at a time */
	DESCRIPTORS_UNSYNCED,    /* segments of the log that wait for a sync */
	DESCRIPTORS_RINGS,       /* of io_uring */
	DESCRIPTORS_DIRECT,      /* reads with O_DIRECT that are under way */
	DESCRIPTORS_CONNECTIONS, /* to an object store, at three descriptors each */
};

/* The soft limit, as it is at this call. */
unsigned descriptors_limit(void);

/* How many of these there may be at a time; at least 1. It costs a system call. */
unsigned descriptors_share(enum descriptor_use use);
