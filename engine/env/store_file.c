#include "env/store_file.h"

#include "base/list.h"
#include "base/lock.h"
#include "env/health.h"
#include "env/suffixed.h"

#include <assert.h>
#include <stdatomic.h>

/* A file's `state` is its number of pins, times PIN, plus IS_OPEN. */
#define IS_OPEN 1U
#define PIN 2U

struct file_set {
	struct lsm_storage *storage;
	struct space *space;
	const struct lsm_master_key *key;
	unsigned open_max;
	atomic_bool frozen;
	struct store_health health;

	mutex_t mutex;                      /* guards changes to the rest; never held across I/O */
	struct list open GUARDED_BY(mutex); /* evicted by CLOCK, whose hand is at the front */
	atomic_uint open_count;
	struct list retired GUARDED_BY(mutex); /* until their removal is durable */
	uint64_t removals GUARDED_BY(mutex);
};

struct store_file {
	struct file_set *set;
	struct file_identity identity;
	uint64_t cache_id;
	_Atomic uint64_t size;
	atomic_uint references;
	atomic_bool damaged;
	struct file_health health;

	atomic_uint state;
	atomic_bool recently_used;
	atomic_bool outdated; /* the descriptor, if there is one, is to be closed */
	struct file *handle;  /* steady while the file is open and pinned */

	/* Under the set's mutex. */
	struct list open_node, retired_node;
	bool retired;
	uint64_t removal; /* its place among the set's removals, from 1; 0 until then */

	char name[];
};

UNSHARED int file_set_new(struct lsm_storage *st, struct space *space, unsigned open_max,
			  struct file_set **ret)
{
	struct file_set *set = calloc(1, sizeof(*set));

	if (!set)
		return -ENOMEM;

	set->storage = st;
	set->space = space;
	set->open_max = open_max;
	pthread_mutex_init(&set->mutex, NULL);
	pthread_mutex_init(&set->health.mutex, NULL);
	list_init(&set->open);
	list_init(&set->retired);
	*ret = set;
	return 0;
}

UNSHARED void file_set_free(struct file_set *set)
{
	assert(list_empty(&set->open));
	for (struct list *node = set->retired.next, *next; node != &set->retired; node = next) {
		next = node->next;
		free(container_of(node, struct store_file, retired_node));
	}
	pthread_mutex_destroy(&set->health.mutex);
	pthread_mutex_destroy(&set->mutex);
	free(set);
}

void file_set_use_key(struct file_set *set, const struct lsm_master_key *key)
{
	set->key = key;
}

struct lsm_storage *file_set_storage(const struct file_set *set)
{
	return set->storage;
}

struct space *file_set_space(const struct file_set *set)
{
	return set->space;
}

struct store_health *file_set_health(struct file_set *set)
{
	return &set->health;
}

void file_set_freeze(struct file_set *set)
{
	set->frozen = true;
}

static uint64_t count_removals(struct file_set *set)
{
	WITH_MUTEX(&set->mutex);
	return set->removals;
}

int file_set_sync(struct file_set *set)
{
	/* A removal made during the sync may miss it. */
	uint64_t covered = count_removals(set);
	int r = storage_sync(set->storage);

	if (r < 0)
		return r;

	WITH_MUTEX(&set->mutex);
	for (struct list *node = set->retired.next, *next; node != &set->retired; node = next) {
		struct store_file *file = container_of(node, struct store_file, retired_node);

		next = node->next;
		if (file->removal != 0 && file->removal <= covered) {
			list_remove(node);
			free(file);
		}
	}
	return 0;
}

int file_set_lingering(struct file_set *set, enum file_kind kind, uint64_t **ret, size_t *count)
{
	CLEANUP(freep) uint64_t *numbers = NULL;
	size_t listed = 0, capacity = 0;

	WITH_MUTEX(&set->mutex);
	list_for_each(node, &set->retired) {
		struct store_file *file = container_of(node, struct store_file, retired_node);

		if (file->identity.kind != kind)
			continue;
		if (ARRAY_RESERVE(numbers, capacity, listed + 1) < 0)
			return -ENOMEM;
		numbers[listed++] = file->identity.number;
	}
	*ret = TAKE(numbers);
	*count = listed;
	return 0;
}

