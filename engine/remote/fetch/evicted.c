#include "remote/fetch/evicted.h"

#include "remote/stub.h"

void evicted_release(struct evicted_set *set)
{
	free(set->items);
	*set = (struct evicted_set){ 0 };
}

struct evicted_file *evicted_find(const struct evicted_set *set, enum file_kind kind,
				  uint64_t number)
{
	struct head_file wanted = { .kind = kind, .number = number };

	if (set->count == 0)
		return NULL;
	return bsearch(&wanted, set->items, set->count, sizeof(*set->items), head_file_compare);
}

struct evicted_file *evicted_add(struct evicted_set *set, enum file_kind kind, uint64_t number)
{
	struct evicted_file added = { .file = { .kind = kind, .number = number } };
	struct evicted_file *at = evicted_find(set, kind, number);

	if (at || ARRAY_RESERVE(set->items, set->capacity, set->count + 1) < 0)
		return at;

	for (at = set->items + set->count++;
	     at > set->items && head_file_compare(at - 1, &added) > 0; at--)
		at[0] = at[-1];
	*at = added;
	return at;
}

void evicted_drop(struct evicted_set *set, struct evicted_file *file)
{
	set->count--;
	memmove(file, file + 1, (size_t)(set->items + set->count - file) * sizeof(*file));
}

struct scan {
	struct evicted_set *stubs, *stale;
};

static int note_stub(void *context, const char *name)
{
	struct evicted_set *set = context;
	struct evicted_file found = { 0 };

	if (!stub_name_parse(name, &found.file.kind, &found.file.number))
		return 0;
	if (ARRAY_RESERVE(set->items, set->capacity, set->count + 1) < 0)
		return -ENOMEM;

	set->items[set->count++] = found;
	return 0;
}

static int note_file(void *context, const char *name)
{
	const struct scan *scan = context;
	struct evicted_file *stub;
	enum file_kind kind;
	uint64_t number;

	if (!file_name_parse(name, &kind, &number) ||
	    !(stub = evicted_find(scan->stubs, kind, number)))
		return 0;

	evicted_drop(scan->stubs, stub);
	return evicted_add(scan->stale, kind, number) ? 0 : -ENOMEM;
}

int evicted_scan(struct lsm_storage *directory, struct evicted_set *ret, struct evicted_set *stale)
{
	int r = storage_list(directory, note_stub, ret);

	if (r < 0 || ret->count == 0)
		return r;

	qsort(ret->items, ret->count, sizeof(*ret->items), head_file_compare);
	return storage_list(directory, note_file, &(struct scan){ ret, stale });
}
