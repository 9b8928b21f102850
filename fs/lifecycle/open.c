/*
 * Opening, making and closing a file system.
 *
 * A writable open first reads the superblock read-only, so that a store which must be refused
 * is left untouched. A store with no keys is formatted by one batch, so a crash leaves it
 * empty or whole. Then the snapshots are listed, and the orphans that a crash left are freed.
 * A close drops all lookups, frees the orphans that this leaves, and gives back the unused
 * inode numbers.
 */
#include "core/view_totals.h"
#include "data/read.h"
#include "lsm_remote.h"
#include "names/orphan.h"

#include <stdio.h>
#include <unistd.h>

/* Small files stay in the tables, where they compress together. */
#define INLINE_THRESHOLD 2048
#define READ_AHEAD_SIZE (16 * MIB)
#define INODE_CACHE_SIZE (32 * MIB)

DEFINE_CLEANUP(struct lsm, lsm_close)

void fs_options_init(struct fs_options *options)
{
	*options = (struct fs_options){
		.inode_cache_size = INODE_CACHE_SIZE,
		.read_ahead_size = READ_AHEAD_SIZE,
		.root_uid = geteuid(),
		.root_gid = getegid(),
		.owner_uid = geteuid(),
		.owner_gid = getegid(),
	};
	lsm_options_init(&options->lsm);
	options->lsm.inline_threshold = INLINE_THRESHOLD;
	options->lsm.drop_behind = true; /* the kernel caches our files */
}

/* Where a failure to open is put into words. */
struct error_sink {
	const char *path;
	struct lsm_error *error;
};

static int fail_open(const struct error_sink *to, int r, const char *cause)
{
	if (to->error)
		snprintf(to->error->message, sizeof(to->error->message), "%s: %s", to->path, cause);
	return r;
}

static int fail_open_foreign(const struct error_sink *to)
{
	return fail_open(to, -EMEDIUMTYPE,
			 "this is a key-value store, but not an lsmfs file system");
}

static int fail_open_version(const struct error_sink *to, uint32_t version)
{
	char cause[128];

	snprintf(cause, sizeof(cause), UNKNOWN_VERSION_FORMAT, version);
	return fail_open(to, -EPROTONOSUPPORT, cause);
}

static int has_keys(struct lsm *db)
{
	int r = 0;

	for (unsigned tree = 0; r == 0 && tree < lsm_tree_count(db); tree++) {
		CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;

		r = lsm_iter_new(db, tree, &(struct lsm_iter_options){ 0 }, &iter);
		if (r >= 0)
			r = lsm_iter_first(iter);
	}
	return r;
}

/* Returns 1, 0 if the store has no keys yet, or -errno. */
static int find_superblock(struct lsm *db, struct superblock *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct fs_key key = key_of_kind(0, KEY_SUPERBLOCK);
	int r = lsm_get(db, NULL, key.tree, key.bytes, key.size, &value);

	if (r < 0)
		return r;
	if (r == 0) {
		r = has_keys(db);
		return r > 0 ? -EMEDIUMTYPE : r;
	}

	r = superblock_decode(slice_of_value(&value), ret);
	return r < 0 ? r : 1;
}

/* As find_superblock(), with a failure put into words. */
static int read_superblock(struct lsm *db, const struct error_sink *to, struct superblock *ret)
{
	int r = find_superblock(db, ret);

	if (r == -EMEDIUMTYPE)
		return fail_open_foreign(to);
	if (r == -EUCLEAN)
		return fail_open(to, r, "the file system's superblock is damaged; run lsmfsck");
	if (r == -ESTALE)
		return fail_open(to, r,
				 "a table that may hold the file system's superblock is missing; "
				 "run lsmfsck, which names it");
	if (r == -EPROTONOSUPPORT)
		return fail_open_version(to, ret->version);
	return r < 0 ? fail_open(to, r, lsm_strerror(r)) : r;
}

static int open_store(const char *path, const struct lsm_options *options,
		      const struct error_sink *to, struct lsm **ret)
{
	int r = lsm_open(path, options, ret, to->error);

	if ((r == -EUCLEAN || r == -ESTALE) && to->error &&
	    !strstr(to->error->message, "lsmfsck")) {
		size_t used = strlen(to->error->message);

		snprintf(to->error->message + used, sizeof(to->error->message) - used,
			 "; run lsmfsck");
	}

	/* The options have been checked, so it is the store's trees that do not match. */
	return r == -EINVAL ? fail_open_foreign(to) : r;
}

/* A writable open leaves a trace, so a store that must be refused is found out read-only. */
static int probe(const char *path, struct lsm_options options, const struct error_sink *to)
{
	CLEANUP(lsm_closep) struct lsm *db = NULL;
	struct lsm_remote_options reader;
	struct superblock superblock = { 0 };
	int r;

	/* The superblock's table may need healing. */
	if (options.remote) {
		reader = *options.remote;
		reader.push = reader.changeable = false;
		reader.local_size = 0;
		reader.closing_status = NULL;
		options.remote = &reader;
	}
	options.create = false;
	options.read_only = options.manual = true;
	options.on_event = NULL;
	r = open_store(path, &options, to, &db);
	if (r < 0)
		return r == -ENOENT ? 0 : r;

	return read_superblock(db, to, &superblock);
}