int store_file_new_named(struct file_set *set, const char *name,
			 const struct file_identity *identity, uint64_t size,
			 struct store_file **ret)
{
	/* For the whole process, since stores may share a block cache. */
	static _Atomic uint64_t last_cache_id;
	size_t name_size = strlen(name) + 1;
	struct store_file *file = calloc(1, sizeof(*file) + name_size);

	if (!file)
		return -ENOMEM;

	file->set = set;
	file->identity = *identity;
	file->cache_id = ++last_cache_id;
	atomic_init(&file->size, size);
	atomic_init(&file->references, 1);
	memcpy(file->name, name, name_size);
	*ret = file;
	return 0;
}

int store_file_new(struct file_set *set, const struct file_identity *identity, uint64_t size,
		   struct store_file **ret)
{
	struct file_name name = file_name_of(identity->kind, identity->number);

	return store_file_new_named(set, name.text, identity, size, ret);
}

const struct file_identity *store_file_identity(const struct store_file *file)
{
	return &file->identity;
}

struct lsm_storage *store_file_storage(const struct store_file *file)
{
	return file->set->storage;
}

struct file_set *store_file_set(const struct store_file *file)
{
	return file->set;
}

struct file_health *store_file_health(struct store_file *file)
{
	return &file->health;
}

const struct lsm_master_key *store_file_key(const struct store_file *file)
{
	return file->set->key;
}

uint64_t store_file_size(const struct store_file *file)
{
	return atomic_load_explicit(&file->size, memory_order_acquire);
}

void store_file_set_size(struct store_file *file, uint64_t size)
{
	atomic_store_explicit(&file->size, size, memory_order_release);
}

uint64_t store_file_cache_id(const struct store_file *file)
{
	return file->cache_id;
}

void store_file_retire(struct store_file *file)
{
	WITH_MUTEX(&file->set->mutex);
	if (!file->retired)
		list_append(&file->set->retired, &file->retired_node);
	file->retired = true;
}

bool store_file_is_retired(struct store_file *file)
{
	WITH_MUTEX(&file->set->mutex);
	return file->retired;
}

bool store_file_mark_damaged(struct store_file *file)
{
	return !atomic_exchange(&file->damaged, true);
}

/* ---- The cache of descriptors ---- */

/* Yields the descriptor for closing, or NULL if it is pinned or there is none. */
static struct file *detach_handle(struct file_set *set, struct store_file *file)
	REQUIRES(set->mutex)
{
	unsigned unpinned = IS_OPEN;

	if (!atomic_compare_exchange_strong(&file->state, &unpinned, 0))
		return NULL;

	list_remove(&file->open_node);
	set->open_count--;
	return TAKE(file->handle);
}

static struct file *choose_victim(struct file_set *set, unsigned keep)
{
	WITH_MUTEX(&set->mutex);
	if (set->open_count <= keep)
		return NULL;

	/* The first turn may only clear `recently_used`. */
	for (unsigned steps = 2 * set->open_count; steps > 0; steps--) {
		struct store_file *file =
			container_of(set->open.next, struct store_file, open_node);
		struct file *handle = NULL;

		if (!atomic_exchange(&file->recently_used, false))
			handle = detach_handle(set, file);
		if (handle)
			return handle;

		list_remove(&file->open_node);
		list_append(&set->open, &file->open_node);
	}
	return NULL;
}

/* Closes unpinned descriptors until `keep` are open. True if it closed any. */
static bool evict(struct file_set *set, unsigned keep)
{
	bool closed = false;

	while (set->open_count > keep) {
		struct file *victim = choose_victim(set, keep);

		if (!victim)
			break;
		file_close(victim);
		closed = true;
	}
	return closed;
}

