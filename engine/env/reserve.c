#include "env/reserve.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#define NOISE_PIECE_BYTES (64 * KIB)

struct spare_name {
	char text[sizeof(RESERVE_FILE_NAME) + 16];
};

static struct spare_name spare_name(int slot)
{
	struct spare_name name;

	snprintf(name.text, sizeof(name.text), RESERVE_FILE_NAME ".%d", slot + 1);
	return name;
}

/* -1 if that is no spare's name. */
static int slot_named(const char *name)
{
	if (strncmp(name, RESERVE_FILE_NAME, strlen(RESERVE_FILE_NAME)) != 0)
		return -1;

	for (int slot = 0; slot < SPARES_MAX; slot++)
		if (strcmp(name, spare_name(slot).text) == 0)
			return slot;
	return -1;
}

bool is_reserve_name(const char *name)
{
	return strcmp(name, RESERVE_FILE_NAME) == 0 || slot_named(name) >= 0;
}

void reserve_release(struct reserve *reserve)
{
	file_closep(&reserve->file);
}

static void set_file_size(struct reserve *reserve, uint64_t size)
{
	reserve->file_size = size;
	reserve->held = size + reserve->spare_bytes;
}

static void set_spare_size(struct reserve *reserve, int slot, uint64_t size)
{
	reserve->spare_bytes += size - reserve->spares[slot].size;
	reserve->spares[slot].size = size;
	reserve->held = reserve->file_size + reserve->spare_bytes;
}

/* ---- RESERVE ---- */

static int cut_file(struct reserve *reserve, uint64_t size)
{
	int r = file_truncate(reserve->file, size);

	if (r == 0)
		set_file_size(reserve, size);
	return r;
}

/* Random bytes take their full size even on a host that compresses or deduplicates. */
static int extend_with_noise(struct reserve *reserve, uint64_t size)
{
	CLEANUP(freep) uint8_t *noise = malloc(NOISE_PIECE_BYTES);
	uint64_t end = reserve->file_size;
	int synced, r = noise ? 0 : -ENOMEM;

	while (r == 0 && end < size) {
		ssize_t n = TEMP_FAILURE_RETRY(
			getrandom(noise, (size_t)MIN(size - end, NOISE_PIECE_BYTES), 0));

		r = n < 0 ? -errno : file_write(reserve->file, end, slice_of(noise, (size_t)n));
		if (r == 0)
			end += (uint64_t)n;
	}

	/* A host with a cache in between may find only then that it has no room. */
	synced = end > reserve->file_size ? file_sync(reserve->file) : 0;
	if (synced == 0)
		set_file_size(reserve, end);
	return r ?: synced;
}

static int extend_file(struct reserve *reserve, uint64_t size)
{
	int r = reserve->thin ? -EOPNOTSUPP : file_allocate(reserve->file, size);
	uint64_t kept = size;

	if (r == -EOPNOTSUPP) {
		reserve->thin = true;
		r = extend_with_noise(reserve, size);
	} else if (r == 0 || file_size(reserve->file, &kept) == 0) {
		/* A failure may keep space within the file's size, which counts. */
		set_file_size(reserve, kept);
	}
	if (r == 0)
		return 0;

	return cut_file(reserve, reserve->file_size) < 0 && r == -ENOSPC ? -EIO : r;
}

static int grow_file(struct reserve *reserve, uint64_t size)
{
	struct host_space host;
	int r;

	r = extend_file(reserve, size);
	if (r != -ENOSPC)
		return r;

	/* Some hosts give all or nothing. */
	r = storage_space(reserve->storage, &host);
	if (r < 0)
		return r;

	size = MIN(size, reserve->file_size + host.available - host.available % HOST_BLOCK_BYTES);
	return size > reserve->file_size ? extend_file(reserve, size) : 0;
}

/* Takes over the file of an earlier run, as far as it is wanted and really holds space. */
static int adopt_file(struct reserve *reserve, uint64_t goal)
{
	CLEANUP(file_closep) struct file *file = NULL;
	uint64_t size;
	int r;

	r = storage_open(reserve->storage, RESERVE_FILE_NAME, OPEN_WRITE, &file);
	if (r < 0)
		return r;

	r = file_size(file, &size);
	if (r == 0 && size > goal) {
		size = goal;
		r = file_truncate(file, size);
	}
	if (r < 0)
		return r;

	/* A copy of the store may have made it sparse. */
	r = file_allocate(file, size);
	if (r == -ENOSPC || r == -EOPNOTSUPP) {
		size = 0;
		r = file_truncate(file, size);
	}
	if (r < 0)
		return r;

	reserve->file = TAKE(file);
	set_file_size(reserve, size);
	return 0;
}

/* ---- Spares ---- */

/* The size is 0 for a file with a second name, which must not change and frees nothing. */
static int open_unshared(struct reserve *reserve, const char *name, struct file **ret,
			 uint64_t *size)
{
	int r = storage_open(reserve->storage, name, OPEN_WRITE, ret);

	*size = 0;
	if (r == 0)
		r = file_has_one_name(*ret);
	return r > 0 ? file_size(*ret, size) : r;
}

