/* The requests that read a file's data or its layout. */
#include "attr/atime.h"
#include "core/reading.h"
#include "extent/scan.h"

#include <unistd.h>

static int begin_file(struct reading *reading, struct fs *fs, uint64_t ino)
{
	int r = reading_begin_nowait(reading, fs, ino);

	return r < 0 ? r : inode_check_regular(&reading->inode);
}

/* Ends the reading before the data is fetched: the gather pins all that it needs. */
static int fetch(struct reading *reading, uint64_t offset, size_t size, void *buffer)
{
	struct fs *fs = reading->fs;
	struct workspace *work;
	int r, fetched;

	r = workspace_take(&fs->workspaces, fs->live.db, &work);
	if (r < 0)
		return r;

	r = extents_gather(&reading->view, reading->ino, &reading->inode, offset, size, buffer,
			   work->gather);
	reading_end(reading);
	fetched = engine_result(lsm_gather_run(work->gather));
	workspace_return(&fs->workspaces, work);
	return r < 0 ? r : fetched;
}

ssize_t fs_read(struct fs *fs, uint64_t ino, uint64_t offset, size_t size, void *buffer)
{
	CLEANUP(reading_end) struct reading reading = { 0 };
	uint64_t file_size;
	int r = begin_file(&reading, fs, ino);

	if (r < 0 || size == 0)
		return r;

	file_size = reading.inode.size;
	size = offset < file_size ? MIN(size, file_size - offset) : 0;
	if (size > 0)
		r = fetch(&reading, offset, size, buffer);
	if (r < 0)
		return r;

	reading_end(&reading);
	atime_update(fs, ino, &reading.inode);
	return (ssize_t)size;
}

static int64_t seek_data(struct extent_scan *scan, uint64_t offset)
{
	struct extent extent;
	int r = extent_scan_next(scan, &extent);

	if (r <= 0)
		return r < 0 ? r : -ENXIO;
	return (int64_t)MAX(extent.start, offset);
}

static int64_t seek_hole(struct extent_scan *scan, uint64_t offset)
{
	struct extent extent;
	int r;

	while ((r = extent_scan_next(scan, &extent)) > 0 && extent.start <= offset)
		offset = extent.end;
	return r < 0 ? r : (int64_t)offset;
}

int64_t fs_seek(struct fs *fs, uint64_t ino, uint64_t offset, int whence)
{
	CLEANUP(reading_end) struct reading reading = { 0 };
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	const struct inode *inode = &reading.inode;
	int r;

	if (whence != SEEK_DATA && whence != SEEK_HOLE)
		return -EINVAL;

	r = begin_file(&reading, fs, ino);
	if (r < 0)
		return r;
	if (offset >= inode->size)
		return -ENXIO;
	if (inode_is_dense(inode) && offset < inode->data_end)
		return (int64_t)(whence == SEEK_DATA ? offset : inode->data_end);

	extent_scan_begin(&scan, &reading.view, reading.ino, inode, offset, inode->size);
	return whence == SEEK_DATA ? seek_data(&scan, offset) : seek_hole(&scan, offset);
}
