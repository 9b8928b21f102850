#include "names/orphan.h"

#include "attr/xattr.h"
#include "extent/edit.h"
#include "names/subtree.h"

/* Works however damaged the inode's other keys are. */
static void inode_delete(struct txn *txn, struct txn_inode *victim)
{
	extents_delete_all(txn, victim);
	xattrs_delete_all(txn, victim);
	victim->deleted = victim->dirty = true;
}

void inode_drop_link(struct txn *txn, struct txn_inode *victim)
{
	struct inode *inode = &victim->inode;

	inode->links = S_ISDIR(inode->mode) || inode->links == 0 ? 0 : inode->links - 1;
	txn_touch(txn, victim);
	if (inode->links == 0 && !inode_cache_is_held(txn->fs->inode_cache, victim->ino))
		inode_delete(txn, victim);
}

static int reap(struct txn *txn, void *request)
{
	const uint64_t *ino = request;
	struct txn_inode *orphan;
	int r = txn_lock(txn, *ino, &orphan);

	if (r < 0)
		return r;
	if (orphan->inode.links > 0 || inode_cache_holds_orphan(txn->fs->inode_cache, *ino))
		return 0;
	if (inode_is_staging(&orphan->inode) && orphan->inode.entries > 0)
		return -ENOTEMPTY;

	/* If the batch is lost the next open does it again, so it is not worth a system call. */
	txn->write_options.durability = LSM_DURABILITY_BUFFER;
	txn->write_options.use_reserve = true;
	txn->incidental = true;
	inode_delete(txn, orphan);
	return 0;
}

static void orphan_reap(struct fs *fs, uint64_t ino)
{
	if (txn_run_once(fs, reap, &ino, NULL) == -ENOTEMPTY && subtree_empty(fs, ino) == 0)
		txn_run_once(fs, reap, &ino, NULL);
}

static uint64_t orphans_reap_all(struct fs *fs)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	uint64_t found = 0;

	if (fs_view_scan(&fs->live, 0, KEY_ORPHAN, NULL, NULL, &iter) < 0)
		return 0;

	for (int r = lsm_iter_first(iter); r > 0 || r == -EUCLEAN; r = lsm_iter_next(iter)) {
		struct key_fields key;

		if (scan_parse(r, iter, &key) > 0) {
			orphan_reap(fs, key.ino);
			found++;
		}
	}
	return found;
}

const struct orphan_reaper orphan_reaper = { .reap = orphan_reap, .reap_all = orphans_reap_all };
