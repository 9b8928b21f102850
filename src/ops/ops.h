/* FUSE requests, turned into calls of fs/. Inode numbers are the same on both sides. */
#pragma once

#include "fs.h"
#include "session/session.h"

/* The session's context. It must not change once the session has started. */
struct volume {
	struct fs *fs;
	bool read_only;
	/*
	 * Whether the kernel sends OPEN, which costs two round trips a file. Without
	 * it, an immutable or append-only file refuses the write and not the open.
	 */
	bool check_opens;
};

struct session_ops ops_table(void);
