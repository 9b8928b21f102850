#include "snapshot/same_data.h"

#include "extent/scan.h"

#define WINDOW_SIZE (256 * KIB)
#define NO_DATA UINT64_MAX

struct side {
	const struct fs_view *view;
	struct inode inode;
	struct buffer bytes;
};

static bool find_file(struct side *side, uint64_t ino)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

	return fs_view_get_inode(side->view, ino, &value, &side->inode) > 0 &&
	       S_ISREG(side->inode.mode);
}

/* Lowers `*first` to where the side has data, at or after `offset`. */
static bool seek_data(const struct side *side, uint64_t ino, uint64_t offset, uint64_t *first)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	struct extent extent;
	int r;

	extent_scan_begin(&scan, side->view, ino, &side->inode, offset, FS_SIZE_MAX);
	r = extent_scan_next(&scan, &extent);
	if (r > 0)
		*first = MIN(*first, MAX(extent.start, offset));
	return r >= 0;
}

static bool read_window(struct side *side, uint64_t ino, uint64_t offset, struct lsm_gather *gather)
{
	size_t size = MIN(WINDOW_SIZE, side->inode.size - MIN(offset, side->inode.size));
	int r;

	buffer_clear(&side->bytes);
	if (size == 0 || !buffer_extend(&side->bytes, size))
		return false;

	r = extents_gather(side->view, ino, &side->inode, offset, size, side->bytes.data, gather);
	return lsm_gather_run(gather) >= 0 && r >= 0;
}

static bool compare(struct side *a, struct side *b, uint64_t ino, uint64_t offset,
		    struct lsm_gather *gather)
{
	for (;;) {
		uint64_t first = NO_DATA;

		if (!seek_data(a, ino, offset, &first) || !seek_data(b, ino, offset, &first))
			return false;
		if (first == NO_DATA)
			return true;
		if (!read_window(a, ino, first, gather) || !read_window(b, ino, first, gather) ||
		    !slice_equal(buffer_slice(&a->bytes), buffer_slice(&b->bytes)))
			return false;
		offset = first + a->bytes.size;
	}
}

bool same_data(const struct fs_view *a, const struct fs_view *b, uint64_t ino, uint64_t offset)
{
	struct side left = { .view = a }, right = { .view = b };
	struct lsm_gather *gather = NULL;
	bool same = find_file(&left, ino) && find_file(&right, ino) &&
		    lsm_gather_new(a->db, &gather) >= 0 &&
		    compare(&left, &right, ino, offset, gather);

	lsm_gather_free(gather);
	buffer_release(&left.bytes);
	buffer_release(&right.bytes);
	return same;
}
