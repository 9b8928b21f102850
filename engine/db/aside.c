#include "db/aside.h"

#include <stdio.h>

#define PAGE_BYTES (4 * KIB)

struct aside_name {
	char text[sizeof(struct file_name) + 24];
};

/* Earlier files of the same name are NAME.1.damaged and so on. */
static struct aside_name aside_name_of(const struct listed_file *file, unsigned earlier)
{
	struct file_name name = file_name_of(file->kind, file->number);
	struct aside_name aside;

	if (earlier == 0)
		snprintf(aside.text, sizeof(aside.text), "%s" DAMAGED_SUFFIX, name.text);
	else
		snprintf(aside.text, sizeof(aside.text), "%s.%u" DAMAGED_SUFFIX, name.text,
			 earlier);
	return aside;
}

/* 1 with its size, or 0 if there is no such file. */
static int find_size(struct lsm_storage *storage, const char *name, uint64_t *ret)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(storage, name, OPEN_READ, &file);

	if (r == 0)
		r = file_size(file, ret);
	return r == 0 ? 1 : r == -ENOENT ? 0 : r;
}

/* Opens an empty NAME.damaged, after moving any that holds something to a free name. */
static int open_empty(struct lsm_storage *storage, const struct listed_file *file,
		      struct file **ret)
{
	struct aside_name name = aside_name_of(file, 0), older = name;
	uint64_t size = 0;
	int r = find_size(storage, name.text, &size);

	if (r > 0 && size == 0)
		return storage_open(storage, name.text, OPEN_WRITE, ret);

	if (r > 0) {
		for (unsigned earlier = 1; r > 0; earlier++) {
			older = aside_name_of(file, earlier);
			r = find_size(storage, older.text, &size);
		}
		if (r == 0)
			r = storage_rename(storage, name.text, older.text);
		if (r == 0)
			r = storage_sync(storage);
	}
	return r < 0 ? r : storage_open(storage, name.text, OPEN_CREATE, ret);
}

int aside_condemn(struct lsm_storage *storage, const struct listed_file *file)
{
	CLEANUP(file_closep) struct file *empty = NULL;

	return open_empty(storage, file, &empty);
}

int aside_remember(struct lsm_storage *storage, const struct listed_file *file)
{
	CLEANUP(file_closep) struct file *empty = NULL;
	int r = storage_open(storage, aside_name_of(file, 0).text, OPEN_CREATE, &empty);

	return r == -EEXIST ? 0 : r;
}

int aside_is_condemned(struct lsm_storage *storage, const struct listing *listing,
		       const struct listed_file *file)
{
	uint64_t size = 0;
	int r = listing_has_damaged(listing, file)
			? find_size(storage, aside_name_of(file, 0).text, &size)
			: 0;

	return r <= 0 ? r : size == 0;
}

int aside_or_remove(struct lsm_storage *storage, const struct listing *listing,
		    const struct listed_file *file)
{
	struct file_name name = file_name_of(file->kind, file->number);
	int r = aside_is_condemned(storage, listing, file);

	if (r > 0)
		return storage_rename(storage, name.text, aside_name_of(file, 0).text);
	return r < 0 ? r : storage_remove(storage, name.text);
}

int aside_move(struct lsm_storage *storage, const struct listed_file *file)
{
	return aside_condemn(storage, file)
		       ?: storage_rename(storage, file_name_of(file->kind, file->number).text,
					 aside_name_of(file, 0).text);
}

int aside_forget_missing(struct lsm_storage *storage, const struct listing *listing)
{
	int r = 0;

	for (size_t i = 0; i < listing->damaged_count && r == 0; i++) {
		const struct listed_file *file = &listing->damaged[i];

		if (file->kind == FILE_SEGMENT && !listing_has(listing, file->kind, file->number) &&
		    (r = aside_is_condemned(storage, listing, file)) > 0)
			r = storage_remove(storage, aside_name_of(file, 0).text);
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
