/* The calls of a storage, with each stub standing in for its file. */
#include "remote/fetch/tier_private.h"

static struct tier *tier_of(struct lsm_storage *st)
{
	return container_of(st, struct tier, storage);
}

static bool may_be_evicted(const char *name, struct file_identity *ret)
{
	return file_name_parse(name, &ret->kind, &ret->number) &&
	       (ret->kind == FILE_SEGMENT || ret->kind == FILE_PACK);
}

static int tier_open(struct lsm_storage *st, const char *name, enum open_mode mode,
		     struct file **ret)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct tier *tier = tier_of(st);
	struct file_identity file;
	struct stub stub;
	int r = storage_open(tier->directory, name, mode, ret);

	if (r != -ENOENT || mode != OPEN_READ || !may_be_evicted(name, &file))
		return r;

	r = stub_read(tier->directory, file.kind, file.number, &bytes, &stub);
	return r != 0 ? r : object_file_new(&tier->connection.origin, &stub, ret);
}

static int tier_remove_file(struct lsm_storage *st, const char *name)
{
	struct tier *tier = tier_of(st);
	struct file_identity file;
	int own, stub;

	if (!may_be_evicted(name, &file))
		return storage_remove(tier->directory, name);

	stub = storage_remove(tier->directory, stub_name_of(file.kind, file.number).text);
	if (stub < 0 && stub != -ENOENT)
		return stub;

	tier_forget(tier, &file);
	own = storage_remove(tier->directory, name);
	return own == -ENOENT ? stub : own;
}

/* To set an evicted file aside is to keep its stub. */
static int tier_rename(struct lsm_storage *st, const char *from, const char *to)
{
	struct tier *tier = tier_of(st);
	struct file_identity file;
	int r = storage_rename(tier->directory, from, to);

	if (r != -ENOENT || !may_be_evicted(from, &file))
		return r;

	r = storage_rename(tier->directory, stub_name_of(file.kind, file.number).text, to);
	if (r == 0)
		tier_forget(tier, &file);
	return r;
}

static int tier_link(struct lsm_storage *st, const char *name, struct lsm_storage *other)
{
	struct file_identity file;
	int r = storage_link(tier_of(st)->directory, name, other);

	return r == -ENOENT && may_be_evicted(name, &file) ? -EXDEV : r;
}

struct lister {
	struct evicted_set evicted;
	storage_list_fn fn;
	void *context;
};

static int list_local(void *context, const char *name)
{
	const struct lister *lister = context;
	struct file_identity file;

	if (stub_name_parse(name, &file.kind, &file.number) ||
	    (may_be_evicted(name, &file) && evicted_find(&lister->evicted, file.kind, file.number)))
		return 0;
	return lister->fn(lister->context, name);
}

static int tier_list(struct lsm_storage *st, storage_list_fn fn, void *context)
{
	struct lister lister = { .fn = fn, .context = context };
	struct tier *tier = tier_of(st);
	int r = tier_copy_evicted(tier, &lister.evicted);

	if (r == 0)
		r = storage_list(tier->directory, list_local, &lister);
	for (size_t i = 0; i < lister.evicted.count && r >= 0; i++) {
		const struct head_file *file = &lister.evicted.items[i].file;

		r = fn(context, file_name_of(file->kind, file->number).text);
	}
	evicted_release(&lister.evicted);
	return MIN(r, 0);
}

static int tier_sync(struct lsm_storage *st)
{
	return storage_sync(tier_of(st)->directory);
}

static void tier_read_batch(struct lsm_storage *st, struct read_request *requests, size_t count)
{
	int last = 0;

	for (size_t first = 0, end = 0; first < count; first = end) {
		struct read_request *r = &requests[first];

		while (end < count && !is_object_file(requests[end].file))
			end++;
		if (end > first) {
			storage_read_batch(tier_of(st)->directory, r, end - first);
			continue;
		}
		/* One wait for a server that is down is enough. */
		if (last != -EREMOTEIO)
			last = file_readv(r->file, r->offset, r->vectors, r->vector_count);
		r->result = last;
		end++;
	}
}

static int tier_space(struct lsm_storage *st, struct host_space *ret)
{
	return storage_space(tier_of(st)->directory, ret);
}

static int tier_lock(struct lsm_storage *st, bool exclusive)
{
	return storage_lock(tier_of(st)->directory, exclusive);
}

static void tier_unlock(struct lsm_storage *st)
{
	storage_unlock(tier_of(st)->directory);
}

static int tier_check_in_place(struct lsm_storage *st, const char *name, struct file *file)
{
	return storage_check_in_place(tier_of(st)->directory, name, file);
}

UNSHARED static void tier_free(struct lsm_storage *st)
{
	struct tier *tier = tier_of(st);

	connection_release(&tier->connection);
	evicted_release(&tier->evicted);
	evicted_release(&tier->stale_stubs);
	pthread_mutex_destroy(&tier->mutex);
	free(tier);
}

const struct storage_ops tier_storage_ops = {
	.open = tier_open,
	.remove = tier_remove_file,
	.rename = tier_rename,
	.link = tier_link,
	.list = tier_list,
	.sync = tier_sync,
	.read_batch = tier_read_batch,
	.space = tier_space,
	.lock = tier_lock,
	.unlock = tier_unlock,
	.check_in_place = tier_check_in_place,
	.free = tier_free,
};