static int cut_spare(struct reserve *reserve, int slot, uint64_t size)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct spare_name name = spare_name(slot);
	uint64_t found = 0;
	int r = size > 0 ? open_unshared(reserve, name.text, &file, &found) : 0;

	size = MIN(size, found);
	if (r == 0)
		r = size > 0 ? file_truncate(file, size)
			     : storage_remove(reserve->storage, name.text);
	if (r < 0 && r != -ENOENT)
		return r;

	set_spare_size(reserve, slot, size);
	return 0;
}

static int adopt_spare(void *context, const char *name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct reserve *reserve = context;
	int slot = slot_named(name), r;
	uint64_t size;

	if (slot < 0)
		return 0;

	r = open_unshared(reserve, name, &file, &size);
	if (r < 0)
		return r;

	set_spare_size(reserve, slot, size);
	return size > 0 ? 0 : cut_spare(reserve, slot, 0);
}

/* The slot with the smallest spare of at least `size_min` bytes, or -1. */
static int smallest_slot(const struct reserve *reserve, uint64_t size_min)
{
	int best = -1;

	for (int slot = 0; slot < SPARES_MAX; slot++)
		if (reserve->spares[slot].size >= size_min &&
		    (best < 0 || reserve->spares[slot].size < reserve->spares[best].size))
			best = slot;
	return best;
}

static int cut_spares(struct reserve *reserve, uint64_t total)
{
	int r = 0;

	while (r == 0 && reserve->spare_bytes > total) {
		int slot = smallest_slot(reserve, 1);
		uint64_t size = reserve->spares[slot].size;

		r = cut_spare(reserve, slot, size - MIN(size, reserve->spare_bytes - total));
	}
	return r;
}

int reserve_keep(struct reserve *reserve, const char *name, bool is_table)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int slot = smallest_slot(reserve, 0);
	uint64_t size;
	int r = open_unshared(reserve, name, &file, &size);

	if (r < 0 || size <= reserve->spares[slot].size)
		return r;

	r = storage_rename(reserve->storage, name, spare_name(slot).text);
	if (r < 0)
		return r;

	set_spare_size(reserve, slot, size);
	reserve->spares[slot].was_table = is_table;
	return 1;
}

/* How many bytes need not pass through the host with this spare, less those that it wastes. */
static uint64_t saving(const struct spare *spare, const struct file_forecast *forecast)
{
	if (forecast->size == 0)
		return spare->was_table == forecast->is_table ? spare->size : 0;
	if (spare->size <= forecast->size)
		return spare->size;
	return forecast->size - MIN(forecast->size, spare->size - forecast->size);
}

int reserve_recycle(struct reserve *reserve, const struct file_forecast *forecast,
		    struct file **ret)
{
	CLEANUP(file_closep) struct file *file = NULL;
	uint64_t size;
	int best = 0, r;

	for (int slot = 1; slot < SPARES_MAX; slot++)
		if (saving(&reserve->spares[slot], forecast) >
		    saving(&reserve->spares[best], forecast))
			best = slot;
	if (saving(&reserve->spares[best], forecast) == 0)
		return 0;

	r = open_unshared(reserve, spare_name(best).text, &file, &size);
	if (r == -ENOENT || (r == 0 && size == 0))
		return cut_spare(reserve, best, 0);
	if (r == 0)
		r = storage_rename(reserve->storage, spare_name(best).text, forecast->name);
	if (r < 0)
		return r;

	set_spare_size(reserve, best, 0);
	*ret = TAKE(file);
	return 1;
}

/* ---- The whole ---- */

int reserve_cut(struct reserve *reserve, uint64_t size)
{
	uint64_t file_size = size - MIN(size, reserve->spare_bytes);
	int r = reserve->file_size > file_size ? cut_file(reserve, file_size) : 0;

	return r < 0 ? r : cut_spares(reserve, size);
}

/* On a host with plenty of room, deleted data has no reason to stay around. */
static int drop_needless_spares(struct reserve *reserve, uint64_t goal)
{
	struct host_space host;
	int r = storage_space(reserve->storage, &host);

	return r < 0 || host.available < 2 * goal ? r : cut_spares(reserve, 0);
}

static int open_files(struct reserve *reserve, uint64_t goal)
{
	int r = reserve->listed ? 0 : storage_list(reserve->storage, adopt_spare, reserve);

	if (r < 0)
		return r;
	reserve->listed = true;

	r = adopt_file(reserve, goal);
	if (r == -ENOENT && goal > 0)
		r = storage_open(reserve->storage, RESERVE_FILE_NAME, OPEN_CREATE, &reserve->file);
	return r == -ENOENT ? 0 : r;
}

int reserve_fit(struct reserve *reserve, uint64_t goal)
{
	int r = reserve->file ? 0 : open_files(reserve, goal);

	if (r == 0 && reserve->spare_bytes > 0)
		r = drop_needless_spares(reserve, goal);
	if (r == 0 && reserve->held > goal)
		r = reserve_cut(reserve, goal);
	else if (r == 0 && reserve->held < goal && reserve->file)
		r = grow_file(reserve, goal - reserve->spare_bytes);
	return r == -ENOSPC ? 0 : r;
}
