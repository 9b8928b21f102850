/*
 * Finding and reading the extents of a file.
 *
 * An extent's key holds the offset of its end, so one seek to the first key above an offset
 * finds the extent that covers it, or the next one. Extents never overlap, and a gap between
 * them is a hole. The inode's `data_end`, `data_bytes` and `extent_bound` summarize them, so
 * that a file of one extent needs no iterator.
 *
 * Lost data must never read as zeros: a gap in which an unreadable key may lie, or that ends
 * in a loss mark (keys.h), gives -EIO.
 */
#pragma once

#include "core/view.h"

struct extent {
	uint64_t start, end;
	const struct lsm_value *value; /* valid until the scan moves */
};

/* Zero-initialise it. */
struct extent_scan {
	const struct fs_view *view;
	uint64_t ino;
	uint64_t position, end; /* the bytes that are not yet accounted for */
	uint64_t data_end;
	bool dense, single, has_loss_marks;
	/* Set it to be given a loss mark, as an extent with an empty value, in place of -EIO. */
	bool takes_loss_marks;
	bool continues; /* the iterator stands on the extent that ends at `position` */
	/* Extents that end in [lost_first, lost_last] may be missing. */
	uint64_t lost_first, lost_last;
	struct lsm_iter *iter;
	struct lsm_value only;
};

static inline int inode_check_regular(const struct inode *inode)
{
	if (S_ISREG(inode->mode))
		return 0;
	return S_ISDIR(inode->mode) ? -EISDIR : -EINVAL;
}

/* Whether there is no hole before data_end. */
static inline bool inode_is_dense(const struct inode *inode)
{
	return inode->data_bytes == inode->data_end;
}

/* Prepares to visit the extents that overlap [start, end). It keeps no pointer to `inode`. */
void extent_scan_begin(struct extent_scan *scan, const struct fs_view *view, uint64_t ino,
		       const struct inode *inode, uint64_t start, uint64_t end);

/*
 * Returns 1 with the next extent, whole, or 0 or -errno. What it passes over is
 * certainly a hole: where damage might hide an extent, it gives -EIO.
 */
MUST_CHECK int extent_scan_next(struct extent_scan *scan, struct extent *ret);

/* Goes on at `position`, if that lies ahead. */
void extent_scan_skip(struct extent_scan *scan, uint64_t position);

void extent_scan_end(struct extent_scan *scan);

/*
 * Zeroes the holes of [offset, offset + size) in `buffer` and leaves the rest
 * to `gather`, which the caller must run whatever this returns.
 */
MUST_CHECK int extents_gather(const struct fs_view *view, uint64_t ino, const struct inode *inode,
			      uint64_t offset, size_t size, uint8_t *buffer,
			      struct lsm_gather *gather);
