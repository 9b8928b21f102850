/*
 * The writing half of tree_copy.h: the keys of one or two copies of a tree, in large batches.
 *
 * Nobody else knows the new inodes, so they need neither locks nor a place in the inode cache. All
 * numbers here are those of the visible copy; the hidden one's are INO_HIDDEN more. The batches end
 * only in a flush, before which the caller must have made the keys of each inode agree.
 */
#pragma once

#include "snapshot/copy_queue.h"

struct copy_writer {
	struct fs *fs;
	struct copy_queue queue;
	struct counters added; /* since the last flush, to each copy; the caller counts them */
	struct buffer record;
	bool out_of_memory;
};

void copy_writer_init(struct copy_writer *writer, struct fs *fs);
MUST_CHECK int copy_writer_add_copy(struct copy_writer *writer, uint64_t offset);
/* Drops what has not been written. */
void copy_writer_release(struct copy_writer *writer);

bool copy_writer_is_full(const struct copy_writer *writer);

/* Returns once all that was put is written. After a failure the writer can only be released. */
MUST_CHECK int copy_writer_flush(struct copy_writer *writer);
/* Likewise, but it may return earlier, and leave a failure to the next flush of either kind. */
MUST_CHECK int copy_writer_start_flush(struct copy_writer *writer);

void copy_writer_put_inode(struct copy_writer *writer, uint64_t ino, const struct inode *inode);
void copy_writer_put_orphan(struct copy_writer *writer, uint64_t ino);
void copy_writer_put_link(struct copy_writer *writer, uint64_t ino, uint64_t parent,
			  uint32_t cookie);
void copy_writer_put_bucket(struct copy_writer *writer, uint64_t directory, uint32_t hash,
			    const struct dir_bucket *bucket);
void copy_writer_put_xattr(struct copy_writer *writer, uint64_t ino, struct slice name,
			   const struct lsm_value *value);
/* The batch must not be full. */
void copy_writer_put_extent(struct copy_writer *writer, uint64_t ino, uint64_t end,
			    const struct lsm_value *value);

/* These read back after copy_writer_flush(). The second leaves `ret` empty for no bucket. */
MUST_CHECK int copy_writer_get_inode(const struct copy_writer *writer, uint64_t ino,
				     struct lsm_value *value, struct inode *ret);
MUST_CHECK int copy_writer_get_bucket(const struct copy_writer *writer, uint64_t directory,
				      uint32_t hash, struct lsm_value *value,
				      struct dir_bucket *ret);
