/* The side of the memory storage that the engine sees. */
#include "support/storage/memory_state.h"

#include <assert.h>

#define FIRST_LIMIT_BYTES (1024 * GIB)

struct memory_file {
	struct file file;
	struct memory_storage *memory;
	struct memory_inode *inode;
	struct memory_name name;
	bool writable;
	struct list node;
};

static struct memory_file *file_of(struct file *file)
{
	return container_of(file, struct memory_file, file);
}

static int announce(struct memory_storage *memory, enum memory_call_kind kind, const char *name)
{
	return memory_announce(memory, (struct memory_call){ .kind = kind, .name = name }).error;
}

static struct memory_outcome announce_on(const struct memory_file *file, enum memory_call_kind kind,
					 uint64_t offset, uint64_t size)
{
	struct memory_call call = {
		.kind = kind,
		.name = file->name.text,
		.offset = offset,
		.size = size,
	};

	return memory_announce(file->memory, call);
}

/* ---- The host's space, under the mutex ---- */

/* Whether a name, or an earlier descriptor, accounts for the file's bytes. */
static bool counted_elsewhere(const struct memory_file *file)
{
	const struct memory_storage *memory = file->memory;
	const struct memory_entries *names = &memory->directory.current;

	for (size_t i = 0; i < names->count; i++)
		if (names->items[i].inode == file->inode)
			return true;
	for (struct list *node = file->node.prev; node != &memory->open_files; node = node->prev)
		if (container_of(node, struct memory_file, node)->inode == file->inode)
			return true;
	return false;
}

static uint64_t used_bytes(const struct memory_storage *memory)
{
	const struct memory_entries *names = &memory->directory.current;
	uint64_t used = 0;

	for (size_t i = 0; i < names->count; i++)
		used += memory_inode_size(names->items[i].inode);
	list_for_each(node, &memory->open_files) {
		const struct memory_file *file = container_of(node, struct memory_file, node);

		if (!counted_elsewhere(file))
			used += memory_inode_size(file->inode);
	}
	return used;
}

static uint64_t available_bytes(const struct memory_storage *memory)
{
	uint64_t used = used_bytes(memory);

	return memory->limit > used ? memory->limit - used : 0;
}

/* How near to `end` the host lets the file come. */
static uint64_t reachable_end(const struct memory_file *file, uint64_t end)
{
	uint64_t size = memory_inode_size(file->inode), available;

	/* Adding up the files would be most of a write's cost, and nothing comes near 1 TiB. */
	if (end <= size || (file->memory->limit == FIRST_LIMIT_BYTES && end < GIB))
		return end;

	available = available_bytes(file->memory);
	return size + MIN(end - size, available);
}

uint64_t memory_storage_used(struct lsm_storage *st)
{
	WITH_MUTEX(&memory_of(st)->mutex);
	return used_bytes(memory_of(st));
}

/* ---- Files ---- */

static int memory_read(struct file *base, uint64_t offset, const struct iovec *vectors,
		       size_t count)
{
	struct memory_file *file = file_of(base);
	int r;

	WITH_GUARD(file->memory);
	r = announce_on(file, CALL_READ, offset, iovec_total(vectors, count)).error;
	return r < 0 ? r : memory_inode_read(file->inode, offset, vectors, count);
}

static int memory_write(struct file *base, uint64_t offset, const struct iovec *vectors,
			size_t count)
{
	struct memory_file *file = file_of(base);
	uint64_t size = iovec_total(vectors, count), end;
	struct memory_outcome outcome;
	int r;

	WITH_GUARD(file->memory);
	outcome = announce_on(file, CALL_WRITE, offset, size);
	if (!file->writable)
		return -EBADF;
	if (offset > INT64_MAX - size)
		return -EFBIG;

	WITH_MUTEX(&file->memory->mutex);
	end = reachable_end(file, offset + memory_landed(outcome.landing, size));
	end = MAX(end, offset);
	r = memory_inode_write(file->inode, offset, vectors, end - offset);
	if (r < 0 || outcome.error < 0)
		return r < 0 ? r : outcome.error;
	return end < offset + size ? -ENOSPC : 0;
}

static int memory_sync_file(struct file *base)
{
	struct memory_file *file = file_of(base);
	struct memory_outcome outcome;
	int r;

	WITH_GUARD(file->memory);
	outcome = announce_on(file, CALL_SYNC, 0, 0);
	if (outcome.skip_sync)
		return outcome.error;

	/* Held so that an image shows every file at one instant. */
	WITH_MUTEX(&file->memory->mutex);
	r = memory_inode_sync(file->inode, outcome.landing);
	return r < 0 ? r : outcome.error;
}

static void memory_write_back(struct file *base, uint64_t offset, uint64_t size)
{
	/* Any unsynced block may reach the disk at any time, so this changes nothing. */
}

