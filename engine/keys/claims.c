#include "keys/claims.h"

#include "env/file_name.h"
#include "format/header.h"

/* 1, or 0 if the header cannot be read, which is for the open to report. */
static int read_key_id(struct lsm_storage *storage, const char *name, uint64_t *ret)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct file_header header = { 0 };
	int r = storage_open(storage, name, OPEN_READ, &file)
			?: file_header_read(file, NULL, &header);

	if (r < 0 && !error_is_refusal(r))
		return r == -ENOMEM ? r : 0;

	*ret = header.key_id;
	return 1;
}

int claims_read(struct lsm_storage *storage, struct claims *ret)
{
	*ret = (struct claims){ 0 };
	for (uint64_t number = 0; number < ARRAY_SIZE(ret->key_ids); number++) {
		uint64_t key_id = 0;
		int r = read_key_id(storage, file_name_of(FILE_MANIFEST, number).text, &key_id);

		if (r < 0)
			return r;
		if (key_id != 0)
			ret->key_ids[ret->count++] = key_id;
		else
			ret->plain |= r > 0;
	}
	return 0;
}

bool claims_include(const struct claims *claims, uint64_t key_id)
{
	for (size_t i = 0; i < claims->count; i++)
		if (claims->key_ids[i] == key_id)
			return true;
	return false;
}

struct search {
	struct lsm_storage *storage;
	bool found;
	uint64_t key_id;
};

static int try_name(void *context, const char *name)
{
	struct search *search = context;
	enum file_kind kind;
	uint64_t number;
	int r;

	if (search->found || !file_name_parse(name, &kind, &number) || kind == FILE_MANIFEST)
		return 0;

	r = read_key_id(search->storage, name, &search->key_id);
	search->found = r > 0;
	return MIN(r, 0);
}

int claims_read_from_data(struct lsm_storage *storage, uint64_t *key_id)
{
	struct search search = { .storage = storage };
	int r = storage_list(storage, try_name, &search);

	if (r == 0)
		*key_id = search.key_id;
	return r;
}
