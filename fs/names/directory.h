/* Finding and changing the entries of a directory. */
#pragma once

#include "core/txn.h"

/* Where a name is, or would be. Zero-initialise it. */
struct place {
	struct slice name;
	uint32_t hash;
	int slot; /* -1 while there is no such entry */
	/* Two places in one bucket must point at the same copy: see place_share(). */
	struct bucket *bucket;

	struct bucket own;
	struct lsm_value value;
};

/* Checks the name, and reads its bucket. "." and ".." are never found. */
MUST_CHECK int place_find(struct place *place, const struct fs *fs, const struct fs_view *view,
			  uint64_t directory, const char *name);
void place_release(struct place *place);

/* For two places in one directory, so that a change to either keeps that to the other. */
void place_share(struct place *place, struct place *other);

/* The inode that an existing entry names. */
static inline uint64_t place_ino(const struct place *place)
{
	return place->bucket->slots[place->slot].ino;
}

/* An entry whose inode is gone is damage, and must not pass for a missing name or handle. */
static inline int entry_result(int r)
{
	return r == -ESTALE ? -EIO : r;
}

/* Locks a directory: -ENOTDIR if it is none, -ENOENT if it has been removed. */
MUST_CHECK int directory_lock(struct txn *txn, uint64_t ino, struct txn_inode **ret);

/* Locks a directory and finds a name that may be added to it. */
MUST_CHECK int directory_prepare_add(struct txn *txn, uint64_t ino, const char *name,
				     struct txn_inode **directory, struct place *place);

/* -EPERM if the flags of either forbid taking `victim` out of `directory`. */
MUST_CHECK int directory_check_removal(const struct txn_inode *directory,
				       const struct txn_inode *victim);

/*
 * Makes the place name `child`, or nothing if that is NULL. It keeps the back
 * pointers, the directory's counts and times and a subdirectory's parent, but
 * no other inode's link count. -ENOSPC if too many names share the hash.
 */
MUST_CHECK int directory_set(struct txn *txn, struct txn_inode *directory, struct place *place,
			     struct txn_inode *child);
