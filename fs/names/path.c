#include "names/path.h"

#include "format/dir_bucket.h"
#include "names/cycle_guard.h"

int link_scan_next(struct link_scan *scan, struct link *ret)
{
	bool is_first = !scan->iter;
	struct key_fields key;
	int r = is_first ? fs_view_scan(scan->view, scan->ino, KEY_LINK, NULL, NULL, &scan->iter)
			 : 0;

	if (r < 0)
		return r;

	r = scan_parse(is_first ? lsm_iter_first(scan->iter) : lsm_iter_next(scan->iter),
		       scan->iter, &key);
	if (r > 0)
		*ret = (struct link){ key.parent, key.cookie };
	return r;
}

void link_scan_end(struct link_scan *scan)
{
	lsm_iter_freep(&scan->iter);
}

int first_link(const struct fs_view *view, uint64_t ino, struct link *ret)
{
	CLEANUP(link_scan_end) struct link_scan scan = { view, .ino = ino };

	return link_scan_next(&scan, ret);
}

static void reverse(uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size / 2; i++) {
		uint8_t byte = bytes[i];

		bytes[i] = bytes[size - 1 - i];
		bytes[size - 1 - i] = byte;
	}
}

/* Names are met last first, so the path is built backwards and turned round at the end. */
static int append_backwards(const struct fs_view *view, struct link link, struct buffer *out)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	const struct dir_entry *entry;
	struct dir_bucket bucket;
	size_t start = out->size;
	int r = fs_view_get(view, key_of_dir_bucket(link.parent, link.cookie / DIR_BUCKET_SLOTS),
			    &value);

	if (r < 0)
		return r;
	if (r == 0 || dir_bucket_decode(slice_of_value(&value), &bucket) < 0)
		return -EIO;

	entry = &bucket.slots[link.cookie % DIR_BUCKET_SLOTS];
	if (entry->ino == 0)
		return -EIO;

	buffer_append(out, slice_of_string("/"));
	buffer_append(out, entry->name);
	if (out->failed)
		return -ENOMEM;
	reverse(out->data + start, out->size - start);
	return 0;
}

static int terminate(struct buffer *out)
{
	return buffer_terminate(out) ? 1 : -ENOMEM;
}

int path_of_link(const struct fs_view *view, struct link link, struct buffer *out)
{
	struct cycle_guard guard = { 0 };

	buffer_clear(out);
	for (;;) {
		int r = append_backwards(view, link, out);

		if (r < 0)
			return r;
		if (link.parent == FS_ROOT_INO)
			break;

		if (cycle_guard_trips(&guard, link.parent))
			return -EIO;

		r = first_link(view, link.parent, &link);
		if (r <= 0)
			return r;
	}
	reverse(out->data, out->size);
	return terminate(out);
}

int path_of_inode(const struct fs_view *view, uint64_t ino, struct buffer *out)
{
	struct link link;
	int r;

	if (ino == FS_ROOT_INO)
		return buffer_assign(out, slice_of_string("/")) < 0 ? -ENOMEM : terminate(out);

	r = first_link(view, ino, &link);
	return r <= 0 ? r : path_of_link(view, link, out);
}

/*
 * Returns 1 if the parents of `ino` lead to `goal`, 0 or -errno. If they end in an orphan instead,
 * it sets `orphan_flags` to that one's.
 */
static int climb(const struct fs_view *view, uint64_t ino, uint64_t goal, uint32_t *orphan_flags)
{
	struct cycle_guard guard = { 0 };

	while (ino != goal) {
		CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
		struct inode inode;
		int r = ino == FS_ROOT_INO ? 0 : fs_view_get_inode(view, ino, &value, &inode);

		if (r <= 0 || !S_ISDIR(inode.mode))
			return MIN(r, 0);
		if (inode.links == 0) {
			*orphan_flags = inode.flags;
			return 0;
		}

		if (cycle_guard_trips(&guard, ino))
			return -EIO;
		ino = inode.parent;
	}
	return 1;
}

int directory_is_within(const struct fs_view *view, uint64_t ino, uint64_t ancestor)
{
	uint32_t orphan_flags;

	return climb(view, ino, ancestor, &orphan_flags);
}

int directory_is_attached(const struct fs_view *view, uint64_t ino)
{
	return directory_is_within(view, ino, FS_ROOT_INO);
}

int directory_is_detached(const struct fs_view *view, uint64_t ino)
{
	uint32_t orphan_flags = 0;
	int r = climb(view, ino, FS_ROOT_INO, &orphan_flags);

	return r < 0 ? r : (orphan_flags & INODE_DETACHED) != 0;
}
