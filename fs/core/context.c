#include "core/context.h"

#include <sys/random.h>
#include <time.h>

#define SECTOR_SIZE 512

UNSHARED int fs_free(struct fs *fs)
{
	int r;

	read_ahead_free(fs->read_ahead);
	if (fs->unwritten_root)
		inode_cache_unpin(fs->inode_cache, fs->unwritten_root);
	if (fs->stand_in)
		inode_cache_unpin(fs->inode_cache, fs->stand_in);
	inode_cache_free(fs->inode_cache);
	snapshot_unpinp(&fs->shown);
	snapshot_table_release(&fs->snapshots);
	workspace_pool_release(&fs->workspaces);
	pthread_mutex_destroy(&fs->ino_allocator.mutex);
	pthread_mutex_destroy(&fs->rename_mutex);
	pthread_mutex_destroy(&fs->gate.turn);
	pthread_rwlock_destroy(&fs->gate.lock);
	pthread_mutex_destroy(&fs->free_queue.mutex);
	free(fs->free_queue.tops);
	r = lsm_close(fs->live.db);
	free(fs);
	return r;
}

int fs_new(const struct fs_options *options, const struct orphan_reaper *reaper, struct fs **ret)
{
	CLEANUP(fs_freep) struct fs *fs = calloc(1, sizeof(*fs));
	int r;

	if (!fs)
		return -ENOMEM;

	pthread_mutex_init(&fs->workspaces.mutex, NULL);
	pthread_mutex_init(&fs->ino_allocator.mutex, NULL);
	pthread_mutex_init(&fs->rename_mutex, NULL);
	pthread_mutex_init(&fs->gate.turn, NULL);
	fs->gate.lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	pthread_mutex_init(&fs->free_queue.mutex, NULL);
	snapshot_table_init(&fs->snapshots);
	fs->reaper = reaper;
	fs->inodes = 1;
	fs->options = *options;
	fs->dedupe.enabled = options->dedupe;
	fs_set_trees(&fs->options.lsm);

	/* The engine would wait for the sync while we hold locks. */
	if (options->lsm.durability == LSM_DURABILITY_SYNC) {
		fs->options.lsm.durability = LSM_DURABILITY_WRITE;
		fs->options.sync = true;
	}

	r = inode_cache_new(options->inode_cache_size, &fs->inode_cache);
	if (r < 0)
		return r;

	fs->lookups = fs->inode_cache;
	*ret = TAKE(fs);
	return 0;
}

int inode_hold_shared(struct fs *fs, uint64_t ino, struct inode *ret)
{
	int r = inode_cache_read(fs->inode_cache, &fs->live, ino, false, ret)
			?: inode_cache_hold(fs->lookups, ino);

	if (r == 0 && inode_is_disowned(fs, ino))
		inode_cache_clear_note(fs->lookups, ino, LOOKUP_DISOWNED);
	return r;
}

int environment_secret(const struct lsm_environment *environment, uint8_t ret[NAME_SECRET_SIZE])
{
	if (environment->random)
		environment->random(environment->context, ret, NAME_SECRET_SIZE);
	else if (getentropy(ret, NAME_SECRET_SIZE) < 0)
		return -EIO;
	return 0;
}

struct timespec environment_now(const struct lsm_environment *environment)
{
	struct timespec now;

	if (environment->realtime_ns) {
		uint64_t ns = environment->realtime_ns(environment->context);

		return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
	}

	/* The kernel's clock for files: a finer one would run ahead of the times that it sends. */
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now;
}

static uint64_t apparent_size(const struct inode *inode)
{
	if (S_ISDIR(inode->mode))
		return inode->entries;
	return S_ISLNK(inode->mode) ? inode->target.size : inode->size;
}

void inode_to_attr(uint64_t ino, const struct inode *inode, struct fs_attr *ret)
{
	uint64_t sectors = (inode->data_bytes + SECTOR_SIZE - 1) / SECTOR_SIZE;

	*ret = (struct fs_attr){
		.stat = {
			.st_ino = ino,
			.st_mode = inode->mode,
			.st_nlink = inode->links,
			.st_uid = inode->uid,
			.st_gid = inode->gid,
			.st_rdev = inode->device,
			.st_size = (off_t)apparent_size(inode),
			.st_blksize = FS_BLOCK_SIZE,
			.st_blocks = (blkcnt_t)sectors,
			.st_atim = inode->atime,
			.st_mtim = inode->mtime,
			.st_ctim = inode->ctime,
		},
		.birth_time = inode->birth_time,
		.flags = inode->flags & FS_FLAGS_ALL,
	};
}
