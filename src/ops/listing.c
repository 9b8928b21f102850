/* Reading directories. A cookie is enough to resume a listing, so no state is kept. */
#include "ops/request.h"

/* The reply takes the first half of the scratch, and the numbers of its inodes the second. */
#define REPLY_MAX (SESSION_IO_MAX / 2)

struct listing {
	fuse_req_t req;
	char *reply;
	size_t size, capacity;
	uint64_t *held;
	size_t held_count;
};

static struct listing listing_begin(fuse_req_t req, size_t size)
{
	uint64_t *scratch = session_scratch();

	return (struct listing){
		.req = req,
		.reply = (char *)scratch,
		.capacity = MIN(size, REPLY_MAX),
		.held = scratch + REPLY_MAX / sizeof(*scratch),
	};
}

static bool listing_advance(struct listing *listing, size_t entry_size)
{
	if (entry_size > listing->capacity - listing->size)
		return false;

	listing->size += entry_size;
	return true;
}

static void listing_reply(struct listing *listing, int r)
{
	struct fs *fs = fs_of(listing->req);

	if (r < 0)
		reply_status(listing->req, r);
	else if (fuse_reply_buf(listing->req, listing->reply, listing->size) < 0)
		for (size_t i = 0; i < listing->held_count; i++)
			fs_forget(fs, listing->held[i], 1);
}

static bool take_plain(void *context, const struct fs_dirent *entry)
{
	struct listing *listing = context;
	struct stat st = { .st_ino = entry->ino, .st_mode = entry->type };
	size_t size = fuse_add_direntry(listing->req, listing->reply + listing->size,
					listing->capacity - listing->size, entry->name, &st,
					(off_t)entry->cookie);

	return listing_advance(listing, size);
}

static bool take_plus(void *context, const struct fs_dirent *entry)
{
	struct listing *listing = context;
	/* With an `ino` of 0 the kernel takes the name alone. */
	struct fuse_entry_param param = { .attr = { .st_ino = entry->ino,
						    .st_mode = entry->type } };
	size_t size;

	if (entry->attr)
		param = entry_of(listing->req, entry->attr);

	size = fuse_add_direntry_plus(listing->req, listing->reply + listing->size,
				      listing->capacity - listing->size, entry->name, &param,
				      (off_t)entry->cookie);
	if (!listing_advance(listing, size))
		return false;

	if (entry->attr)
		listing->held[listing->held_count++] = entry->ino;
	return true;
}

static void op_readdir(fuse_req_t req, fuse_ino_t ino, size_t size, off_t cookie,
		       struct fuse_file_info *fi)
{
	struct listing listing = listing_begin(req, size);

	listing_reply(&listing,
		      fs_readdir(fs_of(req), ino, (uint64_t)cookie, take_plain, &listing));
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t cookie,
			   struct fuse_file_info *fi)
{
	struct listing listing = listing_begin(req, size);

	listing_reply(&listing,
		      fs_readdir_plus(fs_of(req), ino, (uint64_t)cookie, take_plus, &listing));
}

static void op_opendir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *fi)
{
	/* The kernel then stops asking, and caches listings. */
	if (volume_of(req)->keep_cache)
		fuse_reply_err(req, ENOSYS);
	else
		fuse_reply_open(req, fi);
}

void ops_add_listing(struct session_ops *ops)
{
	ops->base.opendir = op_opendir;
	ops->base.readdir = op_readdir;
	ops->base.readdirplus = op_readdirplus;
}
