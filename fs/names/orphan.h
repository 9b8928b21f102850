/* The end of an inode: at once if nobody holds it, else as an orphan until the last forget. */
#pragma once

#include "core/txn.h"

/* Takes away one link, or all of a directory's. The entry is the caller's to remove. */
void inode_drop_link(struct txn *txn, struct txn_inode *victim);

extern const struct orphan_reaper orphan_reaper;
