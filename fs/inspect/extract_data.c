/* Copies a file's bytes, and works out exactly which of them cannot be had. */
#include "extent/scan.h"
#include "inspect/extract_private.h"

#include <unistd.h>

/* The smallest stretch that the store verifies by itself. */
#define PIECE_SIZE 4096

struct copy {
	struct extraction *x;
	int fd;
	uint64_t ino;
	struct inode inode;
	uint64_t lost_start, lost_end; /* not yet reported, since more may join them */
	uint64_t end;                  /* of the last extent */
	bool failed;
	bool out_of_reach; /* some of its data is, so no more is waited for */
};

static void tell_lost(struct copy *copy)
{
	if (copy->lost_start < copy->lost_end)
		extraction_report(copy->x,
				  (struct fs_extract_problem){
					  FS_EXTRACT_UNREADABLE, .part = "data",
					  .start = copy->lost_start, .end = copy->lost_end,
					  .error = copy->out_of_reach ? -EREMOTEIO : -EIO });
	copy->lost_start = copy->lost_end;
}

static void note_lost(struct copy *copy, uint64_t start, uint64_t end, int error)
{
	if (error == -ENOMEM)
		copy->x->failure = error;
	if (error == -EREMOTEIO && !copy->out_of_reach) {
		tell_lost(copy);
		copy->out_of_reach = true;
	}
	if (start != copy->lost_end) {
		tell_lost(copy);
		copy->lost_start = start;
	}
	copy->lost_end = end;
}

/* Returns the failure of the read. That of the write ends the copy. */
static int copy_part(struct copy *copy, const struct extent *extent, uint64_t start, uint64_t end)
{
	struct extraction *x = copy->x;
	size_t size = (size_t)(end - start);
	size_t offset = (size_t)(start - extent->start);
	int r = copy->out_of_reach ? -EREMOTEIO
				   : lsm_value_read(extent->value, offset, size, x->data);

	for (size_t done = 0; r == 0 && done < size && !copy->failed;) {
		ssize_t written = TEMP_FAILURE_RETRY(
			pwrite(copy->fd, x->data + done, size - done, (off_t)(start + done)));

		copy->failed = !extraction_wrote(x, "data", written);
		done += (size_t)MAX(written, 0);
		x->totals.bytes += (uint64_t)MAX(written, 0);
	}
	return r;
}

static void copy_extent(struct copy *copy, const struct extent *extent, uint64_t position)
{
	uint64_t start = MAX(extent->start, position), end = MIN(extent->end, copy->inode.data_end);
	int whole;

	copy->end = end;
	if (extent->value->size > EXTENT_SIZE_MAX) {
		note_lost(copy, start, end, -EIO);
		return;
	}
	whole = copy_part(copy, extent, start, end);
	if (whole == -EREMOTEIO)
		note_lost(copy, start, end, whole);
	if (whole == 0 || whole == -EREMOTEIO)
		return;

	for (uint64_t at = start, next; at < end; at = next) {
		int r;

		next = MIN(end, at - at % PIECE_SIZE + PIECE_SIZE);
		r = copy_part(copy, extent, at, next);
		if (r < 0)
			note_lost(copy, at, next, r);
	}
}

/* Where the first extent that can be found past `position` starts, or the end of the data. */
static uint64_t find_resumption(struct copy *copy, uint64_t position)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	struct fs_key lower = key_of_extent(copy->ino, position + 1);
	int r = fs_view_scan(&copy->x->view, copy->ino, KEY_EXTENT, &lower, NULL, &iter);

	if (r >= 0)
		r = lsm_iter_first(iter);
	for (; r > 0 || r == -EUCLEAN; r = lsm_iter_next(iter)) {
		struct key_fields fields;
		struct slice key;
		uint64_t size;

		if (r < 0)
			continue;
		key.data = lsm_iter_key(iter, &key.size);
		if (key_parse(TREE_DATA, key, &fields) < 0)
			continue;

		/* One that covers `position` is itself what is wrong. */
		size = lsm_iter_value(iter)->size;
		return MIN(size < fields.end - position ? fields.end - size : fields.end,
			   copy->inode.data_end);
	}
	return copy->inode.data_end;
}

/* Copies from `position` to the end or to the next damage, and returns where to go on. */
static uint64_t copy_stretch(struct copy *copy, uint64_t position)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	struct extent extent;
	uint64_t next;
	int r = 0;

	extent_scan_begin(&scan, &copy->x->view, copy->ino, &copy->inode, position, UINT64_MAX);
	while (!copy->failed && copy->x->failure == 0 &&
	       (r = extent_scan_next(&scan, &extent)) > 0) {
		copy_extent(copy, &extent, position);
		position = extent.end;
		extraction_progress(copy->x);
	}
	if (r >= 0)
		return UINT64_MAX;

	next = find_resumption(copy, position);
	note_lost(copy, position, next, r);
	return next;
}

void extract_data(struct extraction *x, uint64_t ino, const struct inode *inode, int fd)
{
	struct copy copy = { x, fd, ino,
			     .inode = inode ? *inode : (struct inode){ .data_end = FS_SIZE_MAX } };

	for (uint64_t position = 0; position < copy.inode.data_end;)
		position = copy_stretch(&copy, position);
	tell_lost(&copy);

	if (!copy.failed && inode && inode->size != copy.end)
		extraction_wrote(x, "data", ftruncate(fd, (off_t)inode->size));
	else if (!copy.failed && copy.lost_end > 0)
		extraction_wrote(x, "data", ftruncate(fd, (off_t)copy.end));
}
