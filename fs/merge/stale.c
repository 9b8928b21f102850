#include "merge/stale.h"

#include "base/codec.h"
#include "fs_handover.h"
#include "merge/stage.h"
#include "names/directory.h"
#include "names/path.h"

#define NAME_IN_STAGING "stale"

int stale_tell(struct fs *fs, const struct fs_kernel *kernel, uint64_t ino, const char *name)
{
	bool may_be_known = ino == FS_ROOT_INO || ino_in_snapshot(ino) ||
			    inode_cache_is_held(fs->inode_cache, ino);

	return kernel->invalidate && may_be_known ? kernel->invalidate(kernel->context, ino, name)
						  : 0;
}

static void list_add(struct buffer *list, uint64_t ino, const char *name)
{
	encode_varint(list, ino);
	encode_bytes(list, slice_of_string(name));
}

static int list_plan(const struct plan *plan, struct buffer *list)
{
	for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
		/* With writeback the kernel takes an mtime only on first meeting the inode. */
		bool hides_mtime = step->action == STEP_UPDATE && S_ISREG(step->type) &&
				   plan->is_restore && plan->fs->options.writeback;

		if (step->action == STEP_EXCHANGE || hides_mtime)
			list_add(list, step->directory, step->name);
		if (step->action != STEP_NONE && step->have != 0)
			list_add(list, step->have, "");
	}

	/* These have gained names. */
	for (size_t i = 0; i < plan->partners.capacity; i++)
		if (plan->partners.slots[i].ino != 0)
			list_add(list, plan->partners.slots[i].count, "");
	if (plan->is_restore)
		list_add(list, FS_SNAPSHOTS_INO, "");
	return buffer_status(list);
}

static int tell_list(struct fs *fs, const struct fs_kernel *kernel, struct slice list)
{
	struct decoder d = { .rest = list };
	int r = 0;

	while (d.rest.size > 0 && r == 0) {
		uint64_t ino = decode_varint(&d);
		struct slice bytes = decode_bytes(&d);
		char name[FS_NAME_MAX + 1];

		if (d.failed || bytes.size > FS_NAME_MAX)
			return -EIO;

		slice_copy_to(bytes, name);
		name[bytes.size] = '\0';
		r = stale_tell(fs, kernel, ino, bytes.size > 0 ? name : NULL);
	}
	return r;
}

int stale_store(const struct plan *plan, uint64_t staging)
{
	CLEANUP(buffer_release) struct buffer list = { 0 };
	int r = fs_receipt_in_use() ? list_plan(plan, &list) : 0;

	if (r < 0 || list.size == 0)
		return r;
	return staging_add_file(plan->fs, staging, NAME_IN_STAGING, buffer_slice(&list));
}

int stale_tell_all(const struct plan *plan, const struct fs_kernel *kernel)
{
	CLEANUP(buffer_release) struct buffer list = { 0 };

	return list_plan(plan, &list) ?: tell_list(plan->fs, kernel, buffer_slice(&list));
}

static int tell_names(struct fs *fs, const struct fs_kernel *kernel, uint64_t ino)
{
	CLEANUP(link_scan_end) struct link_scan scan = { &fs->live, .ino = ino };
	CLEANUP(buffer_release) struct buffer path = { 0 };
	struct link link;
	int r;

	while ((r = link_scan_next(&scan, &link)) > 0) {
		/* A name that has gone again meanwhile has no path. */
		if (path_of_link(&fs->live, link, &path) > 0)
			r = stale_tell(fs, kernel, link.parent,
				       strrchr((char *)path.data, '/') + 1);
		if (r < 0)
			return r;
	}
	return r;
}

int stale_tell_moved(struct fs *fs, const struct fs_kernel *kernel, const struct step *step)
{
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	int r = dirent_find(&location, fs, &fs->live, step->directory, step->name);

	if (r < 0 || (location.slot >= 0 && dirent_ino(&location) == step->copy))
		return r;
	return tell_names(fs, kernel, step->copy);
}

int fs_recall_stale(struct fs *fs, uint64_t orphan, fs_stale_fn *invalidate, void *context)
{
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	CLEANUP(buffer_release) struct buffer list = { 0 };
	struct inode inode;
	ssize_t size;
	int r;

	if (inode_read(fs, orphan, &inode) < 0 || !(inode.flags & INODE_LINKABLE) ||
	    inode.entries == 0)
		return 0;

	r = dirent_find(&location, fs, &fs->live, orphan, NAME_IN_STAGING);
	if (r < 0 || location.slot < 0)
		return r;

	r = inode_read(fs, dirent_ino(&location), &inode);
	if (r < 0 || !buffer_extend(&list, inode.size))
		return r ?: -ENOMEM;

	size = fs_read(fs, dirent_ino(&location), 0, list.size, list.data);
	if (size < 0)
		return (int)size;
	return tell_list(fs, &(struct fs_kernel){ .invalidate = invalidate, .context = context },
			 slice_of(list.data, (size_t)size));
}
