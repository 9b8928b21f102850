#include "merge/watch.h"

#include "core/txn.h"
#include "names/cycle_guard.h"
#include "names/path.h"

/* The set of so many takes 32 MiB. */
#define CHANGED_MAX 1000000

/* Directories and files whose whereabouts matter: a set, or a single one. */
struct region {
	const struct lookup_counts *tops;
	uint64_t top;
};

static bool is_top(struct region region, uint64_t ino)
{
	return region.tops ? lookup_counts_find(region.tops, ino) != NULL : ino == region.top;
}

/* Returns 1, 0 or -errno. */
static int directory_lies_in(struct fs *fs, struct region region, uint64_t ino)
{
	struct cycle_guard guard = { 0 };

	while (!cycle_guard_trips(&guard, ino)) {
		struct inode inode;
		int r;

		if (is_top(region, ino) || ino == FS_ROOT_INO)
			return is_top(region, ino);

		r = inode_read(fs, ino, &inode);
		if (r < 0 || inode.links == 0)
			return r == -ESTALE ? 0 : r;
		ino = inode.parent;
	}
	return -EIO;
}

struct name_count {
	uint64_t inside, outside;
};

static int count_names(struct fs *fs, struct region region, uint64_t ino, struct name_count *count)
{
	CLEANUP(link_scan_end) struct link_scan scan = { &fs->live, .ino = ino };
	struct link link;
	int r;

	while ((r = link_scan_next(&scan, &link)) > 0) {
		r = directory_lies_in(fs, region, link.parent);
		if (r < 0)
			return r;
		count->inside += r > 0;
		count->outside += r == 0;
	}
	return r;
}

/* Damage is no reason to refuse a write. */
static bool is_displaced(const struct watch *watch, uint64_t ino)
{
	struct name_count count = { 0 };

	return count_names(watch->fs, (struct region){ .top = watch->staging }, ino, &count) == 0 &&
	       count.inside > 0 && count.outside == 0;
}

static void note_change(struct watch *watch, uint64_t ino)
{
	WITH_MUTEX(&watch->mutex);

	if (watch->changed.used == CHANGED_MAX || !lookup_counts_add(&watch->changed, ino))
		watch->has_lost_count = true;
}

static int admit(void *context, const struct txn *txn)
{
	struct watch *watch = context;

	for (unsigned i = 0; i < txn->inode_count; i++) {
		uint64_t ino = txn->inodes[i].ino;

		if (!txn_inode_is_changed(&txn->inodes[i]))
			continue;
		if (watch->staging != 0 && is_displaced(watch, ino))
			return -ESTALE;
		if (watch->staging != 0 || ino < watch->first_new)
			note_change(watch, ino);
	}
	return 0;
}

int watch_begin(struct watch *watch, struct fs *fs, struct pinned_view *present)
{
	int r;

	watch->fs = fs;
	pthread_mutex_init(&watch->mutex, NULL);

	pthread_rwlock_wrlock(&fs->gate.lock);
	fs->gate.admit = admit;
	fs->gate.context = watch;
	r = pinned_view_open(present, fs, 0);
	watch->first_new = ino_allocator_bound(&fs->ino_allocator);
	pthread_rwlock_unlock(&fs->gate.lock);
	return r;
}

UNSHARED void watch_end(struct watch *watch)
{
	struct fs *fs = TAKE(watch->fs);

	if (!fs)
		return;

	pthread_rwlock_wrlock(&fs->gate.lock);
	fs->gate.admit = NULL;
	pthread_rwlock_unlock(&fs->gate.lock);

	lookup_counts_release(&watch->changed);
	pthread_mutex_destroy(&watch->mutex);
}

/* Returns whether that is all of them. */
static bool take_changed(struct watch *watch, struct lookup_counts *ret)
{
	WITH_MUTEX(&watch->mutex);

	*ret = watch->changed;
	watch->changed = (struct lookup_counts){ 0 };
	return !watch->has_lost_count;
}

int watch_check(struct watch *watch, const struct lookup_counts *doomed)
{
	CLEANUP(lookup_counts_release) struct lookup_counts changed = { 0 };
	const struct region region = { .tops = doomed };
	int r = take_changed(watch, &changed) ? 0 : -EAGAIN;

	for (size_t i = 0; i < changed.capacity && r == 0; i++) {
		uint64_t ino = changed.slots[i].ino;
		struct name_count count = { 0 };

		if (ino == 0)
			continue;
		r = count_names(watch->fs, region, ino, &count);
		if (count.inside > 0 || is_top(region, ino))
			r = -EAGAIN;
	}
	return r;
}

void watch_fence(struct watch *watch, uint64_t staging)
{
	WITH_MUTEX(&watch->mutex);

	lookup_counts_release(&watch->changed);
	watch->staging = staging;
}

bool watch_saw_change(struct watch *watch, uint64_t ino)
{
	WITH_MUTEX(&watch->mutex);

	return lookup_counts_find(&watch->changed, ino) != NULL;
}
