#include "core/reading.h"

static int pin(struct reading *reading, struct fs *fs, uint64_t ino)
{
	reading->fs = fs;
	reading->view = fs->live;
	reading->ino = ino;
	return nodes_pin(fs->nodes, &reading->view, ino, &reading->node);
}

static int copy_locked(struct reading *reading)
{
	if (reading->node->state != NODE_PRESENT)
		return -ESTALE;

	reading->inode = reading->node->inode;
	return 0;
}

static int begin_frozen(struct reading *reading, struct fs *fs, uint64_t ino)
{
	int r;

	reading->fs = fs;
	reading->view = fs->live;
	reading->ino = ino_stored(ino);
	if (ino == FS_SNAPSHOTS_INO) {
		reading->inode = snapshots_directory(fs);
		return 0;
	}

	r = snapshot_pin(fs, ino / FS_INO_LIMIT, &reading->named);
	if (r < 0)
		return r;

	reading->view = reading->named->view;
	r = fs_view_get_inode(&reading->view, reading->ino, &reading->record, &reading->inode);
	if (r < 0)
		return r;
	return r > 0 && reading->inode.links > 0 ? 0 : -ESTALE;
}

int inode_read_frozen(struct fs *fs, uint64_t ino, struct inode *ret)
{
	CLEANUP(reading_end) struct reading reading = { 0 };
	int r = begin_frozen(&reading, fs, ino);

	if (r >= 0)
		*ret = reading.inode;
	return r;
}

int reading_begin(struct reading *reading, struct fs *fs, uint64_t ino)
{
	int r;

	if (ino_is_frozen(ino))
		return begin_frozen(reading, fs, ino);

	r = pin(reading, fs, ino);
	if (r < 0)
		return r;

	pthread_rwlock_rdlock(&reading->node->lock);
	return copy_locked(reading);
}

static int begin_in_snapshot(struct reading *reading, uint64_t ino)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	int r = engine_result(lsm_snapshot_new(reading->view.db, &reading->snapshot));

	if (r < 0)
		return r;

	reading->view.snapshot = reading->snapshot;
	r = fs_view_get_inode(&reading->view, ino, &value, &reading->inode);
	if (r <= 0)
		return r < 0 ? r : -ESTALE;
	return 0;
}

int reading_begin_nowait(struct reading *reading, struct fs *fs, uint64_t ino)
{
	int r;

	if (ino_is_frozen(ino))
		return begin_frozen(reading, fs, ino);

	r = pin(reading, fs, ino);
	if (r < 0)
		return r;
	if (pthread_rwlock_tryrdlock(&reading->node->lock) == 0)
		return copy_locked(reading);

	nodes_unpin(fs->nodes, TAKE(reading->node));
	return begin_in_snapshot(reading, ino);
}

void reading_end(struct reading *reading)
{
	if (reading->node) {
		pthread_rwlock_unlock(&reading->node->lock);
		nodes_unpin(reading->fs->nodes, TAKE(reading->node));
	}
	if (reading->snapshot)
		lsm_snapshot_release(TAKE(reading->snapshot));
	if (reading->named) {
		lsm_value_release(&reading->record);
		snapshot_unpin(TAKE(reading->named));
	}
}
