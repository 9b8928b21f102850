#include "attr/rights.h"
#include "names/create.h"
#include "names/cycle_guard.h"
#include "names/directory.h"
#include "names/orphan.h"
#include "names/snapshot_directory.h"

#define ALL_FLAGS (FS_RENAME_NOREPLACE | FS_RENAME_EXCHANGE | FS_RENAME_WHITEOUT)

struct rename_request {
	const struct fs_caller *caller;
	uint64_t parent, new_parent;
	const char *name, *new_name;
	unsigned flags;
};

/* The old name or the new. */
struct side {
	struct txn_inode *directory;
	struct txn_inode *child; /* NULL if there is no such entry */
	struct dirent_location location;
};

static void side_release(struct side *side)
{
	dirent_release(&side->location);
}

static int side_find(struct txn *txn, struct side *side, uint64_t parent, const char *name)
{
	int r = directory_lock(txn, parent, &side->directory);

	if (r >= 0)
		r = dirent_find(&side->location, txn->fs, txn->view, parent, name);
	if (r < 0)
		return r;
	return name_is_dots(side->location.name) || name_is_reserved(parent, name) ? -EBUSY : 0;
}

static int side_lock_child(struct txn *txn, struct side *side)
{
	if (side->location.slot < 0)
		return 0;
	return entry_result(txn_lock(txn, dirent_ino(&side->location), &side->child));
}

/* Returns whether `ino` is `ancestor` or lies below it, or -errno. */
static int is_within(struct fs *fs, uint64_t ino, uint64_t ancestor)
{
	struct cycle_guard guard = { 0 };

	while (ino != ancestor) {
		struct inode inode;
		int r;

		if (ino == FS_ROOT_INO)
			return 0;

		if (cycle_guard_trips(&guard, ino))
			return -EIO;

		r = inode_read(fs, ino, &inode);
		if (r < 0)
			return entry_result(r);
		if (!S_ISDIR(inode.mode))
			return -EIO;
		ino = inode.parent;
	}
	return 1;
}

/* Gives `error` if the child on one side is a directory that holds the other side. */
static int check_not_above(struct txn *txn, const struct side *side, const struct side *other,
			   int error)
{
	int r;

	if (!side->child || !S_ISDIR(side->child->inode.mode) ||
	    side->directory == other->directory)
		return 0;

	/* Only under that mutex is it sure that neither side's tree has just been detached. */
	r = txn_lock_renames(txn);
	if (r >= 0 &&
	    (directory_is_removed(txn->fs, side->directory->ino, &side->directory->inode) ||
	     directory_is_removed(txn->fs, other->directory->ino, &other->directory->inode)))
		r = -ENOENT;
	if (r >= 0)
		r = is_within(txn->fs, other->directory->ino, side->child->ino);
	return r > 0 ? error : r;
}

static int check_shape(struct txn *txn, const struct side *from, const struct side *to,
		       unsigned flags)
{
	bool exchange = flags & FS_RENAME_EXCHANGE;
	int r;

	if (!from->child || (exchange && !to->child))
		return -ENOENT;
	if (to->child && (flags & FS_RENAME_NOREPLACE))
		return -EEXIST;

	r = check_not_above(txn, from, to, -EINVAL);
	return r < 0 ? r : check_not_above(txn, to, from, exchange ? -EINVAL : -ENOTEMPTY);
}

static int check_target(const struct side *from, const struct side *to, unsigned flags)
{
	bool moves_directory = S_ISDIR(from->child->inode.mode);
	int r;

	if (!to->child)
		return inode_is_immutable(&to->directory->inode) ? -EPERM : 0;

	r = directory_check_removal(to->directory, to->child);
	if (r < 0 || (flags & FS_RENAME_EXCHANGE))
		return r;
	if (S_ISDIR(to->child->inode.mode) != moves_directory)
		return moves_directory ? -ENOTDIR : -EISDIR;
	return to->child->inode.entries > 0 ? -ENOTEMPTY : 0;
}

static int move(struct txn *txn, const struct rename_request *request, struct side *from,
		struct side *to)
{
	struct txn_inode *left_behind = NULL;
	int r = 0;

	if (request->flags & FS_RENAME_EXCHANGE)
		left_behind = to->child;
	else if (to->child)
		inode_drop_link(txn, to->child);

	if (request->flags & FS_RENAME_WHITEOUT)
		r = inode_create(txn, request->caller, from->directory,
				 (struct inode){ .mode = S_IFCHR, .links = 1 }, &left_behind);

	if (from->directory == to->directory)
		dirent_share_bucket(&to->location, &from->location);
	if (r >= 0)
		r = directory_set(txn, from->directory, &from->location, left_behind);
	return r < 0 ? r : directory_set(txn, to->directory, &to->location, from->child);
}

static int rename_entry(struct txn *txn, void *argument)
{
	const struct rename_request *request = argument;
	CLEANUP(side_release) struct side from = { 0 };
	CLEANUP(side_release) struct side to = { 0 };
	int r;

	r = side_find(txn, &from, request->parent, request->name);
	if (r >= 0)
		r = side_find(txn, &to, request->new_parent, request->new_name);
	if (r >= 0)
		r = side_lock_child(txn, &from);
	if (r >= 0)
		r = side_lock_child(txn, &to);
	if (r >= 0)
		r = check_shape(txn, &from, &to, request->flags);

	/* POSIX leaves two names of one file as they are. */
	if (r < 0 || from.child == to.child)
		return r;

	r = directory_check_removal(from.directory, from.child);
	if (r >= 0)
		r = check_target(&from, &to, request->flags);
	return r < 0 ? r : move(txn, request, &from, &to);
}

int fs_rename(struct fs *fs, const struct fs_caller *caller, uint64_t parent, const char *name,
	      uint64_t new_parent, const char *new_name, unsigned flags)
{
	struct rename_request request = { caller, parent, new_parent, name, new_name, flags };

	if ((flags & ~(unsigned)ALL_FLAGS) ||
	    ((flags & FS_RENAME_EXCHANGE) && flags != FS_RENAME_EXCHANGE))
		return -EINVAL;
	return txn_run(fs, rename_entry, &request, NULL);
}
