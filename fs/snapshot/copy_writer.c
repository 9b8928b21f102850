#include "snapshot/copy_writer.h"

#include "format/dir_bucket.h"
#include "lsm_share.h"

#include <assert.h>

/* Other writers wait while a batch is applied, so it is kept to about a millisecond. */
#define BATCH_KEYS_MAX 4096
/* Of values that are not in the log, and so are copied. A batch ends once it has passed this. */
#define BATCH_BYTES_MAX MIB
/* Two references and a checksum take about as much as two copies of anything smaller. */
#define SHARED_SIZE_MIN 64

static const struct copy_batch *first_of(const struct copy_writer *writer)
{
	return writer->queue.filling->copies;
}

static const struct copy_batch *end_of(const struct copy_writer *writer)
{
	return writer->queue.filling->copies + writer->queue.filling->count;
}

void copy_writer_init(struct copy_writer *writer, struct fs *fs)
{
	*writer = (struct copy_writer){ .fs = fs };
	copy_queue_init(&writer->queue, fs);
}

int copy_writer_add_copy(struct copy_writer *writer, uint64_t offset)
{
	return copy_queue_add_copy(&writer->queue, offset);
}

void copy_writer_release(struct copy_writer *writer)
{
	copy_queue_release(&writer->queue);
	buffer_release(&writer->record);
}

bool copy_writer_is_full(const struct copy_writer *writer)
{
	return writer->queue.filling->keys >= BATCH_KEYS_MAX ||
	       writer->queue.filling->copied_bytes >= BATCH_BYTES_MAX;
}

static struct buffer *empty_record(struct copy_writer *writer)
{
	writer->out_of_memory |= writer->record.failed;
	buffer_clear(&writer->record);
	return &writer->record;
}

static void put(const struct copy_batch *copy, struct fs_key key, struct slice value)
{
	lsm_batch_put(copy->batch, key.tree, key.bytes, key.size, value.data, value.size);
}

static void count_key(struct copy_writer *writer, size_t copied_bytes)
{
	writer->queue.filling->keys++;
	writer->queue.filling->copied_bytes += copied_bytes;
}

static int end_batches(struct copy_writer *writer)
{
	writer->queue.filling->added = writer->added;
	writer->added = (struct counters){ 0 };
	return writer->out_of_memory || writer->record.failed ? -ENOMEM : 0;
}

int copy_writer_flush(struct copy_writer *writer)
{
	return end_batches(writer) ?: copy_queue_flush(&writer->queue);
}

int copy_writer_start_flush(struct copy_writer *writer)
{
	return end_batches(writer) ?: copy_queue_start_flush(&writer->queue);
}

void copy_writer_put_inode(struct copy_writer *writer, uint64_t ino, const struct inode *inode)
{
	for (const struct copy_batch *copy = first_of(writer); copy < end_of(writer); copy++) {
		/* Only a directory's record has a number in it. */
		if (copy == first_of(writer) || S_ISDIR(inode->mode)) {
			struct inode shifted = *inode;

			shifted.parent += inode->links > 0 ? copy->offset : 0;
			inode_encode(&shifted, empty_record(writer));
		}
		put(copy, key_of_kind(ino + copy->offset, KEY_INODE),
		    buffer_slice(&writer->record));
	}
	count_key(writer, writer->record.size);
}

void copy_writer_put_orphan(struct copy_writer *writer, uint64_t ino)
{
	for (const struct copy_batch *copy = first_of(writer); copy < end_of(writer); copy++)
		put(copy, key_of_orphan(ino + copy->offset), slice_of("", 0));
	writer->queue.filling->orphans++;
}

void copy_writer_put_link(struct copy_writer *writer, uint64_t ino, uint64_t parent,
			  uint32_t cookie)
{
	for (const struct copy_batch *copy = first_of(writer); copy < end_of(writer); copy++)
		put(copy, key_of_link(ino + copy->offset, parent + copy->offset, cookie),
		    slice_of("", 0));
	count_key(writer, 0);
}

