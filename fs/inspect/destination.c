/* Gives extracted files their attributes, and reports what goes wrong. */
#include "inspect/extract_private.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

void extraction_report(struct extraction *x, struct fs_extract_problem problem)
{
	bool is_full = problem.trouble == FS_EXTRACT_UNWRITABLE &&
		       (problem.error == -ENOSPC || problem.error == -EDQUOT);

	if (x->failure < 0)
		return;
	if (is_full || problem.error == -ENOMEM)
		x->failure = problem.error;

	problem.path = x->path.size > 0 ? buffer_slice(&x->path) : slice_of_string("/");
	x->totals.problems += problem.trouble != FS_EXTRACT_REFUSED;
	if (x->options->on_problem)
		x->options->on_problem(x->options->context, &problem);
}

void extraction_unreadable(struct extraction *x, const char *part, int error)
{
	extraction_report(x, (struct fs_extract_problem){ FS_EXTRACT_UNREADABLE, .part = part,
							  .error = error });
}

void extraction_refused(struct extraction *x, const char *part, int error)
{
	extraction_report(
		x, (struct fs_extract_problem){ FS_EXTRACT_REFUSED, .part = part, .error = error });
}

bool extraction_wrote(struct extraction *x, const char *part, ssize_t result)
{
	int error = -errno;
	/* A file, a directory or data that is left out always counts as a failure. */
	bool refused = (error == -EPERM || error == -EOPNOTSUPP) && strcmp(part, "file") != 0 &&
		       strcmp(part, "data") != 0;

	if (result < 0)
		extraction_report(x, (struct fs_extract_problem){ refused ? FS_EXTRACT_REFUSED
									  : FS_EXTRACT_UNWRITABLE,
								  .part = part, .error = error });
	return result >= 0;
}

void extraction_progress(struct extraction *x)
{
	if (x->options->on_progress)
		x->options->on_progress(x->options->context, &x->totals);
}

static void write_xattr(struct extraction *x, struct made_file file, struct slice name,
			struct slice value)
{
	char text[FS_XATTR_NAME_MAX + 1] = "", path[PATH_MAX];
	int r;

	slice_copy_to(name, text);
	if (file.name) {
		snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", file.fd, file.name);
		r = lsetxattr(path, text, value.data, value.size, 0);
	} else {
		r = fsetxattr(file.fd, text, value.data, value.size, 0);
	}

	/* ENOSPC is how ext4 refuses a value that is larger than a block. */
	if (r < 0)
		extraction_report(
			x, (struct fs_extract_problem){
				   errno == EIO ? FS_EXTRACT_UNWRITABLE : FS_EXTRACT_REFUSED,
				   .part = "extended attribute", .name = name, .error = -errno });
}

/* Backwards, so that user.* comes before the ACL, which may take away the right to write it. */
static void copy_xattrs(struct extraction *x, uint64_t ino, const struct inode *inode,
			struct made_file file)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	uint64_t names_size = 0;
	struct key_fields key;
	int r = fs_view_scan(&x->view, ino, KEY_XATTR, NULL, NULL, &iter);

	if (r >= 0)
		r = lsm_iter_last(iter);
	for (; r > 0 || r == -EUCLEAN; r = lsm_iter_prev(iter)) {
		if (scan_parse(r, iter, &key) > 0 && lsm_iter_load(iter) >= 0) {
			write_xattr(x, file, key.name, slice_of_value(lsm_iter_value(iter)));
			names_size += key.name.size + 1;
		}
	}
	if (names_size < inode->xattr_names_size)
		extraction_unreadable(x, "extended attributes", r == -ENOMEM ? r : -EIO);
}

static int change_owner(struct made_file file, uid_t uid, gid_t gid)
{
	return file.name ? fchownat(file.fd, file.name, uid, gid, AT_SYMLINK_NOFOLLOW)
			 : fchown(file.fd, uid, gid);
}

/* Returns the mode, without the bits that would lend out the rights of the wrong owner. */
static mode_t set_owner(struct extraction *x, const struct inode *inode, struct made_file file)
{
	mode_t mode = inode->mode & ALLPERMS;

	if (inode->uid != (uid_t)-1 && inode->gid != (gid_t)-1 &&
	    change_owner(file, inode->uid, inode->gid) == 0)
		return mode;

	/* Only root is expected to be able to give files away. */
	if (geteuid() == 0)
		extraction_report(x,
				  (struct fs_extract_problem){ FS_EXTRACT_REFUSED, .part = "owner",
							       .error = -EPERM });
	if (inode->uid != geteuid())
		mode &= ~(mode_t)S_ISUID;
	if (inode->gid == (gid_t)-1 || change_owner(file, (uid_t)-1, inode->gid) < 0)
		mode &= ~(mode_t)S_ISGID;
	return mode;
}

void extract_attributes(struct extraction *x, uint64_t ino, const struct inode *inode,
			struct made_file file)
{
	const struct timespec times[] = { inode->atime, inode->mtime };
	mode_t mode = set_owner(x, inode, file);

	if (inode->xattr_names_size > 0)
		copy_xattrs(x, ino, inode, file);
	if (!S_ISLNK(inode->mode))
		extraction_wrote(x, "mode",
				 file.name ? fchmodat(file.fd, file.name, mode, AT_SYMLINK_NOFOLLOW)
					   : fchmod(file.fd, mode));
	extraction_wrote(x, "times",
			 file.name ? utimensat(file.fd, file.name, times, AT_SYMLINK_NOFOLLOW)
				   : futimens(file.fd, times));
}
