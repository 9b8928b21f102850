/* The end of an inode: at once if nobody holds it, else as an orphan until the last forget. */
#pragma once

#include "core/txn.h"

/* Takes away one link, or all of a directory's. The entry is the caller's to remove. */
void inode_drop_link(struct txn *txn, struct txn_inode *victim);

/* Frees the inode if it has neither links nor holds. After a failure it stays an orphan. */
void orphan_reap(struct fs *fs, uint64_t ino);

/* Does so for every orphan that can be found. Returns how many there were. */
uint64_t orphans_reap_all(struct fs *fs);
