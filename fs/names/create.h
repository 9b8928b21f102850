/* Making inodes. */
#pragma once

#include "core/txn.h"

/*
 * Makes an inode with the mode, links, device and target of `fields`, and with
 * what it takes from the caller and inherits from `directory`. It adds no entry.
 */
MUST_CHECK int inode_create(struct txn *txn, const struct fs_caller *caller,
			    const struct txn_inode *directory, struct inode fields,
			    struct txn_inode **ret);
