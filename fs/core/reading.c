#include "core/reading.h"

static int pin(struct reading *reading, struct fs *fs, uint64_t ino)
{
	reading->fs = fs;
	reading->view = *view_of_inode(fs, ino);
	return nodes_pin(fs->nodes, &reading->view, ino, &reading->node);
}

static int copy_locked(struct reading *reading)
{
	if (reading->node->state != NODE_PRESENT)
		return -ESTALE;

	reading->inode = reading->node->inode;
	return 0;
}

int reading_begin(struct reading *reading, struct fs *fs, uint64_t ino)
{
	int r = pin(reading, fs, ino);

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
	int r = pin(reading, fs, ino);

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
}
