#include "db/aside.h"

#include "env/suffixed.h"
#include "env/whole_file.h"

#define PAGE_BYTES (4 * KIB)

static struct suffixed_name aside_name_of(const struct listed_file *file)
{
	return suffixed_name_of(file_name_of(file->kind, file->number).text, DAMAGED_SUFFIX);
}

/* Opens an empty NAME.damaged, after moving any that holds something to a free name. */
static int open_empty(struct lsm_storage *storage, const struct listed_file *file,
		      struct file **ret)
{
	struct file_name name = file_name_of(file->kind, file->number);
	int r = suffixed_vacate(storage, name.text, DAMAGED_SUFFIX);

	if (r < 0)
		return r;
	return storage_open(storage, aside_name_of(file).text, r > 0 ? OPEN_WRITE : OPEN_CREATE,
			    ret);
}

int aside_condemn(struct lsm_storage *storage, const struct listed_file *file)
{
	CLEANUP(file_closep) struct file *empty = NULL;

	return open_empty(storage, file, &empty);
}

int aside_remember(struct lsm_storage *storage, const struct listed_file *file)
{
	CLEANUP(file_closep) struct file *empty = NULL;
	int r = storage_open(storage, aside_name_of(file).text, OPEN_CREATE, &empty);

	return r == -EEXIST ? 0 : r;
}

int aside_is_condemned(struct lsm_storage *storage, const struct listing *listing,
		       const struct listed_file *file)
{
	uint64_t size = 0;
	int r = listing_has_damaged(listing, file)
			? whole_file_size(storage, aside_name_of(file).text, &size)
			: 0;

	return r <= 0 ? r : size == 0;
}

int aside_or_remove(struct lsm_storage *storage, const struct listing *listing,
		    const struct listed_file *file)
{
	struct file_name name = file_name_of(file->kind, file->number);
	int r = aside_is_condemned(storage, listing, file);

	if (r > 0)
		return storage_rename(storage, name.text, aside_name_of(file).text);
	return r < 0 ? r : storage_remove(storage, name.text);
}

int aside_move(struct lsm_storage *storage, const struct listed_file *file)
{
	return aside_condemn(storage, file)
		       ?: storage_rename(storage, file_name_of(file->kind, file->number).text,
					 aside_name_of(file).text);
}

int aside_forget_missing(struct lsm_storage *storage, const struct listing *listing)
{
	int r = 0;

	for (size_t i = 0; i < listing->damaged_count && r == 0; i++) {
		const struct listed_file *file = &listing->damaged[i];

		if (file->kind == FILE_SEGMENT && !listing_has(listing, file->kind, file->number) &&
		    (r = aside_is_condemned(storage, listing, file)) > 0)
			r = storage_remove(storage, aside_name_of(file).text);
	}
	return r;
}

int aside_copy(struct lsm_storage *storage, const struct listed_file *file)
{
	CLEANUP(file_closep) struct file *from = NULL, *to = NULL;
	uint64_t size = 0;
	int r;

	r = storage_open(storage, file_name_of(file->kind, file->number).text, OPEN_READ, &from);
	if (r == 0)
		r = file_size(from, &size);
	if (r == 0)
		r = open_empty(storage, file, &to);

	for (uint64_t offset = 0; offset < size && r == 0; offset += PAGE_BYTES) {
		size_t part = (size_t)MIN(PAGE_BYTES, size - offset);
		uint8_t page[PAGE_BYTES];

		r = file_read(from, offset, page, part);
		if (r == -EIO)
			memset(page, 0, part);
		if (r == 0 || r == -EIO)
			r = file_write(to, offset, slice_of(page, part));
	}
	return r == 0 ? file_sync(to) : r;
}
