#include "log/value_store.h"

#include "base/lock.h"

#include <assert.h>

struct slot {
	uint32_t segment;
	uint64_t salt;
	struct value_file *file;
};

struct value_store {
	struct cache *cache;
	mutex_t mutex;
	struct slot *slots GUARDED_BY(mutex); /* ascending */
	size_t count GUARDED_BY(mutex);
	size_t capacity GUARDED_BY(mutex);
};

int value_file_new(struct store_file *file, const struct value_file_info *info,
		   struct value_file **ret)
{
	bool segment = info->identity.kind == FILE_SEGMENT;
	struct pack_member self = { (uint32_t)info->identity.number,
				    file_id_salt(&info->identity.id) };
	size_t count = segment ? 1 : info->member_count;
	struct value_file *made = calloc(1, sizeof(*made) + count * sizeof(self));

	if (!made)
		return -ENOMEM;

	made->file = store_file_ref(file);
	made->info = *info;
	made->info.members =
		memcpy(made + 1, segment ? &self : info->members, count * sizeof(self));
	made->info.member_count = count;
	made->committed = !segment;
	made->live = info->payload;
	*ret = made;
	return 0;
}

int value_file_open(struct file_set *files, const struct value_file_info *info,
		    struct value_file **ret)
{
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	int r;

	r = store_file_new(files, &info->identity, info->size, &file);
	if (r < 0)
		return r;

	return value_file_new(file, info, ret);
}

void value_file_free(struct value_file *file)
{
	store_file_unref(file->file);
	free(file->found);
	free(file);
}

int value_store_new(struct cache *cache, struct value_store **ret)
{
	struct value_store *store = calloc(1, sizeof(*store));

	if (!store)
		return -ENOMEM;

	store->cache = cache;
	pthread_mutex_init(&store->mutex, NULL);
	*ret = store;
	return 0;
}

/* True for one slot of each file, the last, so that a walk meets every file once. */
static bool slot_is_last(const struct slot *slot)
{
	const struct value_file_info *info = &slot->file->info;

	return slot->segment == info->members[info->member_count - 1].segment;
}

UNSHARED void value_store_free(struct value_store *store)
{
	for (size_t i = 0; i < store->count; i++)
		if (slot_is_last(&store->slots[i]))
			value_file_free(store->slots[i].file);

	pthread_mutex_destroy(&store->mutex);
	free(store->slots);
	free(store);
}

