#include "remote/fetch/tier_private.h"

#include "base/lock.h"
#include "env/whole_file.h"

#include <assert.h>

#define STUB_TEMPORARY_SUFFIX STUB_SUFFIX REPLACEMENT_SUFFIX

bool tier_is_evicted(struct tier *tier, const struct file_identity *file)
{
	if (!tier)
		return false;

	WITH_MUTEX(&tier->mutex);
	return evicted_find(&tier->evicted, file->kind, file->number);
}

int tier_copy_evicted(struct tier *tier, struct evicted_set *ret)
{
	WITH_MUTEX(&tier->mutex);
	if (ARRAY_RESERVE(ret->items, ret->capacity, tier->evicted.count + 1) < 0)
		return -ENOMEM;

	for (ret->count = 0; ret->count < tier->evicted.count; ret->count++)
		ret->items[ret->count] = tier->evicted.items[ret->count];
	return 0;
}

void tier_forget(struct tier *tier, const struct file_identity *file)
{
	WITH_MUTEX(&tier->mutex);
	struct evicted_file *evicted = evicted_find(&tier->evicted, file->kind, file->number);

	if (evicted) {
		tier->evicted_bytes -= evicted->file.size;
		evicted_drop(&tier->evicted, evicted);
	}
}

/* ---- Setting up and taking down ---- */

UNSHARED int tier_insert(struct env *env, const struct lsm_remote_options *options,
			 struct tier **ret)
{
	struct tier *tier = calloc(1, sizeof(*tier));
	int r;

	if (!tier)
		return -ENOMEM;

	tier->storage.ops = &tier_storage_ops;
	tier->directory = env->storage;
	pthread_mutex_init(&tier->mutex, NULL);
	connection_init(&tier->connection, env, options);
	r = evicted_scan(tier->directory, &tier->evicted, &tier->stale_stubs);
	if (r < 0 || (tier->evicted.count + tier->stale_stubs.count == 0 &&
		      options->local_size == 0 && !options->changeable)) {
		storage_free(&tier->storage);
		*ret = NULL;
		return r;
	}
	env->storage = &tier->storage;
	*ret = tier;
	return 0;
}

void tier_remove(struct tier *tier)
{
	assert(tier->connection.env->storage == &tier->storage);
	tier->connection.env->storage = tier->directory;
	storage_free(&tier->storage);
}

static int remove_leftover(void *directory, const char *name)
{
	const char *suffix = strstr(name, STUB_TEMPORARY_SUFFIX);

	if (strcmp(name, CACHE_FILE_NAME) == 0 ||
	    (suffix && strcmp(suffix, STUB_TEMPORARY_SUFFIX) == 0))
		return whole_file_remove(directory, name);
	return 0;
}

int tier_start_writing(struct tier *tier)
{
	int r = storage_list(tier->directory, remove_leftover, tier->directory);

	for (size_t i = 0; i < tier->stale_stubs.count && r == 0; i++) {
		const struct head_file *file = &tier->stale_stubs.items[i].file;

		r = whole_file_remove(tier->directory, stub_name_of(file->kind, file->number).text);
	}
	return r;
}

struct connection *tier_connection(struct tier *tier)
{
	return &tier->connection;
}

/* ---- Evicted files ---- */

void tier_note_size(struct tier *tier, const struct file_identity *file, uint64_t size)
{
	struct evicted_file *evicted;

	if (!tier)
		return;

	WITH_MUTEX(&tier->mutex);
	evicted = evicted_find(&tier->evicted, file->kind, file->number);
	if (evicted) {
		evicted->file.size = size;
		tier->evicted_bytes += size;
	}
}

uint64_t tier_evicted_files(struct tier *tier)
{
	if (!tier)
		return 0;

	WITH_MUTEX(&tier->mutex);
	return tier->evicted.count;
}

uint64_t tier_evicted_bytes(struct tier *tier)
{
	return tier ? atomic_load_explicit(&tier->evicted_bytes, memory_order_relaxed) : 0;
}

void tier_report(struct tier *tier, struct lsm_remote_status *status)
{
	struct lsm_objects *objects;

	if (!tier)
		return;

	objects = tier->connection.objects;
	if (objects)
		objects->ops->traffic(objects, &status->traffic);
	if (tier->connection.cache)
		status->cache_bytes = range_cache_bytes(tier->connection.cache);

	WITH_MUTEX(&tier->mutex);
	status->evicted_files = tier->evicted.count;
	status->evicted_bytes = tier->evicted_bytes;
}

