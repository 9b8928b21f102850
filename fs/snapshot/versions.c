/* The path is looked up in each snapshot, so the time follows their number and not the store. */
#include "format/order.h"
#include "fs_versions.h"
#include "names/directory.h"
#include "snapshot/pinned_view.h"
#include "snapshot/same_data.h"

/* The path in one snapshot. Zeroed, it is absent. */
struct moment {
	struct pinned_view pinned;
	uint64_t taken_s;
	int found; /* 1, 0 or -EIO */
	uint64_t ino;
	struct inode inode;
	struct lsm_value value;
};

struct search {
	struct fs *fs;
	const char *path;
	fs_version_fn *report;
	void *context;
	struct moment earlier, later;
};

static void moment_release(struct moment *moment)
{
	lsm_value_release(&moment->value);
	pinned_view_close(&moment->pinned);
	*moment = (struct moment){ 0 };
}

static void search_release(struct search *search)
{
	moment_release(&search->earlier);
	moment_release(&search->later);
}

/* Moves from a directory to its entry. Returns 1, 0 or -errno. Other files have no entries. */
static int descend(const struct fs *fs, struct moment *moment, struct slice name)
{
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	char text[FS_NAME_MAX + 1] = "";
	int r;

	if (name.size > FS_NAME_MAX)
		return -ENAMETOOLONG;

	slice_copy_to(name, text);
	r = dirent_find(&location, fs, &moment->pinned.view, moment->ino, text);
	if (r < 0 || location.slot < 0)
		return MIN(r, 0);

	moment->ino = dirent_ino(&location);
	return 1;
}

/* Returns 1, 0 or -errno. */
static int find_path(const struct fs *fs, struct moment *moment, const char *path)
{
	moment->ino = FS_ROOT_INO;
	while (*(path += strspn(path, "/"))) {
		struct slice name = slice_of(path, strcspn(path, "/"));
		int r = descend(fs, moment, name);

		if (r <= 0)
			return r;
		path += name.size;
	}
	return fs_view_get_inode(&moment->pinned.view, moment->ino, &moment->value, &moment->inode)
		       ?: -EIO;
}

/* The clock is coarse: a write just after a snapshot may get the ctime of one just before it. */
static bool is_untouched(const struct moment *earlier, const struct moment *later)
{
	return earlier->ino == later->ino && same_time(earlier->inode.ctime, later->inode.ctime) &&
	       same_time(earlier->inode.mtime, later->inode.mtime) &&
	       earlier->inode.ctime.tv_sec < (int64_t)earlier->taken_s - 1;
}

static bool is_same(const struct moment *earlier, const struct moment *later)
{
	const struct inode *a = &earlier->inode, *b = &later->inode;

	if (earlier->found <= 0 || later->found <= 0)
		return earlier->found == later->found;
	if (a->mode != b->mode || a->uid != b->uid || a->gid != b->gid || a->size != b->size)
		return false;
	if (S_ISDIR(a->mode))
		return a->entries == b->entries && same_time(a->mtime, b->mtime);
	if (!S_ISREG(a->mode))
		return a->device == b->device && slice_equal(a->target, b->target);

	return is_untouched(earlier, later) ||
	       same_file_data((struct stored_file){ &earlier->pinned.view, earlier->ino, a },
			      (struct stored_file){ &later->pinned.view, later->ino, b }, 0);
}

static struct fs_version version_of(const struct moment *moment,
				    const struct lsm_snapshot_info *snapshot)
{
	const struct inode *inode = &moment->inode;
	uint64_t size = S_ISLNK(inode->mode) ? inode->target.size : inode->size;

	if (moment->found <= 0)
		return (struct fs_version){ moment->found < 0 ? FS_VERSION_UNREADABLE
							      : FS_VERSION_DELETED,
					    .snapshot = snapshot };
	return (struct fs_version){ FS_VERSION_EXISTS, snapshot, inode->mode,
				    S_ISDIR(inode->mode) ? inode->entries : size, inode->mtime };
}

/* `snapshot` is NULL for the present. One that has been deleted meanwhile is passed over. */
static int visit(struct search *search, const struct lsm_snapshot_info *snapshot)
{
	struct moment *later = &search->later;
	struct fs_version version;
	int r = pinned_view_open(&later->pinned, search->fs, snapshot ? snapshot->id : 0);

	if (r < 0)
		return r == -ESTALE ? 0 : r;

	later->taken_s = snapshot ? snapshot->created_ns / NS_PER_S : 0;
	later->found = find_path(search->fs, later, search->path);
	if (later->found < 0 && later->found != -EIO)
		return later->found;

	version = version_of(later, snapshot);
	r = is_same(&search->earlier, later) ? 0 : search->report(search->context, &version);
	moment_release(&search->earlier);
	search->earlier = *later;
	*later = (struct moment){ 0 };
	return r;
}

int fs_versions(struct fs *fs, const char *path, fs_version_fn *report, lsm_progress_fn progress,
		void *context)
{
	CLEANUP(search_release)
	struct search search = { .fs = fs, .path = path, .report = report, .context = context };
	uint64_t total = snapshots_directory(fs).entries;
	struct lsm_snapshot_info snapshot = { 0 };

	for (uint64_t done = 0; fs_snapshot_next(fs, snapshot.id, &snapshot); done++) {
		int r = progress ? progress(context, MIN(done, total), total) : 0;

		if (r >= 0)
			r = visit(&search, &snapshot);
		if (r < 0)
			return r;
	}
	return visit(&search, NULL);
}
