#include "db/listing.h"

#include "env/health.h"
#include "env/suffixed.h"
#include "keys/slot_files.h"
#include "version/manifest.h"

static int compare_files(const void *left, const void *right)
{
	const struct listed_file *a = left, *b = right;

	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

static bool is_in_range(const struct listed_file *file)
{
	return file->number < (file->kind == FILE_SEGMENT ? UINT32_MAX : UINT64_C(1) << 62);
}

static int note_damaged(struct listing *listing, const char *name)
{
	struct listed_file file = { 0 };

	if (!suffixed_name_parse(name, DAMAGED_SUFFIX, &file.kind, &file.number) ||
	    !is_in_range(&file) || file.kind == FILE_MANIFEST)
		return 0;
	if (ARRAY_RESERVE(listing->damaged, listing->damaged_capacity, listing->damaged_count + 1) <
	    0)
		return -ENOMEM;

	listing->damaged[listing->damaged_count++] = file;
	return 0;
}

static int note_witness(struct listing *listing, const char *name)
{
	struct witness witness;

	if (!witness_parse(name, &witness))
		return 0;
	if (ARRAY_RESERVE(listing->witnesses, listing->witness_capacity,
			  listing->witness_count + 1) < 0)
		return -ENOMEM;

	listing->witnesses[listing->witness_count++] = witness;
	return 0;
}

static int note_parity(struct listing *listing, const struct listed_file *file)
{
	if (ARRAY_RESERVE(listing->parities, listing->parity_capacity, listing->parity_count + 1) <
	    0)
		return -ENOMEM;

	listing->parities[listing->parity_count++] = *file;
	return 0;
}

static int note_name(void *context, const char *name)
{
	struct listing *listing = context;
	struct listed_file file = { 0 };

	if (strcmp(name, MANIFEST_TEMPORARY_NAME) == 0) {
		listing->has_temporary = true;
	} else if (strcmp(name, UNFINISHED_NAME) == 0) {
		listing->unfinished = true;
	} else if (is_slot_file(name) || is_slot_temporary(name)) {
		listing->has_slots |= is_slot_file(name);
	} else if (parity_name_parse(name, &file.kind, &file.number)) {
		listing->has_foreign = true;
		return note_parity(listing, &file);
	} else if (!file_name_parse(name, &file.kind, &file.number) || !is_in_range(&file)) {
		listing->has_healing |= is_healing_name(name);
		/* A file system of the store's own comes with a lost+found. */
		listing->has_foreign |= strcmp(name, "lost+found") != 0;
		return note_damaged(listing, name) ?: note_witness(listing, name);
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
	if (ret->parity_count > 0)
		qsort(ret->parities, ret->parity_count, sizeof(*ret->parities), compare_files);
	return r;
}

void listing_release(struct listing *listing)
{
	free(listing->files);
	free(listing->damaged);
	free(listing->parities);
	free(listing->witnesses);
}

const struct listed_file *listing_find(const struct listing *listing, enum file_kind kind,
				       uint64_t number)
{
	struct listed_file wanted = { .kind = kind, .number = number };

	if (listing->count == 0)
		return NULL;
	return bsearch(&wanted, listing->files, listing->count, sizeof(wanted), compare_files);
}

bool listing_has_parity(const struct listing *listing, enum file_kind kind, uint64_t number)
{
	struct listed_file wanted = { .kind = kind, .number = number };

	return listing->parity_count > 0 &&
	       bsearch(&wanted, listing->parities, listing->parity_count, sizeof(wanted),
		       compare_files);
}

bool listing_has_damaged(const struct listing *listing, const struct listed_file *file)
{
	for (size_t i = 0; i < listing->damaged_count; i++)
		if (compare_files(&listing->damaged[i], file) == 0)
			return true;
	return false;
}