static size_t slot_search(const struct value_store *store, uint64_t segment) REQUIRES(store->mutex)
{
	size_t low = 0, high = store->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (store->slots[middle].segment < segment)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct slot *slot_find(const struct value_store *store, uint64_t segment)
	REQUIRES(store->mutex)
{
	size_t at = slot_search(store, segment);

	return at < store->count && store->slots[at].segment == segment ? &store->slots[at] : NULL;
}

int value_store_add(struct value_store *store, struct value_file *file)
{
	const struct value_file_info *info = &file->info;
	size_t from, to;
	int r;

	WITH_MUTEX(&store->mutex);
	for (size_t i = 0; i < info->member_count; i++)
		if (slot_find(store, info->members[i].segment))
			return -EUCLEAN;

	r = ARRAY_RESERVE(store->slots, store->capacity, store->count + info->member_count);
	if (r < 0)
		return r;

	/* Merge from the top, which for a new segment moves nothing. */
	from = store->count;
	to = store->count += info->member_count;
	for (size_t i = info->member_count; i-- > 0;) {
		const struct pack_member *member = &info->members[i];

		while (from > 0 && store->slots[from - 1].segment > member->segment)
			store->slots[--to] = store->slots[--from];
		store->slots[--to] = (struct slot){ member->segment, member->salt, file };
	}
	return 0;
}

struct value_file *value_store_segment(struct value_store *store, uint64_t segment)
{
	WITH_MUTEX(&store->mutex);
	const struct slot *slot = slot_find(store, segment);

	return slot && slot->file->info.identity.kind == FILE_SEGMENT ? slot->file : NULL;
}

void value_store_commit(struct value_store *store, struct value_file *file)
{
	WITH_MUTEX(&store->mutex);
	assert(file->info.identity.kind == FILE_SEGMENT);
	file->live = file->info.payload = file->info.size = store_file_size(file->file);
	file->committed = true;
}

static void point_members(struct value_store *store, const struct value_file *of,
			  struct value_file *at) REQUIRES(store->mutex)
{
	for (size_t i = 0; i < of->info.member_count; i++)
		slot_find(store, of->info.members[i].segment)->file = at;
}

void value_store_replace(struct value_store *store, struct value_file *const *old, size_t count,
			 struct value_file *pack)
{
	size_t kept = 0;

	assert(!pack || pack->info.identity.kind == FILE_PACK);

	mutex_lock(&store->mutex);
	for (size_t i = 0; i < count; i++)
		point_members(store, old[i], NULL);
	if (pack)
		point_members(store, pack, pack);
	for (size_t i = 0; i < store->count; i++)
		if (store->slots[i].file)
			store->slots[kept++] = store->slots[i];
	store->count = kept;
	mutex_unlock(&store->mutex);

	for (size_t i = 0; i < count; i++) {
		store_file_retire(old[i]->file);
		value_file_free(old[i]);
	}
}

int value_store_list(struct value_store *store, struct value_file ***ret, size_t *count)
{
	WITH_MUTEX(&store->mutex);
	struct value_file **files = calloc(store->count + 1, sizeof(*files));
	size_t listed = 0;

	if (!files)
		return -ENOMEM;

	for (size_t i = 0; i < store->count; i++)
		if (store->slots[i].file->committed && slot_is_last(&store->slots[i]))
			files[listed++] = store->slots[i].file;

	*ret = files;
	*count = listed;
	return 0;
}

static int compare_with_found(const void *key, const void *item)
{
	const struct address_range *wanted = key;
	const struct found_range *found = item;

	return wanted->start < found->range.start ? -1 : wanted->end > found->range.end;
}

/* Whether a repair has found `range`. */
static bool locate_found(struct value_store *store, struct address_range range, uint64_t *position)
{
	WITH_MUTEX(&store->mutex);
	const struct slot *slot = slot_find(store, address_segment(range.start));
	const struct found_range *found = NULL;

	if (slot && slot->file->found)
		found = bsearch(&range, slot->file->found, slot->file->found_count, sizeof(*found),
				compare_with_found);
	if (found)
		*position = found->position + (range.start - found->range.start);
	return found;
}

int value_store_locate(struct value_store *store, struct address_range range,
		       struct value_location *ret)
{
	struct value_location location = { .position = address_offset(range.start) };
	struct block_ref map = { 0 };
	const struct slot *slot;
	int r;

	mutex_lock(&store->mutex);
	slot = slot_find(store, address_segment(range.start));
	if (slot) {
		location.file = store_file_ref(slot->file->file);
		location.salt = slot->salt;
		location.committed = slot->file->committed;
		map = slot->file->info.map;
	}
	mutex_unlock(&store->mutex);
	if (!location.file)
		return -EUCLEAN;

	if (store_file_identity(location.file)->kind == FILE_PACK) {
		r = address_list_locate(location.file, store->cache, map, range,
					&location.position);
		if (r > 0) {
			location.position += FILE_HEADER_SIZE;
		} else if (!locate_found(store, range, &location.position)) {
			store_file_unref(location.file);
			return r < 0 ? r : -EUCLEAN;
		}
	}
	*ret = location;
	return 0;
}

void value_store_totals(struct value_store *store, uint64_t *files, uint64_t *bytes)
{
	WITH_MUTEX(&store->mutex);
	*files = *bytes = 0;
	for (size_t i = 0; i < store->count; i++) {
		if (slot_is_last(&store->slots[i])) {
			*files += 1;
			*bytes += store_file_size(store->slots[i].file->file);
		}
	}
}

uint64_t value_store_bytes_from(struct value_store *store, uint64_t segment, uint64_t pack)
{
	WITH_MUTEX(&store->mutex);
	uint64_t bytes = 0;

	for (size_t i = 0; i < store->count; i++) {
		const struct value_file *file = store->slots[i].file;
		const struct file_identity *identity = &file->info.identity;

		if (slot_is_last(&store->slots[i]) &&
		    identity->number >= (identity->kind == FILE_SEGMENT ? segment : pack))
			bytes += store_file_size(file->file);
	}
	return bytes;
}