static void memory_drop_cache(struct file *base, uint64_t offset)
{
	struct memory_file *file = file_of(base);

	WITH_GUARD(file->memory);
	WITH_MUTEX(&file->memory->mutex);
	memory_inode_drop_cache(file->inode, offset);
}

static int memory_allocate(struct file *base, uint64_t size)
{
	struct memory_file *file = file_of(base);
	struct memory_outcome outcome;
	uint64_t old_size, end;
	int r;

	WITH_GUARD(file->memory);
	outcome = announce_on(file, CALL_ALLOCATE, 0, size);
	if (!file->writable)
		return -EBADF;

	WITH_MUTEX(&file->memory->mutex);
	old_size = memory_inode_size(file->inode);
	if (size <= old_size)
		return outcome.error;

	end = reachable_end(file, old_size + memory_landed(outcome.landing, size - old_size));
	r = memory_inode_resize(file->inode, end);
	if (r < 0 || outcome.error < 0)
		return r < 0 ? r : outcome.error;
	return end < size ? -ENOSPC : 0;
}

static int memory_truncate(struct file *base, uint64_t size)
{
	struct memory_file *file = file_of(base);
	int r;

	WITH_GUARD(file->memory);
	r = announce_on(file, CALL_TRUNCATE, 0, size).error;
	if (r < 0)
		return r;

	WITH_MUTEX(&file->memory->mutex);
	return file->writable ? memory_inode_resize(file->inode, size) : -EINVAL;
}

static int memory_size(struct file *base, uint64_t *ret)
{
	struct memory_file *file = file_of(base);
	int r;

	WITH_GUARD(file->memory);
	r = announce_on(file, CALL_SIZE, 0, 0).error;
	if (r == 0)
		*ret = memory_inode_size(file->inode);
	return r;
}

static int memory_has_one_name(struct file *base)
{
	return !memory_inode_was_linked(file_of(base)->inode);
}

static void memory_close(struct file *base)
{
	struct memory_file *file = file_of(base);

	WITH_MUTEX(&file->memory->mutex);
	list_remove(&file->node);
	memory_inode_unref(file->inode);
	free(file);
}

static const struct file_ops file_ops = {
	.read = memory_read,
	.write = memory_write,
	.sync = memory_sync_file,
	.write_back = memory_write_back,
	.drop_cache = memory_drop_cache,
	.allocate = memory_allocate,
	.truncate = memory_truncate,
	.size = memory_size,
	.has_one_name = memory_has_one_name,
	.close = memory_close,
};

/* ---- The directory ---- */

static int add_name(struct memory_storage *memory, const char *name, struct memory_inode *inode)
{
	if (memory_directory_find(&memory->directory, name))
		return -EEXIST;
	return inode ? memory_directory_change(&memory->directory, "", name, inode) : -ENOMEM;
}

static int memory_open(struct lsm_storage *st, const char *name, enum open_mode mode,
		       struct file **ret)
{
	struct memory_storage *memory = memory_of(st);
	CLEANUP(freep) struct memory_file *file = NULL;
	struct memory_inode *inode;
	int r;

	WITH_GUARD(memory);
	r = announce(memory, mode == OPEN_CREATE ? CALL_CREATE : CALL_OPEN, name);
	if (r < 0)
		return r;

	file = calloc(1, sizeof(*file));
	if (!file)
		return -ENOMEM;

	WITH_MUTEX(&memory->mutex);
	if (mode == OPEN_CREATE) {
		CLEANUP(memory_inode_unrefp) struct memory_inode *fresh = memory_inode_new();

		r = add_name(memory, name, fresh);
		if (r < 0)
			return r;
	}
	inode = memory_directory_find(&memory->directory, name);
	if (!inode)
		return -ENOENT;

	file->file.ops = &file_ops;
	file->memory = memory;
	file->inode = memory_inode_ref(inode);
	file->writable = mode != OPEN_READ;
	slice_copy_to(slice_of_string(name), file->name.text);
	list_append(&memory->open_files, &file->node);
	*ret = &TAKE(file)->file;
	return 0;
}

static int move_name(struct memory_storage *memory, enum memory_call_kind kind, const char *from,
		     const char *to)
{
	struct memory_inode *inode;
	int r;

	WITH_GUARD(memory);
	r = announce(memory, kind, from);
	if (r < 0)
		return r;

	WITH_MUTEX(&memory->mutex);
	inode = memory_directory_find(&memory->directory, from);
	return inode ? memory_directory_change(&memory->directory, from, to, inode) : -ENOENT;
}

static int memory_remove(struct lsm_storage *st, const char *name)
{
	return move_name(memory_of(st), CALL_REMOVE, name, "");
}

static int memory_rename(struct lsm_storage *st, const char *from, const char *to)
{
	return move_name(memory_of(st), CALL_RENAME, from, to);
}

static struct memory_inode *ref_by_name(struct memory_storage *memory, const char *name)
{
	struct memory_inode *inode;