/* 1, or 0 if it is damaged or was removed meanwhile. */
static int load_stub(struct tier *tier, const struct head_file *file, struct buffer *bytes,
		     struct stub *ret)
{
	int r = stub_read(tier->directory, file->kind, file->number, bytes, ret);

	if (r == -EUCLEAN || r == -ENOENT)
		return 0;
	return r < 0 ? r : r == 0;
}

int tier_find_remote(struct tier *tier, struct file_id *ret)
{
	CLEANUP(evicted_release) struct evicted_set set = { 0 };
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct stub stub = { 0 };
	int r = tier_copy_evicted(tier, &set);
	bool met_bad_sector = false;

	for (size_t i = 0; i < set.count && (r == 0 || r == -EIO); i++) {
		r = load_stub(tier, &set.items[i].file, &bytes, &stub);
		met_bad_sector |= r == -EIO;
	}
	if (r > 0)
		*ret = stub.remote;
	return r == 0 && met_bad_sector ? -EIO : r;
}

static int note_evicted(struct tier *tier, struct store_file *file, const struct object_ref *object)
{
	const struct file_identity *identity = store_file_identity(file);

	WITH_MUTEX(&tier->mutex);
	struct evicted_file *evicted =
		evicted_add(&tier->evicted, identity->kind, identity->number);

	if (!evicted)
		return -ENOMEM;

	tier->evicted_bytes += store_file_size(file) - evicted->file.size;
	evicted->file.size = store_file_size(file);
	evicted->file.object = *object;
	evicted->has_object = true;
	return 0;
}

int tier_evict(struct tier *tier, struct store_file *file, const struct object_ref *object)
{
	const struct file_identity *identity = store_file_identity(file);
	int r;

	assert(identity->kind == FILE_SEGMENT || identity->kind == FILE_PACK);
	r = note_evicted(tier, file, object);
	if (r == 0)
		r = whole_file_remove(tier->directory,
				      file_name_of(identity->kind, identity->number).text);
	store_file_reopen(file);
	return r;
}

static int find_object(struct tier *tier, const struct file_identity *file, struct object_ref *ret)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct evicted_file copy = { .file = { .kind = file->kind, .number = file->number } };
	struct evicted_file *evicted;
	struct stub stub = { 0 };
	int r;

	mutex_lock(&tier->mutex);
	evicted = evicted_find(&tier->evicted, file->kind, file->number);
	if (evicted)
		copy = *evicted;
	mutex_unlock(&tier->mutex);

	r = copy.has_object ? 1 : load_stub(tier, &copy.file, &bytes, &stub);
	if (r <= 0)
		return r;
	*ret = copy.has_object ? copy.file.object : stub.file.object;

	WITH_MUTEX(&tier->mutex);
	evicted = evicted_find(&tier->evicted, file->kind, file->number);
	if (evicted && !evicted->has_object) {
		evicted->file.object = *ret;
		evicted->has_object = true;
	}
	return 1;
}

int tier_object_of(struct tier *tier, const struct file_identity *file, struct object_ref *ret)
{
	int r = find_object(tier, file, ret);

	return r == -EIO ? 0 : r;
}

/* An I/O error may pass, and the object that such a stub names must not be deleted meanwhile. */
int tier_objects(struct tier *tier, struct object_ref **ret, size_t *count)
{
	CLEANUP(evicted_release) struct evicted_set set = { 0 };
	CLEANUP(freep) struct object_ref *objects = NULL;
	size_t found = 0;
	int r = tier_copy_evicted(tier, &set);

	if (r != 0)
		return r;
	objects = calloc(set.count + 1, sizeof(*objects));
	if (!objects)
		return -ENOMEM;

	for (size_t i = 0; i < set.count; i++) {
		const struct head_file *file = &set.items[i].file;

		r = find_object(
			tier, &(struct file_identity){ .kind = file->kind, .number = file->number },
			&objects[found]);
		if (r < 0)
			return r;
		found += r > 0;
	}
	qsort(objects, found, sizeof(*objects), object_ref_compare);
	*ret = TAKE(objects);
	*count = found;
	return 0;
}