static void shift_entries(struct dir_bucket *bucket, uint64_t offset)
{
	for (unsigned slot = 0; slot < DIR_BUCKET_SLOTS; slot++)
		if (bucket->slots[slot].ino != 0)
			bucket->slots[slot].ino += offset;
}

void copy_writer_put_bucket(struct copy_writer *writer, uint64_t directory, uint32_t hash,
			    const struct dir_bucket *bucket)
{
	for (const struct copy_batch *copy = first_of(writer); copy < end_of(writer); copy++) {
		struct dir_bucket shifted = *bucket;

		shift_entries(&shifted, copy->offset);
		dir_bucket_encode(&shifted, empty_record(writer));
		put(copy, key_of_dir_bucket(directory + copy->offset, hash),
		    buffer_slice(&writer->record));
	}
	count_key(writer, writer->record.size);
}

void copy_writer_put_xattr(struct copy_writer *writer, uint64_t ino, struct slice name,
			   const struct lsm_value *value)
{
	for (const struct copy_batch *copy = first_of(writer); copy < end_of(writer); copy++) {
		struct xattr_key key = key_of_xattr(ino + copy->offset, name);

		lsm_batch_put_part(copy->batch, TREE_META, key.bytes, key.size, value, 0,
				   value->size);
	}
	count_key(writer, value->data ? value->size : 0);
}

/* The room is taken once and for all, so what a batch has borrowed never moves. */
static void put_in_log(struct copy_writer *writer, struct fs_key key, const struct lsm_value *value)
{
	struct buffer *kept = &writer->queue.filling->small_data;

	if (kept->capacity == 0 && !buffer_reserve(kept, BATCH_BYTES_MAX + LSM_INLINE_MAX)) {
		writer->out_of_memory = true;
		return;
	}

	assert(value->size <= kept->capacity - kept->size);
	buffer_append(kept, slice_of_value(value));
	lsm_batch_put_raw(first_of(writer)->batch, key.tree, key.bytes, key.size,
			  kept->data + kept->size - value->size, value->size);
}

void copy_writer_put_extent(struct copy_writer *writer, uint64_t ino, uint64_t end,
			    const struct lsm_value *value)
{
	struct copy_batches *batches = writer->queue.filling;
	struct fs_key key = key_of_extent(ino + first_of(writer)->offset, end);

	assert(!copy_writer_is_full(writer));
	count_key(writer, value->data ? value->size : 0);
	if (batches->count > 1 && value->data && value->size >= SHARED_SIZE_MIN)
		put_in_log(writer, key, value);
	else
		copy_batch_share(first_of(writer), key, value);
	if (batches->count == 1)
		return;

	if (ARRAY_RESERVE(batches->extents, batches->extent_capacity, batches->extent_count + 1) <
	    0)
		writer->out_of_memory = true;
	else
		batches->extents[batches->extent_count++] = key;
}

int copy_writer_get_inode(const struct copy_writer *writer, uint64_t ino, struct lsm_value *value,
			  struct inode *ret)
{
	int r = fs_view_get_inode(&writer->fs->live, ino + first_of(writer)->offset, value, ret);

	return r == 0 ? -EIO : MIN(r, 0);
}

int copy_writer_get_bucket(const struct copy_writer *writer, uint64_t directory, uint32_t hash,
			   struct lsm_value *value, struct dir_bucket *ret)
{
	uint64_t offset = first_of(writer)->offset;
	int r = fs_view_get(&writer->fs->live, key_of_dir_bucket(directory + offset, hash), value);

	if (r < 0)
		return r;

	*ret = (struct dir_bucket){ 0 };
	if (r > 0 && dir_bucket_decode(slice_of_value(value), ret) < 0)
		return -EIO;

	shift_entries(ret, -offset);
	return 0;
}
