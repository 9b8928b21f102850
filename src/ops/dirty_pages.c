/* Data that programs have written, and that only the kernel has so far. */
#include "fs_cache.h"
#include "ops/request.h"

/*
 * The files whose pages syncfs may have missed. With OPEN requests, only a file that is open for
 * writing has dirty pages. Without them any cached page may be mapped and dirtied unseen, so the
 * files are known only by the pages that syncfs did send.
 */
static unsigned dirty_flags(const struct volume *volume, bool synced)
{
	if (volume->check_opens)
		return FS_CACHE_WRITER;
	return synced ? FS_CACHE_WRITTEN_BACK : FS_CACHE_HELD;
}

static int drop_maybe_dirty(const struct volume *volume, bool synced)
{
	struct fs_inodes list = { 0 };
	int r = fs_cache_collect(volume->fs, dirty_flags(volume, synced), &list);

	if (r == 0 && (list.count > 0 || !synced))
		r = session_drop_files(volume->session, list.inos, list.count, synced);
	free(list.inos);
	return r;
}

int volume_write_back(const struct volume *volume)
{
	uint64_t failures;
	int earlier, error, r;
	bool synced;

	if (volume->read_only)
		return 0;

	failures = session_failed_cached_writes(volume->session, &error);
	earlier = session_sync_pages(volume->session, &synced);
	r = drop_maybe_dirty(volume, synced);
	if (session_failed_cached_writes(volume->session, &error) != failures)
		return error;
	return earlier < 0 ? earlier : r;
}

bool may_have_mapped_pages(fuse_req_t req, fuse_ino_t ino)
{
	return fs_cache_flags(fs_of(req), ino) & (FS_CACHE_READ | FS_CACHE_WRITTEN);
}

/* A mapping can dirty a hole only after reading it. A cached write(2) also moves the size. */
static bool may_hide_data(fuse_req_t req, const struct stat *st)
{
	const struct volume *volume = volume_of(req);
	unsigned flags;

	if (volume->read_only || (st->st_size == 0 && !volume->writeback))
		return false;

	flags = fs_cache_flags(volume->fs, st->st_ino);
	return flags & (volume->check_opens ? FS_CACHE_WRITER : FS_CACHE_READ);
}

struct stat stat_for_kernel(fuse_req_t req, const struct fs_attr *attr)
{
	struct stat st = attr->stat;

	if (st.st_blocks == 0 && S_ISREG(st.st_mode) && may_hide_data(req, &st))
		st.st_blocks = 1;
	return st;
}
