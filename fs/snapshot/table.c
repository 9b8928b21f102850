#include "snapshot/table.h"

#include "base/lock.h"
#include "core/context.h"

void snapshot_table_init(struct snapshot_table *table)
{
	pthread_mutex_init(&table->changing, NULL);
	pthread_mutex_init(&table->mutex, NULL);
}

void snapshot_unpin(struct snapshot *snapshot)
{
	if (atomic_fetch_sub(&snapshot->pins, 1) > 1)
		return;

	lsm_snapshot_release(snapshot->handle);
	free(snapshot);
}

void snapshot_table_release(struct snapshot_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		snapshot_unpin(table->items[i]);
	free(table->items);
	pthread_mutex_destroy(&table->changing);
	pthread_mutex_destroy(&table->mutex);
}

int fs_snapshot_check_name(const char *name)
{
	struct slice bytes = slice_of_string(name);

	if (bytes.size > FS_NAME_MAX)
		return -ENAMETOOLONG;
	return bytes.size == 0 || strchr(name, '/') || name_is_dots(bytes) ? -EINVAL : 0;
}

/* Makes a snapshot for add(), and room for it, so that nothing fails once the engine has it. */
static struct snapshot *prepare(struct snapshot_table *table)
{
	WITH_MUTEX(&table->mutex);

	/* NOLINTNEXTLINE(bugprone-sizeof-expression): the elements are pointers */
	if (ARRAY_RESERVE(table->items, table->capacity, table->count + 1) < 0)
		return NULL;
	return calloc(1, sizeof(struct snapshot));
}

static void add(struct snapshot_table *table, struct snapshot *snapshot, struct timespec now)
{
	WITH_MUTEX(&table->mutex);

	snapshot->pins = 1;
	table->items[table->count++] = snapshot;
	table->changed = now;
}

int snapshot_table_load(struct fs *fs)
{
	CLEANUP(freep) struct lsm_snapshot_info *infos = NULL;
	struct timespec now = fs_now(fs);
	size_t count;
	int r = lsm_snapshot_list(fs->live.db, &infos, &count);

	if (r < 0)
		return r;

	fs->snapshots.changed = now;
	for (size_t i = 0; i < count; i++) {
		struct snapshot *snapshot;

		/* The engine allows snapshots that no directory could show. */
		if (fs_snapshot_check_name(infos[i].name) < 0 || infos[i].id > FS_SNAPSHOT_ID_MAX)
			continue;

		snapshot = prepare(&fs->snapshots);
		if (!snapshot)
			return -ENOMEM;
		snapshot->info = infos[i];
		add(&fs->snapshots, snapshot, now);
	}
	return 0;
}

/* The position of the first snapshot whose id is at least `id`. Under the mutex. */
static size_t position_of(const struct snapshot_table *table, uint64_t id)
{
	size_t low = 0, high = table->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (table->items[middle]->info.id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int snapshot_pin(struct fs *fs, uint64_t id, struct snapshot **ret)
{
	struct snapshot_table *table = &fs->snapshots;
	WITH_MUTEX(&table->mutex);
	size_t at = position_of(table, id);
	struct snapshot *snapshot = at < table->count ? table->items[at] : NULL;

	if (!snapshot || snapshot->info.id != id)
		return -ESTALE;

	if (!snapshot->handle) {
		int r = lsm_snapshot_open(fs->live.db, snapshot->info.name, &snapshot->handle,
					  NULL);

		if (r <= 0)
			return r < 0 ? engine_result(r) : -ESTALE;
		snapshot->view = (struct fs_view){ fs->live.db, snapshot->handle };
	}
	snapshot->pins++;
	*ret = snapshot;
	return 0;
}

uint64_t snapshot_id_of(struct fs *fs, const char *name)
{
	struct snapshot_table *table = &fs->snapshots;
	WITH_MUTEX(&table->mutex);

	for (size_t i = 0; i < table->count; i++)
		if (strcmp(table->items[i]->info.name, name) == 0)
			return table->items[i]->info.id;
	return 0;
}

uint64_t snapshot_id_before(struct fs *fs, uint64_t id)
{
	struct snapshot_table *table = &fs->snapshots;
	WITH_MUTEX(&table->mutex);
	size_t at = position_of(table, id);

	return at > 0 ? table->items[at - 1]->info.id : 0;
}

bool fs_snapshot_next(struct fs *fs, uint64_t after, struct lsm_snapshot_info *ret)
{
	struct snapshot_table *table = &fs->snapshots;
	WITH_MUTEX(&table->mutex);
	size_t at = position_of(table, MIN(after, FS_SNAPSHOT_ID_MAX) + 1);

	if (at < table->count)
		*ret = table->items[at]->info;
	return at < table->count;
}

struct inode snapshots_directory(struct fs *fs)
{
	struct snapshot_table *table = &fs->snapshots;
	WITH_MUTEX(&table->mutex);

	return (struct inode){
		.mode = S_IFDIR | 0755,
		.uid = fs->options.owner_uid,
		.gid = fs->options.owner_gid,
		.links = 2 + (uint32_t)table->count,
		.atime = table->changed,
		.mtime = table->changed,
		.ctime = table->changed,
		.birth_time = table->changed,
		.entries = table->count,
		.parent = FS_ROOT_INO,
	};
}

int fs_snapshot_create(struct fs *fs, const char *name, struct lsm_snapshot_info *ret)
{
	WITH_MUTEX(&fs->snapshots.changing);
	CLEANUP(freep) struct snapshot *snapshot = NULL;
	int r = fs_snapshot_check_name(name);

	if (r < 0)
		return r;
	if (snapshot_id_of(fs, name) != 0)
		return -EEXIST;

	snapshot = prepare(&fs->snapshots);
	if (!snapshot)
		return -ENOMEM;

	r = engine_result(lsm_snapshot_create(fs->live.db, name, &snapshot->info));
	if (r < 0)
		return r;
	if (snapshot->info.id > FS_SNAPSHOT_ID_MAX)
		return lsm_snapshot_delete(fs->live.db, name) < 0 ? -EIO : -ENOSPC;

	if (ret)
		*ret = snapshot->info;
	add(&fs->snapshots, TAKE(snapshot), fs_now(fs));
	return 0;
}

static struct snapshot *take_out(struct snapshot_table *table, uint64_t id, struct timespec now)
{
	WITH_MUTEX(&table->mutex);
	size_t at = position_of(table, id);
	struct snapshot *snapshot = table->items[at];

	table->count--;
	for (; at < table->count; at++)
		table->items[at] = table->items[at + 1];
	table->changed = now;
	return snapshot;
}

int fs_snapshot_delete(struct fs *fs, const char *name)
{
	WITH_MUTEX(&fs->snapshots.changing);
	uint64_t id = snapshot_id_of(fs, name);
	int r = fs_snapshot_check_name(name);

	if (r < 0)
		return r;
	if (id == 0)
		return -ENOENT;

	r = engine_result(lsm_snapshot_delete(fs->live.db, name));
	if (r < 0)
		return r;

	snapshot_unpin(take_out(&fs->snapshots, id, fs_now(fs)));
	return 0;
}
