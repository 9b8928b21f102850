/*
 * How lsmctl talks to a daemon: by two ioctls on a directory of its mount. The
 * kernel names the caller, and there is no socket to secure or to clean up.
 *
 * FS_CONTROL_RUN lasts as long as its command, which a signal cancels. The
 * command's output is a stream of records. Another thread takes them as they come
 * with FS_CONTROL_READ and the same ticket, and the reply to RUN holds the rest.
 *
 * stream := (size:le32 record)*
 * record := kind:u8 number:varint{6} word:bytes{4}    each word ends in a NUL
 *
 * An ioctl fails with EPERM unless the caller is the store's owner or root, and
 * with EPROTONOSUPPORT for another version.
 *
 * A container may be given one subdirectory, or a read-only view. So a command fails with
 * EACCES unless its ioctl is on the file system's root; CLONE, FETCH, LAYOUT and REWRITE may
 * instead be on their own inode, and SYNC and ORIGIN on any.
 *
 * An ioctl does not tell which mount it came through.
 * A command that writes therefore fails with EROFS unless it follows a proof: a removexattr of
 * FS_CONTROL_PROOF_PREFIX and its ticket in hexadecimal, which only a writable mount passes on.
 * That goes to the parent for CLONE, to the inode for REWRITE, else to the root. It gives ENODATA.
 * A command on the root needs no proof in the daemon's own mount namespace, while that has no
 * read-only mount of the file system.
 */
#pragma once

#include "base/buffer.h"

#include <limits.h>
#include <sys/ioctl.h>

#define FS_CONTROL_VERSION 2
#define FS_CONTROL_PROOF_PREFIX "system.lsmfs.writable."
#define FS_CONTROL_PAGE_SIZE 16000 /* an ioctl's argument must stay below 16 KiB */

enum fs_command {
	FS_COMMAND_SNAPSHOTS, /* numbers: whether to estimate their space */
	FS_COMMAND_DIFF,      /* name: from; path: to, or empty for the present */
	FS_COMMAND_CLONE,     /* numbers: source, parent; name */
	FS_COMMAND_FORK,      /* name: a snapshot, or empty; path: the new store */
	FS_COMMAND_LAYOUT,    /* numbers: inode */
	FS_COMMAND_STATS,     /* numbers: FS_STATS_* */
	/* numbers: to follow, the last FS_RECORD_DAEMON's or UINT64_MAX; the first wanted */
	FS_COMMAND_EVENTS,
	FS_COMMAND_SYNC,
	FS_COMMAND_COMPACT,
	FS_COMMAND_SCRUB, /* numbers: bytes a second, or 0 for any */
	/* numbers: take over, the grace period in s or UINT64_MAX; data: remote_access_export() */
	FS_COMMAND_PUSH,
	FS_COMMAND_AWAIT_PUSH, /* numbers: a limit in ms, or 0 for none */
	FS_COMMAND_REWRITE,    /* numbers: inode, enum fs_rewrite_mode */
	/* numbers: enum fs_slot_action, the slot; data: struct lsm_slot_recipe */
	FS_COMMAND_CHANGE_SLOT,
	FS_COMMAND_RESTART, /* the next daemon answers */
	FS_COMMAND_SETTINGS,
	FS_COMMAND_CONFIGURE, /* data: edits, as in fs_settings.h. It lists the settings too. */
	FS_COMMAND_HOLD,      /* name; numbers: whether to hold it or to release it */
	FS_COMMAND_RENAME_SNAPSHOT, /* name; path: the new name */
	FS_COMMAND_VERSIONS,        /* path: from the root */
	FS_COMMAND_USAGE,           /* numbers: inode or 0; data: struct fs_id_range[] */
	FS_COMMAND_BRANCH_CREATE,   /* as CLONE */
	FS_COMMAND_BRANCH_LIST,
	FS_COMMAND_BRANCH_DELETE, /* numbers: its root, parent; name; data: a byte of FS_BRANCH_* */
	FS_COMMAND_ORIGIN,
	FS_COMMAND_FETCH,         /* numbers: inode, whether it is a dry run */
	FS_COMMAND_BRANCH_STATUS, /* numbers: its root */
	/* numbers: its root, enum fs_preference; data: the same byte, and a uint64_t `into` */
	FS_COMMAND_BRANCH_MERGE,
	FS_COMMAND_COMPARE, /* numbers: the old directory, the new one */
	/* numbers: is a dry run, may delete; name: the snapshot; path: from the root */
	FS_COMMAND_RESTORE,
	FS_COMMAND_HEAL, /* as FS_COMMAND_SCRUB */
};

enum {
	FS_STATS_TREES = 1 << 0,   /* also the figures of each tree's levels */
	FS_STATS_RUNNING = 1 << 1, /* also an FS_RECORD_EVENT for each job that is running */
};

enum {
	FS_BRANCH_DRY_RUN = 1 << 0,
	FS_BRANCH_FORCE = 1 << 1, /* even if it has changes */
};

