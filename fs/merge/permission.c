#include "merge/permission.h"

#include "attr/acl.h"
#include "attr/rights.h"
#include "merge/listener.h"

#include <unistd.h>

#define PROTECTED "is immutable or append-only; lift that with chattr"

static bool is_root(const struct fs_caller *caller)
{
	return !caller || caller->uid == 0;
}

static bool owns(const struct fs_caller *caller, const struct node *node)
{
	return is_root(caller) || caller->uid == node->inode.uid;
}

/* Returns whether the mode and the ACL give all of `wanted` (R_OK and so on), or -errno. */
static int is_granted(const struct fs_caller *caller, const struct node *node, unsigned wanted)
{
	CLEANUP(lsm_value_release) struct lsm_value acl = { 0 };
	uint32_t mode = node->inode.mode;
	int r;

	if (owns(caller, node))
		return 1;
	if (!(node->inode.flags & INODE_HAS_ACCESS_ACL))
		return ((caller_in_group(caller, node->inode.gid) ? mode >> 3 : mode) & wanted) ==
		       wanted;

	r = fs_view_get_xattr(node->view, node->ino, slice_of_string(XATTR_ACCESS_ACL), &acl);
	if (r < 0)
		return r;
	if (r == 0 || acl_check(slice_of_value(&acl)) <= 0)
		return -EIO;
	return acl_grants(slice_of_value(&acl), caller, node->inode.gid, wanted);
}

static int require(const struct fs_listener *listener, const struct node *node, unsigned wanted,
		   const char *path, const char *why)
{
	int r = is_granted(listener->caller, node, wanted);

	return r == 0 ? refuse(listener, -EACCES, path, why) : MIN(r, 0);
}

int may_read(const struct fs_listener *listener, const struct node *node, const char *path)
{
	if (!node_is_directory(node) && !S_ISREG(node->inode.mode))
		return 0;
	return require(listener, node, node_is_directory(node) ? R_OK | X_OK : R_OK, path,
		       "is not yours to read; ask its owner or root");
}

int may_enter(const struct fs_listener *listener, const struct node *directory, const char *path)
{
	return require(listener, directory, X_OK, path,
		       "lies in a directory that you may not enter; ask its owner or root");
}

int may_set_entry(const struct fs_listener *listener, const struct node *directory,
		  const struct node *victim, const char *path)
{
	const struct fs_caller *caller = listener->caller;
	bool removes = victim->ino != 0;

	if (inode_is_protected(&victim->inode))
		return refuse(listener, -EPERM, path, PROTECTED);
	if (removes ? inode_is_protected(&directory->inode) : inode_is_immutable(&directory->inode))
		return refuse(listener, -EPERM, path, "lies in a directory that " PROTECTED);
	if (removes && (directory->inode.mode & S_ISVTX) && !owns(caller, directory) &&
	    !owns(caller, victim))
		return refuse(listener, -EPERM, path,
			      "is another user's, in a sticky directory; ask its owner or root");
	return require(listener, directory, W_OK | X_OK, path,
		       "lies in a directory that you may not write to; ask its owner or root");
}

/* Fails for an xattr that only root may set, unless the other node has it too. */
static int check_xattr(void *context, struct slice name, const struct lsm_value *value)
{
	const struct node *other = context;
	CLEANUP(lsm_value_release) struct lsm_value found = { 0 };
	int r;

	if (!slice_starts_with(name, slice_of_string("trusted.")) &&
	    !slice_starts_with(name, slice_of_string("security.")))
		return 0;

	r = other ? fs_view_get_xattr(other->view, other->ino, name, &found) : 0;
	if (r < 0)
		return r;
	return r > 0 && slice_equal(slice_of_value(&found), slice_of_value(value)) ? 0 : -EPERM;
}

/* Whether an inode with the group `gid` and the xattrs of `node`, if any, may become `model`. */
static int may_become(const struct fs_listener *listener, const struct node *node, uint32_t gid,
		      const struct node *model, const char *path)
{
	const struct inode *wanted = &model->inode;
	bool runs_as_group = (wanted->mode & S_ISGID) && !S_ISDIR(wanted->mode);
	int r;

	if (!owns(listener->caller, model) || ((wanted->gid != gid || runs_as_group) &&
					       !caller_in_group(listener->caller, wanted->gid)))
		return refuse(listener, -EPERM, path,
			      "would have to belong to another user or group; ask root");

	r = node_each_xattr(model, check_xattr, (void *)node);
	if (r >= 0 && node)
		r = node_each_xattr(node, check_xattr, (void *)model);
	if (r == -EPERM)
		return refuse(listener, r, path,
			      "has a trusted or security attribute, which only root may change");
	return r;
}

int may_copy(const struct fs_listener *listener, const struct node *original,
	     uint32_t directory_gid, const char *path)
{
	const struct inode *inode = &original->inode;

	if (is_root(listener->caller))
		return 0;

	/* Anybody may make a whiteout, which is the character device 0. */
	if (S_ISBLK(inode->mode) || inode->device != 0)
		return refuse(listener, -EPERM, path, "is a device, which only root may make");
	return may_become(listener, NULL, directory_gid, original, path);
}

int may_update(const struct fs_listener *listener, const struct node *node,
	       const struct node *model, const char *path)
{
	if (inode_is_protected(&node->inode))
		return refuse(listener, -EPERM, path, PROTECTED);
	if (is_root(listener->caller))
		return 0;
	if (!owns(listener->caller, node))
		return refuse(listener, -EPERM, path, "is another user's; ask its owner or root");
	return may_become(listener, node, node->inode.gid, model, path);
}
