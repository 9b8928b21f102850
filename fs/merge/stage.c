#include "merge/stage.h"

#include "attr/xattr.h"
#include "extent/edit.h"
#include "names/directory.h"

#include <stdio.h>

/* A batch ends once it has passed either. Only values that are not in the log count as bytes. */
#define BATCH_EXTENTS_MAX 4096
#define BATCH_BYTES_MAX MIB

struct staged_name staged_name_of(size_t step)
{
	struct staged_name name;

	snprintf(name.text, sizeof(name.text), "%zu", step);
	return name;
}

/* No path leads to these changes yet, so they may wait in the log's buffer for the commit. */
static void write_buffered(struct txn *txn)
{
	txn->write_options.durability = LSM_DURABILITY_BUFFER;
	txn->incidental = true;
}

static int create_staging(struct txn *txn, void *unused)
{
	const struct inode fields = { S_IFDIR, .flags = INODE_LINKABLE, .parent = FS_ROOT_INO };

	write_buffered(txn);
	txn->holds_result = true;
	return txn_create(txn, &fields, &txn->result);
}

int staging_create(struct fs *fs, uint64_t *ret)
{
	struct fs_attr attr;
	int r = txn_run(fs, create_staging, NULL, &attr);

	if (r == 0)
		*ret = attr.stat.st_ino;
	return r;
}

/* Gives `child` a name that no path shows yet, so its ctime and the directory's mtime stay. */
static int add_entry(struct txn *txn, struct txn_inode *directory, const char *name,
		     struct txn_inode *child)
{
	CLEANUP(dirent_release) struct dirent_location location = { 0 };
	struct inode before = directory->inode;
	struct timespec ctime = child->inode.ctime;
	int r = dirent_find(&location, txn->fs, txn->view, directory->ino, name);

	if (r < 0 || location.slot >= 0)
		return r ?: -EIO;
	if (child->inode.links >= FS_LINK_MAX)
		return -EMLINK;

	write_buffered(txn);
	child->inode.links += S_ISDIR(child->inode.mode) ? 2 : 1;
	r = directory_set(txn, directory, &location, child);
	child->inode.ctime = ctime;
	directory->inode.mtime = before.mtime;
	if (before.links == 0)
		directory->inode.links = 0;
	return r;
}

/* ---- One inode ---- */

struct copying {
	struct fs *fs;
	const struct node *original;
	uint64_t directory;
	const char *name;
	struct timespec mtime;
	uint64_t partner; /* to link to, or 0 */
	uint64_t offset;  /* where the extents that are left begin */
	struct slice xattr_name, xattr_value;

	/* Once the batch is written. */
	uint64_t copy, next_offset;
};

static int share_extents(struct txn *txn, struct copying *copying, struct txn_inode *copy)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	const struct node *original = copying->original;
	size_t bytes = 0;

	extent_scan_begin(&scan, original->view, original->ino, &original->inode, copying->offset,
			  FS_SIZE_MAX);
	for (size_t count = 0; count < BATCH_EXTENTS_MAX && bytes < BATCH_BYTES_MAX; count++) {
		struct extent extent;
		int r = extent_scan_next(&scan, &extent);

		copying->next_offset = r > 0 ? extent.end : FS_SIZE_MAX;
		if (r <= 0)
			return r;
		extents_share(txn, copy, extent.start, extent.value, 0, extent.value->size);
		bytes += extent.value->data ? extent.value->size : 0;
	}
	return 0;
}

static int begin_copy(struct txn *txn, void *argument)
{
	struct copying *copying = argument;
	const struct inode *original = &copying->original->inode;
	const struct inode fields = {
		.mode = original->mode,
		.uid = original->uid,
		.gid = original->gid,
		.flags = original->flags & NODE_FLAGS,
		.size = original->size,
		.device = original->device,
		.target = original->target,
	};
	struct txn_inode *directory, *copy;
	int r = txn_lock(txn, copying->directory, &directory) ?: txn_create(txn, &fields, &copy);

	if (r != 0)
		return r;

	copy->inode.atime = original->atime;
	copy->inode.mtime = copying->mtime;
	copying->copy = copy->ino;
	return add_entry(txn, directory, copying->name, copy) ?: share_extents(txn, copying, copy);
}

static int copy_more_extents(struct txn *txn, void *argument)
{
	struct copying *copying = argument;
	struct txn_inode *copy;

	write_buffered(txn);
	return txn_lock(txn, copying->copy, &copy) ?: share_extents(txn, copying, copy);
}

static int add_xattr(struct txn *txn, void *argument)
{
	const struct copying *copying = argument;
	struct txn_inode *copy;

	write_buffered(txn);
	return txn_lock(txn, copying->copy, &copy)
		       ?: xattr_add(txn, copy, copying->xattr_name, copying->xattr_value);
}

static int copy_xattr(void *context, struct slice name, const struct lsm_value *value)
{
	struct copying *copying = context;

	copying->xattr_name = name;
	copying->xattr_value = slice_of_value(value);
	return txn_run(copying->fs, add_xattr, copying, NULL);
}