	WITH_MUTEX(&memory->mutex);
	inode = memory_directory_find(&memory->directory, name);
	return inode ? memory_inode_ref(inode) : NULL;
}

static int memory_link(struct lsm_storage *st, const char *name, struct lsm_storage *other)
{
	CLEANUP(memory_inode_unrefp) struct memory_inode *inode = NULL;
	int r;

	WITH_GUARD(memory_of(st));
	r = announce(memory_of(st), CALL_LINK, name);
	if (r < 0)
		return r;
	if (other->ops != st->ops)
		return -EXDEV;

	inode = ref_by_name(memory_of(st), name);
	if (!inode)
		return -ENOENT;

	memory_inode_note_link(inode);
	WITH_MUTEX(&memory_of(other)->mutex);
	return add_name(memory_of(other), name, inode);
}

static int copy_names(struct memory_storage *memory, struct buffer *out)
{
	const struct memory_entries *names = &memory->directory.current;
	int r;

	WITH_GUARD(memory);
	r = announce(memory, CALL_LIST, "");
	if (r < 0)
		return r;

	WITH_MUTEX(&memory->mutex);
	for (size_t i = 0; i < names->count; i++)
		buffer_append(out, slice_of(names->items[i].to.text, sizeof(struct memory_name)));
	return buffer_status(out);
}

/* `fn` is the engine's: it runs outside the guard, and may call the storage. */
static int memory_list(struct lsm_storage *st, storage_list_fn fn, void *context)
{
	CLEANUP(buffer_release) struct buffer names = { 0 };
	int r = copy_names(memory_of(st), &names);

	for (size_t at = 0; r >= 0 && at < names.size; at += sizeof(struct memory_name))
		r = fn(context, (const char *)names.data + at);
	return MIN(r, 0);
}

static int memory_sync(struct lsm_storage *st)
{
	struct memory_storage *memory = memory_of(st);
	struct memory_call call = { .kind = CALL_SYNC_DIRECTORY, .name = "" };
	struct memory_outcome outcome;
	uint64_t count;
	int r;

	WITH_GUARD(memory);
	outcome = memory_announce(memory, call);
	if (outcome.skip_sync)
		return outcome.error;

	WITH_MUTEX(&memory->mutex);
	count = memory_landed(outcome.landing, memory->directory.unsynced.count);
	r = memory_directory_sync(&memory->directory, (size_t)count);
	return r < 0 ? r : outcome.error;
}

static void memory_read_batch(struct lsm_storage *st, struct read_request *requests, size_t count)
{
	for (size_t i = 0; i < count; i++)
		requests[i].result = file_readv(requests[i].file, requests[i].offset,
						requests[i].vectors, requests[i].vector_count);
}

static int memory_space(struct lsm_storage *st, struct host_space *ret)
{
	struct memory_storage *memory = memory_of(st);
	int r;

	WITH_GUARD(memory);
	r = announce(memory, CALL_SPACE, "");
	if (r < 0)
		return r;

	WITH_MUTEX(&memory->mutex);
	*ret = (struct host_space){ .total = memory->limit, .available = available_bytes(memory) };
	return 0;
}

static int memory_lock(struct lsm_storage *st, bool exclusive)
{
	struct memory_storage *memory = memory_of(st);
	int r;

	WITH_GUARD(memory);
	r = announce(memory, CALL_LOCK, "");
	if (r < 0)
		return r;

	WITH_MUTEX(&memory->mutex);
	if (memory->lock_holders > 0 && (exclusive || memory->lock_exclusive))
		return -EBUSY;

	memory->lock_holders++;
	memory->lock_exclusive = exclusive;
	return 0;
}

static void memory_unlock(struct lsm_storage *st)
{
	struct memory_storage *memory = memory_of(st);

	WITH_MUTEX(&memory->mutex);
	if (memory->lock_holders > 0)
		memory->lock_holders--;
}

static void memory_free(struct lsm_storage *st)
{
	struct memory_storage *memory = memory_of(st);

	assert(list_empty(&memory->open_files));
	memory_directory_release(&memory->directory);
	pthread_mutex_destroy(&memory->mutex);
	free(memory);
}

int memory_storage_new(struct lsm_storage **ret)
{
	static const struct storage_ops ops = {
		.open = memory_open,
		.remove = memory_remove,
		.rename = memory_rename,
		.link = memory_link,
		.list = memory_list,
		.sync = memory_sync,
		.read_batch = memory_read_batch,
		.space = memory_space,
		.lock = memory_lock,
		.unlock = memory_unlock,
		.free = memory_free,
	};
	struct memory_storage *memory = calloc(1, sizeof(*memory));

	if (!memory)
		return -ENOMEM;

	memory->storage.ops = &ops;
	memory->limit = FIRST_LIMIT_BYTES;
	pthread_mutex_init(&memory->mutex, NULL);
	list_init(&memory->open_files);
	*ret = &memory->storage;
	return 0;
}
