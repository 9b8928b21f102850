#include "merge/commit.h"

#include "attr/rights.h"
#include "attr/xattr.h"
#include "format/order.h"
#include "merge/stage.h"
#include "names/directory.h"

/* ---- Locks ---- */

static int lock_inodes(const struct plan *plan, uint64_t staging, uint64_t also, struct txn *txn)
{
	CLEANUP(freep) uint64_t *inos = calloc(3 * plan->count + 2, sizeof(*inos));
	size_t count = 0, distinct = 0;
	int r;

	if (!inos)
		return -ENOMEM;

	inos[count++] = staging;
	inos[count++] = also;
	for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
		inos[count++] = step->action == STEP_EXCHANGE ? step->directory : 0;
		inos[count++] = step->action != STEP_NONE ? step->have : 0;
		inos[count++] = step->copy;
	}
	qsort(inos, count, sizeof(*inos), compare_inos);
	for (size_t i = 0; i < count; i++)
		if (inos[i] != 0 && (distinct == 0 || inos[i] != inos[distinct - 1]))
			inos[distinct++] = inos[i];

	r = txn_lock_renames(txn) ?: txn_lock_all(txn, inos, distinct);
	return r == -ESTALE ? -EAGAIN : r;
}

/* ---- Entries ---- */

/* One half of an exchange. */
struct edit {
	uint64_t directory;
	uint32_t hash;
	const char *name;
	uint64_t before, after; /* what the entry names, or 0 */
	bool keeps_mtime, displaces;
};

/* A body does not see its own writes, so the edits of one bucket must come together. */
static int compare_edits(const void *left, const void *right)
{
	const struct edit *a = left, *b = right;

	return compare_inos(&a->directory, &b->directory)
		       ?: (a->hash > b->hash) - (a->hash < b->hash);
}

static bool flags_allow(const struct txn_inode *directory, const struct txn_inode *victim)
{
	return victim ? directory_check_removal(directory, victim) == 0
		      : !inode_is_immutable(&directory->inode);
}

/* `location` has the entry's bucket. */
static int apply_edit(struct txn *txn, uint64_t staging, const struct edit *edit,
		      struct dirent_location *location)
{
	struct txn_inode *directory, *before = NULL, *after = NULL;
	struct timespec mtime;
	int r = edit->directory == staging ? txn_lock(txn, staging, &directory)
					   : directory_lock(txn, edit->directory, &directory);

	if (r == 0 && edit->before != 0)
		r = txn_lock(txn, edit->before, &before);
	if (r == 0 && edit->after != 0)
		r = txn_lock(txn, edit->after, &after);
	if (r != 0)
		return r == -ENOENT ? -EAGAIN : r;

	location->name = slice_of_string(edit->name);
	location->slot = dir_bucket_find(location->bucket, location->name);
	if ((location->slot >= 0 ? dirent_ino(location) : 0) != edit->before ||
	    !flags_allow(directory, before))
		return -EAGAIN;

	mtime = directory->inode.mtime;
	r = directory_set(txn, directory, location, after);
	if (edit->keeps_mtime)
		directory->inode.mtime = mtime;
	if (edit->directory == staging)
		directory->inode.links = 0;

	/* This daemon may not live to free it. */
	if (edit->displaces && after && S_ISREG(after->inode.mode) && after->inode.links == 1)
		after->inode.flags |= INODE_DISPLACED;
	return r;
}

static int apply_edits(struct txn *txn, uint64_t staging, const struct edit *edits, size_t count)
{
	int r = 0;

	for (size_t i = 0; i < count && r == 0;) {
		CLEANUP(dirent_release) struct dirent_location location = { 0 };
		const struct edit *first = &edits[i];

		r = dirent_find(&location, txn->fs, txn->view, first->directory, first->name);
		for (; r == 0 && i < count && compare_edits(first, &edits[i]) == 0; i++)
			r = apply_edit(txn, staging, &edits[i], &location);
	}
	return r;
}

static int exchange_entries(const struct plan *plan, uint64_t staging, struct txn *txn)
{
	CLEANUP(freep) struct edit *edits = calloc(2 * plan->count + 1, sizeof(*edits));
	CLEANUP(freep) struct staged_name *names = calloc(plan->count + 1, sizeof(*names));
	size_t count = 0;

	if (!edits || !names)
		return -ENOMEM;

	for (size_t i = 0; i < plan->count; i++) {
		const struct step *step = &plan->steps[i];

		if (step->action != STEP_EXCHANGE)
			continue;

		names[i] = staged_name_of(i);
		edits[count++] = (struct edit){ step->directory,
						0,
						step->name,
						step->have,
						step->copy,
						plan->is_restore && step->directory != plan->above,
						false };
		edits[count++] = (struct edit){ staging,    0,     names[i].text, step->copy,
						step->have, false, true };
	}
	for (size_t i = 0; i < count; i++)
		edits[i].hash = dir_bucket_hash(plan->fs->superblock.name_secret,
						slice_of_string(edits[i].name));
	qsort(edits, count, sizeof(*edits), compare_edits);
	return apply_edits(txn, staging, edits, count);
}

/* ---- Attributes ---- */

struct xattr_target {
	struct txn *txn;
	struct txn_inode *owner;
};

static int add_xattr(void *context, struct slice name, const struct lsm_value *value)
{
	const struct xattr_target *target = context;

	return xattr_add(target->txn, target->owner, name, slice_of_value(value));
}

static int set_attributes(struct txn *txn, struct txn_inode *locked, const struct node *want)
{
	struct inode *inode = &locked->inode;

	xattrs_delete_all(txn, locked);
	inode->xattr_names_size = 0;
	inode->flags &= ~(uint32_t)(INODE_XATTR_FLAGS | NODE_FLAGS);
	inode->flags |= want->inode.flags & NODE_FLAGS;
	inode->mode = want->inode.mode;
	inode->uid = want->inode.uid;
	inode->gid = want->inode.gid;
	txn_touch(txn, locked);
	return node_each_xattr(want, add_xattr, &(struct xattr_target){ txn, locked });
}

static int update_inode(const struct plan *plan, const struct step *step, struct txn *txn)
{
	CLEANUP(node_release) struct node want = { 0 };
	CLEANUP(node_release) struct node planned = { 0 };
	CLEANUP(node_release) struct node live = { 0 };
	struct txn_inode *locked;
	int r = txn_lock(txn, step->have, &locked) ?: node_load(&live, txn->view, step->have);

	r = r ?: node_load(&planned, plan->present, step->have);
	r = r ?: node_load(&want, plan->wanted, step->want);
	if (r != 0)
		return r;

	r = same_attributes(&planned, &live);
	if (r <= 0 || inode_is_protected(&live.inode))
		return r < 0 ? r : -EAGAIN;

	/* What has been written meanwhile keeps its time. */
	if (plan->is_restore && same_time(planned.inode.mtime, live.inode.mtime))
		locked->inode.mtime = want.inode.mtime;
	return set_attributes(txn, locked, &want);
}

int plan_commit(const struct plan *plan, uint64_t staging, uint64_t also, struct txn *txn)
{
	int r = lock_inodes(plan, staging, also, txn) ?: exchange_entries(plan, staging, txn);

	for (size_t i = 0; i < plan->count && r == 0; i++)
		if (plan->steps[i].action == STEP_UPDATE)
			r = update_inode(plan, &plan->steps[i], txn);
	return r;
}
