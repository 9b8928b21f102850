/*
 * Inodes in memory: a lookup count for each one that the kernel holds, and a
 * bounded cache of nodes, which carry the attributes and the lock. Thread-safe.
 */
#pragma once

#include "base/list.h"
#include "core/view.h"
#include "fs_cache.h"

#include <pthread.h>

/* The tiny extents at the end of a file's data, which wait to be joined. */
struct append_run {
	uint32_t extents;
	uint32_t bytes;
};

enum node_state {
	NODE_UNREAD,
	NODE_PRESENT,
	NODE_ABSENT,
};

struct node {
	uint64_t ino;
	/* Guards all of the inode's keys, and lets its holder read the next three fields. */
	pthread_rwlock_t lock;
	struct inode inode; /* a link's target belongs to the node, and never changes */
	struct append_run run;
	enum node_state state;

	unsigned pins;
	struct node *next;
	struct list unpinned;
};

struct nodes;

MUST_CHECK int nodes_new(uint64_t cache_size, struct nodes **ret);
void nodes_free(struct nodes *nodes);

/* Keeps the node in memory until nodes_unpin(). -ESTALE if there is no such inode. */
MUST_CHECK int nodes_pin(struct nodes *nodes, const struct fs_view *view, uint64_t ino,
			 struct node **ret);

/* Pins an absent node for an unused number. `target` is empty unless it is to be a link. */
MUST_CHECK int nodes_pin_new(struct nodes *nodes, uint64_t ino, struct slice target,
			     struct node **ret);

void nodes_unpin(struct nodes *nodes, struct node *node);

/*
 * Copies an inode without waiting for its lock; of a link's target only the size
 * is of use. With `hold` it raises the lookup count too, but an orphan that
 * nobody holds is -ESTALE.
 */
MUST_CHECK int nodes_read(struct nodes *nodes, const struct fs_view *view, uint64_t ino, bool hold,
			  struct inode *ret);

/*
 * Records what was just written, under the node's exclusive lock; NULL if the
 * inode was deleted. Returns whether it is an orphan that nobody holds.
 */
bool nodes_publish(struct nodes *nodes, struct node *node, const struct inode *inode);

MUST_CHECK int nodes_hold(struct nodes *nodes, uint64_t ino);
bool nodes_is_held(struct nodes *nodes, uint64_t ino);

/* Returns whether that was the last hold on an orphan. */
bool nodes_forget(struct nodes *nodes, uint64_t ino, uint64_t count);
void nodes_forget_all(struct nodes *nodes);

/* Adds FS_CACHE_* marks and a number of writers, which may be negative, to a held inode. */
void nodes_mark(struct nodes *nodes, uint64_t ino, unsigned marks, int writers);
unsigned nodes_marks(struct nodes *nodes, uint64_t ino);
/* As fs_cache_collect(). */
MUST_CHECK int nodes_collect(struct nodes *nodes, unsigned mark, struct fs_inodes *list);
