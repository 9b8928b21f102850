#include "db/listing.h"

#include "manifest/manifest.h"

static int compare_files(const void *left, const void *right)
{
	const struct listed_file *a = left, *b = right;

	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

static int note_name(void *context, const char *name)
{
	struct listing *listing = context;
	struct listed_file file;

	if (strcmp(name, MANIFEST_TEMPORARY_NAME) == 0) {
		listing->has_temporary = true;
	} else if (strcmp(name, UNFINISHED_NAME) == 0) {
		listing->unfinished = true;
	} else if (!file_name_parse(name, &file.kind, &file.number) ||
		   file.number >= UINT64_C(1) << 62 ||
		   (file.kind == FILE_SEGMENT && file.number >= UINT32_MAX)) {
		/* A file system of the store's own comes with a lost+found. */
		listing->has_foreign |= strcmp(name, "lost+found") != 0;
	} else if (file.kind != FILE_MANIFEST) {
		if (ARRAY_RESERVE(listing->files, listing->capacity, listing->count + 1) < 0)
			return -ENOMEM;
		listing->files[listing->count++] = file;
	}
	return 0;
}

int listing_read(struct lsm_storage *storage, struct listing *ret)
{
	int r = storage_list(storage, note_name, ret);

	if (ret->count > 0)
		qsort(ret->files, ret->count, sizeof(*ret->files), compare_files);
	return r;
}

void listing_release(struct listing *listing)
{
	free(listing->files);
}

bool listing_has(const struct listing *listing, enum file_kind kind, uint64_t number)
{
	struct listed_file wanted = { kind, number };

	return listing->count > 0 &&
	       bsearch(&wanted, listing->files, listing->count, sizeof(wanted), compare_files);
}
