/* Fork, rollback and pull. The lease is kept from the present, so inode numbers never go back. */
#include "core/context.h"

int fs_fork(struct fs *fs, const char *path, struct lsm_checkpoint_options options,
	    struct lsm_error *error)
{
	struct fs_key lease = key_of_kind(0, KEY_LEASE);
	struct lsm_key keep = { lease.tree, lease.bytes, lease.size };

	options.keep = &keep;
	options.keep_count = 1;
	return lsm_checkpoint(fs->live.db, path, &options, error);
}

static int check_store(const char *path, struct fs_options options, struct lsm_error *error)
{
	struct lsm_remote_options unconnected;
	struct fs *fs;
	int r;

	/* Only file data is ever evicted. */
	lsm_remote_options_init(&unconnected);
	options.lsm.remote = &unconnected;
	options.lsm.read_only = options.lsm.manual = true;
	r = fs_open(path, &options, &fs, error);
	if (r >= 0)
		fs_close(fs);
	return r;
}

int fs_rollback(const char *path, const struct fs_options *store_options,
		struct lsm_rollback_options options, struct lsm_error *error)
{
	struct fs_options opening = *store_options;
	struct fs_key lease = key_of_kind(0, KEY_LEASE);
	struct lsm_key keep = { lease.tree, lease.bytes, lease.size };
	int r;

	opening.lsm.create = false;
	r = check_store(path, opening, error);
	if (r < 0)
		return r;

	fs_set_trees(&opening.lsm);
	options.keep = &keep;
	options.keep_count = 1;
	return lsm_rollback(path, &opening.lsm, &options, error);
}

int fs_pull(struct lsm_objects *objects, const char *path, const struct fs_options *store_options,
	    struct lsm_pull_options options, struct lsm_transfer_result *ret,
	    struct lsm_error *error)
{
	struct lsm_options store = store_options->lsm;
	struct fs_key lease = key_of_kind(0, KEY_LEASE);
	struct lsm_key keep = { lease.tree, lease.bytes, lease.size };

	fs_set_trees(&store);
	options.keep = &keep;
	options.keep_count = 1;
	return lsm_pull(objects, path, &store, &options, ret, error);
}