/* Whether it makes or removes the entry `name` in numbers[1]. It has CLONE's rules of access. */
static inline bool fs_command_sets_entry(uint32_t command)
{
	return command == FS_COMMAND_CLONE || command == FS_COMMAND_BRANCH_CREATE ||
	       command == FS_COMMAND_BRANCH_DELETE;
}

static inline bool fs_command_writes(uint32_t command)
{
	if (command == FS_COMMAND_HOLD || command == FS_COMMAND_RENAME_SNAPSHOT ||
	    command == FS_COMMAND_RESTORE || command == FS_COMMAND_BRANCH_MERGE)
		return true;
	return fs_command_sets_entry(command) || command == FS_COMMAND_COMPACT ||
	       command == FS_COMMAND_REWRITE || command == FS_COMMAND_PUSH ||
	       command == FS_COMMAND_HEAL || command == FS_COMMAND_CHANGE_SLOT ||
	       command == FS_COMMAND_CONFIGURE;
}

enum fs_rewrite_mode {
	FS_REWRITE_AFRESH,
	FS_REWRITE_DRY_RUN,
	FS_REWRITE_DEDUPE,
};

struct fs_control_request {
	uint32_t version;
	uint32_t command;
	uint64_t ticket; /* random */
	uint64_t numbers[2];
	char name[NAME_MAX + 1];
	char path[PATH_MAX];
	uint32_t data_size;
	uint8_t data[10240];
};

struct fs_control_reply {
	int32_t result; /* the command's; of a READ, -ESRCH while no command has the ticket */
	uint32_t size;
	uint8_t bytes[FS_CONTROL_PAGE_SIZE];
};

union fs_control_page {
	struct fs_control_request request;
	struct fs_control_reply reply;
};

#define FS_CONTROL_RUN _IOWR(0xe7, 1, union fs_control_page)
#define FS_CONTROL_READ _IOWR(0xe7, 2, union fs_control_page)

/* With their numbers, then their words. */
enum fs_record_kind {
	FS_RECORD_ERROR,    /* none; why the command is about to fail */
	FS_RECORD_PROGRESS, /* done, total or 0 */
	FS_RECORD_SNAPSHOT, /* id, created_ns, bytes held, flags, origin; name */
	FS_RECORD_CHANGE,   /* enum fs_change_kind, type; path, old path */
	FS_RECORD_LAYOUT,   /* the fields of struct fs_layout */
	/* a double's bits, is a counter, a tree's level + 1; name, help, label, label's value */
	FS_RECORD_METRIC,
	FS_RECORD_EVENT,    /* time_ns, duration_ns, bytes in, bytes out, its number; kind, cause */
	FS_RECORD_PROBLEM,  /* is an error, offset, is healed; path, file, text, source */
	FS_RECORD_SCRUBBED, /* errors, notes, tables, value bytes, healed, healable */
	FS_RECORD_PUSHED,   /* committed, files, bytes, files sent, bytes sent, objects deleted */
	FS_RECORD_TRAFFIC,  /* requests, bytes sent, bytes received */
	FS_RECORD_NOTICE,   /* none; a failure that the command waits out */
	FS_RECORD_UNREADABLE, /* whether it has a path; the path on from the command's inode */
	FS_RECORD_REWRITTEN,  /* the first six fields of struct fs_rewrite_result */
	FS_RECORD_SLOT,       /* the key slot that was changed */
	FS_RECORD_SETTING,    /* source, state; name, value, stored value */
	FS_RECORD_VERSION, /* state, created_ns, mode, size, mtime in s and ns; snapshot or empty */
	FS_RECORD_USAGE,   /* the fields of struct fs_usage */
	FS_RECORD_BRANCH,  /* created_ns; path, the source's or empty */
	/* a push's sequence and time, when last checked, a snapshot's time; its name, a failure */
	FS_RECORD_ORIGIN,
	FS_RECORD_FETCHED,    /* the fields of struct lsm_fetch_result */
	FS_RECORD_DIFFERENCE, /* enum fs_difference_kind, type; path */
	FS_RECORD_UNDO,       /* none; the snapshot that a restore or a merge has taken */
	FS_RECORD_DEDUPED,    /* files, data bytes, shared bytes, saved bytes */
	FS_RECORD_DAEMON,     /* when it started, in ns; each numbers its events from 0 */
};

struct fs_record {
	enum fs_record_kind kind;
	uint64_t numbers[6];
	const char *words[4]; /* not escaped; NULL is sent as an empty one */
};

struct lsm_snapshot_info;

/* It borrows the name. */
struct fs_record fs_record_of_snapshot(const struct lsm_snapshot_info *info, uint64_t held_bytes);

void fs_record_encode(const struct fs_record *record, struct buffer *out);

/*
 * Takes a record off the front of `stream`, and borrows its words from there.
 * Returns 1, 0 if the stream does not hold a whole one yet, or -EBADMSG.
 */
MUST_CHECK int fs_record_decode(struct slice *stream, struct fs_record *ret);
