#include "core/receipt.h"

#include <assert.h>

static_assert(TXN_INODES_MAX <= FS_RECEIPT_INODES, "a receipt names every inode of its batch");

static _Thread_local struct fs_receipt *in_use;

void fs_receipt_use(struct fs_receipt *receipt)
{
	in_use = receipt;
}

struct fs_receipt *fs_receipt_in_use(void)
{
	return in_use;
}

void fs_receipt_settle(struct fs *fs, struct fs_receipt *receipt)
{
	/* The number of a batch that never reached the log is going to be another's. */
	if (receipt->sequence > lsm_sequence(fs->live.db))
		receipt->sequence = 0;
	receipt->applied = receipt->sequence != 0;
}

void receipt_fill(struct txn *txn)
{
	size_t count = 0;

	if (!in_use || txn->incidental)
		return;

	in_use->result = txn->result ? txn->result->ino : 0;
	in_use->count = txn->count;
	memset(in_use->changed, 0, sizeof(in_use->changed));
	for (unsigned i = 0; i < txn->inode_count; i++)
		if (txn->inodes[i].dirty)
			in_use->changed[count++] = txn->inodes[i].ino;
	txn->write_options.sequence = &in_use->sequence;
}

const struct fs_receipt *receipt_if_applied(void)
{
	return in_use && in_use->applied ? in_use : NULL;
}

int receipt_repeat(struct fs *fs, struct fs_attr *ret)
{
	struct inode inode;
	int r;

	/* The open has synced the log, and the lookup count was raised before the batch. */
	if (!ret || in_use->result == 0)
		return 0;

	r = inode_read(fs, in_use->result, &inode);
	if (r < 0)
		return r;

	inode_to_attr(in_use->result, &inode, ret);
	return 0;
}

bool receipt_was_begun(void)
{
	return in_use && in_use->begun;
}

void receipt_begin(void)
{
	if (in_use)
		in_use->begun = true;
}