static int copy_inode(struct copying *copying)
{
	int r = txn_run(copying->fs, begin_copy, copying, NULL);

	while (r == 0 && copying->next_offset < copying->original->inode.data_end) {
		copying->offset = copying->next_offset;
		r = txn_run(copying->fs, copy_more_extents, copying, NULL);
	}
	return r ?: node_each_xattr(copying->original, copy_xattr, copying);
}

/* -EAGAIN if the partner has been removed since the plan was made. */
static int link_to_partner(struct txn *txn, void *argument)
{
	struct copying *copying = argument;
	struct txn_inode *directory, *partner;
	int r = txn_lock(txn, copying->directory, &directory)
			?: txn_lock(txn, copying->partner, &partner);

	if (r == -ESTALE || (r == 0 && partner->inode.links == 0))
		return -EAGAIN;

	copying->copy = copying->partner;
	return r ?: add_entry(txn, directory, copying->name, partner);
}

/* ---- Trees ---- */

struct filling {
	struct plan *plan;
	struct timespec now;
	struct staged_name top_name;
	/* By depth, the directory that the entry at hand goes in: the staging one, then copies. */
	uint64_t *directories;
	size_t capacity;
};

static int compare_times(const void *left, const void *right)
{
	const struct timespec *a = left, *b = right;

	if (a->tv_sec != b->tv_sec)
		return a->tv_sec < b->tv_sec ? -1 : 1;
	return (a->tv_nsec > b->tv_nsec) - (a->tv_nsec < b->tv_nsec);
}

/*
 * What a merge brings must be newer than all that was built in the source, or make(1) would miss
 * it. And what was out of date in the branch must stay so: each earlier file adds a nanosecond.
 */
static struct timespec mtime_of_copy(const struct filling *filling, const struct node *original)
{
	const struct plan *plan = filling->plan;
	size_t low = 0, high = plan->mtime_count;
	uint64_t ns;

	if (plan->is_restore || node_is_directory(original))
		return original->inode.mtime;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_times(&plan->mtimes[middle], &original->inode.mtime) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	ns = (uint64_t)filling->now.tv_nsec + low;
	return (struct timespec){ filling->now.tv_sec + (time_t)(ns / NS_PER_S),
				  (long)(ns % NS_PER_S) };
}

static int copy_place(void *context, const struct place *place)
{
	struct filling *filling = context;
	const struct node *original = &place->nodes[0];
	struct lookup_count *partner = NULL;
	struct copying copying = {
		.fs = filling->plan->fs,
		.original = original,
		.directory = filling->directories[place->depth],
		.name = place->depth == 0 ? filling->top_name.text : place->name,
		.mtime = mtime_of_copy(filling, original),
	};
	int r;

	if (ARRAY_RESERVE(filling->directories, filling->capacity, place->depth + 2) < 0)
		return -ENOMEM;
	if (node_has_several_names(original)) {
		partner = lookup_counts_add(&filling->plan->partners, original->ino);
		if (!partner)
			return -ENOMEM;
		copying.partner = partner->count;
	}

	r = copying.partner != 0 ? txn_run(copying.fs, link_to_partner, &copying, NULL)
				 : copy_inode(&copying);
	if (partner)
		partner->count = copying.copy & LOOKUP_COUNT_MAX;
	filling->directories[place->depth + 1] = copying.copy;
	return r;
}

static int fill_step(struct filling *filling, size_t position)
{
	CLEANUP(node_release) struct node want = { 0 };
	struct plan *plan = filling->plan;
	struct step *step = &plan->steps[position];
	int r = node_load(&want, plan->wanted, step->want);

	filling->top_name = staged_name_of(position);
	r = r ?: plan_walk_wanted(plan, &want, step->path, copy_place, filling);
	if (r == 0)
		step->copy = filling->directories[1];
	return r;
}

int staging_fill(struct plan *plan, uint64_t staging)
{
	struct filling filling = { plan, .now = fs_now(plan->fs) };
	int r = ARRAY_RESERVE(filling.directories, filling.capacity, 2);

	if (r < 0)
		return r;
	if (plan->mtime_count > 0)
		qsort(plan->mtimes, plan->mtime_count, sizeof(*plan->mtimes), compare_times);

	filling.directories[0] = staging;
	for (size_t i = 0; i < plan->count && r == 0; i++)
		if (plan->steps[i].action == STEP_EXCHANGE && plan->steps[i].want != 0)
			r = fill_step(&filling, i);
	free(filling.directories);
	return r;
}

/* ---- The daemon's own files ---- */

struct own_file {
	uint64_t staging;
	const char *name;
	struct slice contents;
};

static int add_own_file(struct txn *txn, void *argument)
{
	const struct own_file *request = argument;
	const struct inode fields = { S_IFREG, .flags = FS_FLAG_NOATIME,
				      .size = request->contents.size };
	struct txn_inode *staging, *file;
	int r = txn_lock(txn, request->staging, &staging) ?: txn_create(txn, &fields, &file);

	r = r ?: extents_write(txn, file, 0, request->contents);
	return r ?: add_entry(txn, staging, request->name, file);
}

int staging_add_file(struct fs *fs, uint64_t staging, const char *name, struct slice contents)
{
	return txn_run(fs, add_own_file, &(struct own_file){ staging, name, contents }, NULL);
}
