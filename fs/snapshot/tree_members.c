#include "snapshot/tree_members.h"

#include "names/cycle_guard.h"

static struct known_directory *slot_of(struct tree_members *tree, uint64_t ino)
{
	return &tree->known[ino % KNOWN_DIRECTORIES];
}

/* Returns 1, 0 for the root or an orphan, or -errno. A base has no name, but knows its branch. */
static int find_parent(const struct fs_view *view, uint64_t directory, uint64_t *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct inode base;
	struct link link;
	int r = first_link(view, directory, &link);

	if (r > 0)
		*ret = link.parent;
	if (r != 0 || !ino_is_hidden(directory))
		return r;

	r = fs_view_get_inode(view, directory, &value, &base);
	if (r <= 0 || !ino_is_visible(base.parent))
		return MIN(r, 0);

	*ret = base.parent;
	return 1;
}

/* Whether the directory is the top or lies below it: 1, 0 or -errno. */
static int climb(struct tree_members *tree, uint64_t directory)
{
	struct cycle_guard guard = { 0 };

	while (directory != tree->top) {
		int r;

		if (slot_of(tree, directory)->ino == directory)
			return slot_of(tree, directory)->is_inside;
		if (cycle_guard_trips(&guard, directory))
			return -EIO;

		r = find_parent(tree->view, directory, &directory);
		if (r <= 0)
			return r;
	}
	return 1;
}

static int note_link(struct tree_members *tree, struct link link, struct membership *membership)
{
	int r = climb(tree, link.parent);

	if (r < 0)
		return r;

	*slot_of(tree, link.parent) = (struct known_directory){ link.parent, r };
	if (r && !membership->inside)
		membership->first = link;
	membership->inside |= r;
	membership->outside |= !r;
	return 0;
}

int tree_members_find(struct tree_members *tree, uint64_t ino, struct membership *ret)
{
	CLEANUP(link_scan_end) struct link_scan scan = { tree->view, .ino = ino };
	struct membership membership = { 0 };
	struct link link;
	uint64_t links = 0;
	int r;

	while ((r = link_scan_next(&scan, &link)) > 0 &&
	       (r = note_link(tree, link, &membership)) == 0)
		links++;
	if (r < 0)
		return r;

	membership.outside |= links == 0;
	*ret = ino == tree->top ? (struct membership){ true, .outside = links > 1 } : membership;
	return 0;
}
