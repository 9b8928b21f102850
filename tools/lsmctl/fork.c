/* The command fork. */
#include "fs_snapshot.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/store.h"
#include "lsmctl/target.h"
#include "remote_access.h"

#include <unistd.h>

static int fork_unmounted(const char *store, const char *path, const struct arguments *arguments)
{
	CLEANUP(fs_key_freep) struct lsm_master_key *key = NULL;
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	struct phase_progress shown = { .phase = "forking" };
	struct lsm_checkpoint_options how = {
		.snapshot = arguments->snapshot,
		.progress = phase_progress_show,
		.progress_context = &shown,
	};
	struct lsm_error error = { "" };
	struct fs_options options;
	struct fs *fs;
	int r = store_unlock(store, true, &arguments->key, &key);

	if (r < 0)
		return r;

	fs_options_init(&options);
	options.lsm.read_only = true;
	options.lsm.key = key;
	remote_access_init(&access, NULL, NULL);
	remote_access_directory(&access, store, &options.lsm);
	r = fs_open(store, &options, &fs, &error);
	if (r >= 0) {
		progress_init(&shown.progress);
		r = fs_fork(fs, path, how, &error);
		progress_clear(&shown.progress);
		fs_close(fs);
	}
	return r < 0 ? fail(r, "cannot fork: %s", escape(error.message).text) : 0;
}

static int fork_mounted(const struct fs_mount *mount, const char *path, const char *snapshot)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct call call = { .request.command = FS_COMMAND_FORK,
			     .doing = "fork",
			     .phase = "forking" };
	int r = target_open_mount(&target, mount);

	if (r >= 0)
		r = target_write_back(&target);
	if (r < 0)
		return r;
	if (strlen(path) >= sizeof(call.request.path))
		return fail(-ENAMETOOLONG, "%s: %s", escape(path).text, strerror(ENAMETOOLONG));

	snprintf(call.request.path, sizeof(call.request.path), "%s", path);
	snprintf(call.request.name, sizeof(call.request.name), "%s", snapshot ? snapshot : "");
	return target_call(&target, &call);
}

static int fork_store(const struct fs_mounts *mounts, const char *store, const char *path,
		      const struct arguments *arguments)
{
	const struct fs_mount *mount = fs_mounts_live_of(mounts, store);

	if (!mount)
		return fork_unmounted(store, path, arguments);
	return store_check_key_given(store, &arguments->key)
		       ?: fork_mounted(mount, path, arguments->snapshot);
}

int run_fork(const struct arguments *arguments)
{
	CLEANUP(fs_mounts_release) struct fs_mounts mounts = { 0 };
	CLEANUP(freep) char *store = NULL;
	CLEANUP(freep) char *path = NULL;
	int r = arguments->snapshot ? snapshot_check_name(arguments->snapshot) : 0;
	bool made;

	if (r >= 0)
		r = store_resolve_whole(arguments->operands[0],
					", or copy the part with `lsmctl clone`", &store);
	if (r < 0)
		return r;

	r = fs_path_canonical(arguments->operands[1], &path);
	if (r >= 0)
		r = fs_mounts_read(&mounts);
	if (r < 0)
		return fail(r, "cannot fork to %s: %s", escape(arguments->operands[1]).text,
			    strerror(-r));
	if (fs_path_within(path, store))
		return fail(-EINVAL, "%s lies within the store; choose another place",
			    escape(path).text);

	made = store_make_for_owner(store, path);
	r = fork_store(&mounts, store, path, arguments);
	if (r < 0 && made)
		rmdir(path);
	if (r >= 0)
		store_remember(path);
	return r;
}
