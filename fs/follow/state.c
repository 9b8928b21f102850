/* Setting a file system up as one state of a mount. */
#include "core/context.h"
#include "core/view_totals.h"
#include "follow/sqlite.h"
#include "fs_follow.h"

/* The counts need an inode cache's shards, and none of its nodes. */
struct fs_lookups {
	struct inode_cache *counts;
};

/* A repair may have given the present another secret, and statfs counts the inodes. */
static int load_totals(struct fs *fs)
{
	struct counters counters;

	if (fs_view_get_counters(&fs->live, &counters) == 0)
		fs->inodes = counters.inodes;
	return fs_view_get_superblock(&fs->live, &fs->superblock);
}

UNSHARED int fs_show_snapshot(struct fs *fs, uint64_t id)
{
	int r = snapshot_pin(fs, id, &fs->shown);

	if (r < 0)
		return r;

	snapshot_table_release(&fs->snapshots);
	fs->snapshots = (struct snapshot_table){ .changed = fs_now(fs) };
	snapshot_table_init(&fs->snapshots);
	fs->live = fs->shown->view;
	return load_totals(fs) ?: sqlite_stand_in_make(fs);
}

int fs_lookups_new(struct fs_lookups **ret)
{
	CLEANUP(freep) struct fs_lookups *lookups = malloc(sizeof(*lookups));
	int r = lookups ? inode_cache_new(0, &lookups->counts) : -ENOMEM;

	if (r == 0)
		*ret = TAKE(lookups);
	return r;
}

void fs_lookups_free(struct fs_lookups *lookups)
{
	if (lookups)
		inode_cache_free(lookups->counts);
	free(lookups);
}

void fs_use_lookups(struct fs *fs, struct fs_lookups *lookups)
{
	fs->lookups = lookups->counts;
}

void fs_supersede(struct fs *fs)
{
	fs->superseded = true;
}

void fs_disown(struct fs *fs, uint64_t ino)
{
	inode_cache_note_pages(fs->lookups, ino, LOOKUP_DISOWNED, 0);
}

bool fs_is_disowned(struct fs *fs, uint64_t ino)
{
	return inode_cache_page_flags(fs->lookups, ino) & LOOKUP_DISOWNED;
}

uint32_t fs_generation(const struct fs_attr *attr)
{
	if (attr->stat.st_ino == FS_ROOT_INO || ino_in_snapshot(attr->stat.st_ino))
		return 0;
	return (uint32_t)((uint64_t)attr->birth_time.tv_sec * NS_PER_S +
			  (uint64_t)attr->birth_time.tv_nsec);
}

/* One writer's ids only rise, so below the highest there can only be those that were there. */
static bool reuses_an_id(struct fs *fs, struct fs *before,
			 const struct fs_snapshot_numbering *numbering)
{
	struct lsm_snapshot_info info = { 0 }, old;

	while (fs_snapshot_next(fs, info.id, &info)) {
		uint64_t id = info.id + numbering->shift;

		if (id <= numbering->highest &&
		    !(fs_snapshot_next(before, id - 1, &old) && old.id == id &&
		      old.sequence == info.sequence && old.created_ns == info.created_ns))
			return true;
	}
	return false;
}

UNSHARED void fs_number_snapshots(struct fs *fs, struct fs *before,
				  struct fs_snapshot_numbering *numbering)
{
	struct snapshot_table *table = &fs->snapshots;
	uint64_t last = table->count > 0 ? table->items[table->count - 1]->info.id : 0;

	if (before && reuses_an_id(fs, before, numbering))
		numbering->shift = numbering->highest;
	if (numbering->shift + last > FS_SNAPSHOT_ID_MAX)
		*numbering = (struct fs_snapshot_numbering){ 0 };

	for (size_t i = 0; i < table->count; i++)
		table->items[i]->info.id += numbering->shift;
	table->id_shift = numbering->shift;
	numbering->highest = MAX(numbering->highest, numbering->shift + last);
}