static struct inode new_root(const struct fs *fs)
{
	struct inode root = {
		.mode = S_IFDIR | 0755,
		.uid = fs->options.root_uid,
		.gid = fs->options.root_gid,
		.links = 2,
		.parent = FS_ROOT_INO,
	};

	root.atime = root.mtime = root.ctime = root.birth_time = fs_now(fs);
	return root;
}

/* One batch, so that a crash leaves either a file system or a store with no keys. */
static int format(struct fs *fs)
{
	const struct lsm_write_options durably = { LSM_DURABILITY_SYNC, .use_reserve = true };
	struct txn txn = { .fs = fs };
	struct inode root = new_root(fs);
	int r;

	fs->superblock.version = FS_FORMAT_VERSION;
	r = environment_secret(&fs->options.lsm.environment, fs->superblock.name_secret);
	if (r >= 0)
		r = workspace_take(&fs->workspaces, fs->live.db, &txn.work);
	if (r < 0)
		return r;

	superblock_encode(&fs->superblock, txn_record(&txn));
	txn_put_record(&txn, key_of_kind(0, KEY_SUPERBLOCK));
	lease_encode(FS_ROOT_INO + 1, txn_record(&txn));
	txn_put_record(&txn, key_of_kind(0, KEY_LEASE));
	counters_encode(&(struct counters){ .inodes = 1 }, txn_record(&txn));
	txn_put_record(&txn, key_of_kind(0, KEY_COUNTERS));
	inode_encode(&root, txn_record(&txn));
	txn_put_record(&txn, key_of_kind(FS_ROOT_INO, KEY_INODE));

	r = txn.out_of_memory ? -ENOMEM : lsm_write(fs->live.db, txn.work->batch, &durably);
	lsm_batch_clear(txn.work->batch);
	workspace_return(&fs->workspaces, txn.work);
	fs->is_new = true;
	return r;
}

/* A store whose making was cut short reads as the empty file system that it will become. */
static int synthesize_root(struct fs *fs)
{
	struct inode root = new_root(fs);
	int r = inode_cache_pin_new(fs->inode_cache, FS_ROOT_INO, root.target, &fs->unwritten_root);

	if (r < 0)
		return r;

	inode_cache_publish(fs->inode_cache, fs->unwritten_root, &root);
	return 0;
}

/* Only statfs needs them, so damage here must not keep the file system from opening. */
static int load_counters(struct fs *fs)
{
	struct counters counters;
	int r = fs_view_get_counters(&fs->live, &counters);

	if (r == 0)
		fs->inodes = counters.inodes;
	return r == -ENOMEM ? r : 0;
}

static bool is_taken_over(const struct fs_options *options)
{
	return options->lsm.handover && options->lsm.handover->taken_over;
}

static int start(struct fs *fs, const struct error_sink *to)
{
	bool read_only = fs->options.lsm.read_only;
	int r = read_superblock(fs->live.db, to, &fs->superblock);

	if (r < 0)
		return r;

	if (r > 0)
		r = load_counters(fs);
	else
		r = read_only ? synthesize_root(fs) : format(fs);
	if (r >= 0)
		r = snapshot_table_load(fs);
	if (r < 0)
		return fail_open(to, r, lsm_strerror(r));

	/* After a handover the kernel may still hold them. */
	if (!read_only && !is_taken_over(&fs->options)) {
		uint64_t found = fs->reaper->reap_all(fs);

		fs->orphans += found;
	}
	return 0;
}

int fs_open(const char *path, const struct fs_options *options, struct fs **ret,
	    struct lsm_error *error)
{
	const struct error_sink to = { .path = path ? path : "the store", .error = error };
	CLEANUP(fs_freep) struct fs *fs = NULL;
	int r;

	r = fs_new(options, &orphan_reaper, &fs);
	if (r >= 0 && options->read_ahead_size > 0 && !options->lsm.manual)
		r = read_ahead_new(options->read_ahead_size, read_window, fs, &fs->read_ahead);
	if (r < 0)
		return fail_open(&to, r, lsm_strerror(r));

	r = lsm_options_check(&fs->options.lsm, error);
	if (r >= 0 && !options->lsm.read_only && !is_taken_over(options))
		r = probe(path, fs->options.lsm, &to);
	if (r >= 0)
		r = open_store(path, &fs->options.lsm, &to, &fs->live.db);
	if (r >= 0)
		r = start(fs, &to);
	if (r < 0)
		return r;

	*ret = TAKE(fs);
	return 0;
}

int fs_close(struct fs *fs)
{
	if (!fs)
		return 0;

	fs_freeing_stop(fs);
	inode_cache_forget_all(fs->inode_cache);
	if (fs->orphans != 0)
		fs->reaper->reap_all(fs);
	ino_allocator_return_unused(&fs->ino_allocator, &fs->live);
	return engine_result(fs_free(fs));
}

struct lsm *fs_store(struct fs *fs)
{
	return fs->live.db;
}

bool fs_is_new(const struct fs *fs)
{
	return fs->is_new;
}
