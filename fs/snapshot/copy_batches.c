#include "snapshot/copy_batches.h"

#include "base/codec.h"
#include "core/txn.h"
#include "snapshot/key_reader.h"

#include <assert.h>

int copy_batches_add_copy(struct copy_batches *batches, struct fs *fs, uint64_t offset)
{
	struct copy_batch *copy = &batches->copies[batches->count];
	int r;

	assert(batches->count < ARRAY_SIZE(batches->copies));
	r = engine_result(lsm_batch_new(fs->live.db, &copy->batch));
	copy->offset = offset;
	batches->count += r == 0;
	return r;
}

void copy_batches_release(struct copy_batches *batches)
{
	for (unsigned i = 0; i < batches->count; i++)
		lsm_batch_free(batches->copies[i].batch);
	buffer_release(&batches->small_data);
	free(batches->extents);
}

/* No path leads to these changes yet, so they may wait in the log's buffer for the last batch. */
static int write_batch(const struct copy_batches *batches, struct fs *fs, struct lsm_batch *batch)
{
	const struct lsm_write_options buffered = { .durability = LSM_DURABILITY_BUFFER };
	CLEANUP(buffer_release) struct buffer record = { 0 };
	struct fs_key key = key_of_kind(0, KEY_COUNTERS);
	uint64_t reaped = fs->reaped;
	int r;

	counters_encode(&batches->added, &record);
	if (record.failed)
		return -ENOMEM;

	lsm_batch_merge(batch, key.tree, key.bytes, key.size, record.data, record.size);
	r = lsm_write(fs->live.db, batch, &buffered);
	if (r == -ENOSPC && txn_make_room(fs, reaped))
		r = lsm_write(fs->live.db, batch, &buffered);
	if (r < 0)
		return engine_result(r);

	fs->inodes += batches->added.inodes;
	fs->orphans += batches->orphans;
	return 0;
}

/* Gives the second copy the extents that the first has just been written with. */
static int mirror_extents(struct copy_batches *batches, struct fs *fs)
{
	CLEANUP(key_reader_release) struct key_reader first = { .view = &fs->live };
	uint64_t distance = batches->copies[1].offset - batches->copies[0].offset;

	for (size_t i = 0; i < batches->extent_count; i++) {
		struct fs_key key = batches->extents[i];
		const struct lsm_value *value;
		int r = key_reader_find(&first, key, &value);

		if (r <= 0)
			return r ?: -EIO;

		store_be64(key.bytes, load_be64(key.bytes) + distance);
		copy_batch_share(&batches->copies[1], key, value);
	}
	return 0;
}

int copy_batches_write(struct copy_batches *batches, struct fs *fs)
{
	int r = write_batch(batches, fs, batches->copies[0].batch);

	if (r == 0 && batches->count > 1)
		r = mirror_extents(batches, fs)
			    ?: write_batch(batches, fs, batches->copies[1].batch);
	if (r < 0)
		return r;

	batches->keys = batches->copied_bytes = batches->extent_count = batches->orphans = 0;
	buffer_clear(&batches->small_data);
	return 0;
}