/* Files are opened outside the mutex, so two threads may race; the loser's descriptor closes. */
static int open_pinned(struct store_file *file)
{
	CLEANUP(file_closep) struct file *handle = NULL;
	struct file_set *set = file->set;
	int r;

	r = storage_open(set->storage, file->name, OPEN_READ, &handle);
	if ((r == -EMFILE || r == -ENFILE) && evict(set, set->open_count / 2))
		r = storage_open(set->storage, file->name, OPEN_READ, &handle);
	if (r < 0)
		return r == -ENOENT ? -ESTALE : r;

	WITH_MUTEX(&set->mutex);
	if (!(file->state & IS_OPEN)) {
		file->handle = TAKE(handle);
		list_append(&set->open, &file->open_node);
		set->open_count++;
		file->state |= IS_OPEN;
	}
	return 0;
}

int store_file_pin(struct store_file *file, struct file **ret)
{
	if (!(atomic_fetch_add_explicit(&file->state, PIN, memory_order_acquire) & IS_OPEN)) {
		int r = open_pinned(file);

		if (r < 0) {
			store_file_unpin(file);
			return r;
		}
		evict(file->set, file->set->open_max);
	} else if (!atomic_load_explicit(&file->recently_used, memory_order_relaxed)) {
		atomic_store_explicit(&file->recently_used, true, memory_order_relaxed);
	}
	*ret = file->handle;
	return 0;
}

/* A file that is pinned, or being opened, is left to the last one who unpins it. */
static void close_outdated(struct store_file *file)
{
	struct file *handle;

	mutex_lock(&file->set->mutex);
	handle = detach_handle(file->set, file);
	if (handle || file->state == 0)
		file->outdated = false;
	mutex_unlock(&file->set->mutex);
	if (handle)
		file_close(handle);
}

void store_file_reopen(struct store_file *file)
{
	file->outdated = true;
	close_outdated(file);
}

void store_file_unpin(struct store_file *file)
{
	unsigned state = atomic_fetch_sub(&file->state, PIN);

	assert(state >= PIN);
	if (state != PIN + IS_OPEN)
		return;

	if (file->outdated)
		close_outdated(file);
	evict(file->set, file->set->open_max);
}

int store_file_read(struct store_file *file, uint64_t offset, void *buffer, size_t size)
{
	struct file *handle;
	int r;

	r = store_file_pin(file, &handle);
	if (r < 0)
		return r;

	r = file_read(handle, offset, buffer, size);
	store_file_unpin(file);
	return r;
}

/* ---- References ---- */

struct store_file *store_file_ref(struct store_file *file)
{
	unsigned held = atomic_fetch_add_explicit(&file->references, 1, memory_order_relaxed);

	assert(held > 0);
	return file;
}

/* A file that stays, through a failure or a freeze, lingers until the set is freed. */
static void remove_retired(struct store_file *file)
{
	struct file_set *set = file->set;
	bool damaged = file->damaged;
	int r;

	if (set->frozen)
		return;

	/* What stays of its parity is left to the next open. */
	if (store_file_remove_parity(file) < 0)
		store_file_count_parity(file, 0);

	if (damaged)
		r = suffixed_keep(set->storage, file->name, file->name, DAMAGED_SUFFIX);
	else if (set->space)
		r = space_remove(set->space, file->name, file->identity.kind == FILE_TABLE,
				 store_file_size(file));
	else
		r = storage_remove(set->storage, file->name);
	if (r < 0 && r != -ENOENT)
		return;
	if (set->space && damaged && r == -ENOENT)
		space_subtract(set->space, store_file_size(file));

	WITH_MUTEX(&set->mutex);
	file->removal = ++set->removals;
}

void store_file_unref(struct store_file *file)
{
	struct file *handle;

	if (atomic_fetch_sub_explicit(&file->references, 1, memory_order_acq_rel) > 1)
		return;

	assert(file->state < PIN);
	mutex_lock(&file->set->mutex);
	handle = detach_handle(file->set, file);
	mutex_unlock(&file->set->mutex);

	/* First, because the host frees nothing of a file that is open. */
	if (handle)
		file_close(handle);

	if (file->retired)
		remove_retired(file);
	else
		free(file);
}
