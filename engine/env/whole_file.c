#include "env/whole_file.h"

#include <limits.h>
#include <stdio.h>

int whole_file_size(struct lsm_storage *storage, const char *name, uint64_t *ret)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(storage, name, OPEN_READ, &file) ?: file_size(file, ret);

	return r == -ENOENT ? 0 : r ?: 1;
}

int whole_file_remove(struct lsm_storage *storage, const char *name)
{
	int r = storage_remove(storage, name);

	return r == -ENOENT ? 0 : r;
}

int whole_file_read(struct lsm_storage *storage, const char *name, uint64_t size_max,
		    struct buffer *ret)
{
	CLEANUP(file_closep) struct file *file = NULL;
	uint64_t size = 0;
	int r = storage_open(storage, name, OPEN_READ, &file);

	if (r == 0)
		r = file_size(file, &size);
	if (r != 0)
		return r;
	if (size > size_max)
		return -EUCLEAN;

	buffer_clear(ret);
	if (!buffer_extend(ret, (size_t)size))
		return -ENOMEM;
	return file_read(file, 0, ret->data, ret->size);
}

static int fill(struct space *space, struct file *file, struct slice bytes)
{
	struct iovec vector = iovec_of(bytes);
	int r = 0;

	if (bytes.size > 0)
		r = space ? space_append(space, file, 0, &vector, 1, SPACE_MAINTENANCE, NULL)
			  : file_write(file, 0, bytes);
	if (r != 0)
		return r;

	r = file_sync(file);
	if (space)
		space_subtract(space, bytes.size);
	return r;
}

int whole_file_write(struct lsm_storage *storage, struct space *space, const char *name,
		     struct slice bytes)
{
	struct file *file = NULL;
	int r = whole_file_remove(storage, name);

	if (r == 0)
		r = space ? space_create(space, name, SPACE_MAINTENANCE, &file)
			  : storage_open(storage, name, OPEN_CREATE, &file);
	if (r != 0)
		return r;

	r = fill(space, file, bytes);
	file_close(file);
	/* What stays even so fails its checksum, or is whole. */
	if (r < 0 && storage_remove(storage, name) < 0)
		return r == -ENOSPC ? -EIO : r;
	return r;
}

int whole_file_replace(struct lsm_storage *storage, struct space *space, const char *name,
		       struct slice bytes)
{
	char temporary[NAME_MAX + 1];
	int r;

	snprintf(temporary, sizeof(temporary), "%s" REPLACEMENT_SUFFIX, name);
	r = whole_file_write(storage, space, temporary, bytes);
	return r < 0 ? r : storage_rename(storage, temporary, name);
}
