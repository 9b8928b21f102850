/*
 * The state of a check. A walk reads the meta and data trees side by side, inode by
 * inode, checks each against its own keys, and gathers a survey. Later passes check
 * names, reachability and totals from that (passes.h).
 *
 * The same code finds a flaw and mends it: a repair walks the tree once for each
 * stage, and each flaw is mended in its own stage.
 *
 * What is damaged or does not decode counts as absent. Any other failure sticks
 * in `error`, and from then on nothing is reported or written.
 */
#pragma once

#include "check/lost.h"
#include "core/view.h"
#include "format/totals.h"
#include "fs_check.h"

/* Each stage relies on what those before it have put right. */
enum stage {
	STAGE_REPORT,   /* reports every flaw, and mends none */
	STAGE_SURVEY,   /* does neither */
	STAGE_CONTENTS, /* each inode by itself */
	STAGE_ENTRIES,
	STAGE_BACK_POINTERS,
	STAGE_BRANCHES,
	STAGE_TREE, /* reachability */
	STAGE_COUNTS,
};

/*
 * Entries and back pointers are each other's mirror. Both are hashed into one
 * of these sums, chosen by the inode that they name, with opposite signs. Only
 * inodes whose sum is not 0 in the end need point lookups.
 */
#define BALANCE_COUNT 1024

struct directory_link {
	uint64_t ino;
	uint64_t parent : 62; /* 0 if it has no name */
	uint64_t visit : 2;
};

/* What one walk over all inodes of a view gathers, for the passes that follow it. */
struct survey {
	uint64_t inodes, data_bytes;
	uint64_t orphan_records;
	bool has_keys, has_root;
	bool has_branch_keys; /* records or hidden inodes */
	uint64_t balances[BALANCE_COUNT];
	struct directory_link *directories; /* by rising number */
	size_t directory_count, directory_capacity;
	struct lost_ranges lost[2]; /* by tree */
};

struct checker {
	const struct fs_check_options *options;
	struct fs_check_result result;
	int error;
	enum stage stage;

	struct fs_view view;
	const char *snapshot; /* the view's name */
	struct superblock superblock;
	bool has_secret;
	bool secret_is_new; /* every entry moves, which is not worth a line each */
	struct survey survey;
	uint64_t highest_ino; /* the highest ino_leased() in use, in any view so far */
	/* Snapshots keep leases that a clean close has since given back in part. */
	uint64_t highest_leased;

	/* Of the problems reported so far. */
	uint64_t problems, engine_problems, live_problems;
	bool repair_would_lose;
	bool has_recorded_loss; /* which then accounts for the flaws of snapshots */

	/* Only for a repair. */
	struct lsm_batch *batch;
	struct buffer record;
	/* What the engine gave up without knowing the keys, as text. */
	struct buffer unnamed_losses;
	struct lost_ranges unreadable[2]; /* by tree, before stale keys were taken */
	uid_t owner;                      /* of what it has to make */
	gid_t group;
};

DEFINE_CLEANUP(struct lsm_snapshot, lsm_snapshot_release)

/* Notes a failure other than damage. Returns whether `r` is above 0. */
bool checker_found(struct checker *check, int r);

void checker_progress(struct checker *check, const char *phase, uint64_t done, uint64_t total);

/* ---- Reading: `value` is the caller's to release, found or not ---- */

bool checker_get(struct checker *check, struct fs_key key, struct lsm_value *value);
bool checker_has(struct checker *check, struct fs_key key);
/* A symbolic link's target is left out. */
bool checker_get_inode(struct checker *check, uint64_t ino, struct inode *ret);
/* `ret` is empty if there is no such bucket. */
void checker_get_dir_bucket(struct checker *check, uint64_t directory, uint32_t hash,
			    struct lsm_value *value, struct dir_bucket *ret);
/* Whether the entry that a back pointer describes is there. `name` may be NULL. */
bool checker_follow(struct checker *check, const struct key_fields *link, struct buffer *name);

/* Visits readable keys in order. Zero-initialise it. */
struct cursor {
	struct checker *check;
	struct lsm_iter *iter;
	unsigned tree;
	bool started;
	struct lost_ranges *lost; /* if set, gathers what it passes over */

	struct slice key;
	bool parsed; /* whether `fields` hold */
	struct key_fields fields;
};

void cursor_open(struct cursor *cursor, struct checker *check, unsigned tree,
		 struct lsm_iter_options options);
void cursor_open_between(struct cursor *cursor, struct checker *check, unsigned tree,
			 struct slice start, struct slice end);
/* Over one inode's keys of one kind. */
void cursor_open_kind(struct cursor *cursor, struct checker *check, uint64_t ino,
		      enum key_kind kind);
bool cursor_next(struct cursor *cursor);
/* The value, loaded. Returns whether it could be read. */
bool cursor_load(struct cursor *cursor, struct slice *ret);
void cursor_close(struct cursor *cursor);

/* ---- Writing: changes take effect together, at checker_commit() ---- */

/* An empty buffer, for checker_put_record() to store. */
struct buffer *checker_record(struct checker *check);
void checker_put_record(struct checker *check, struct fs_key key);
void checker_put_empty(struct checker *check, struct fs_key key);
void checker_put_inode(struct checker *check, uint64_t ino, const struct inode *inode);
void checker_delete(struct checker *check, struct fs_key key);
void checker_commit(struct checker *check);

/* Returns an unused inode number, and puts a lease that covers it. */
uint64_t checker_take_ino(struct checker *check);

/* Deletes the cursor's key, and commits. */
void cursor_delete(struct cursor *cursor);

/* A directory or regular file that stands in for a lost one, open only to the store's owner. */
struct inode checker_new_inode(const struct checker *check, uint32_t type);
