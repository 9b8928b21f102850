/* The command rollback. */
#include "fs_check.h"
#include "fs_snapshot.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/store.h"
#include "remote_access.h"

static void show_check(void *context, const char *phase, uint64_t done, uint64_t total)
{
	progress_show(context, phase, done, total);
}

/* A rollback keeps most files unread. Evicted ones are not downloaded for this. */
static void warn_of_damage(const char *store, const struct lsm_master_key *key,
			   const char *snapshot)
{
	struct progress progress;
	struct fs_check_options options = { .on_progress = show_check, .context = &progress };
	struct fs_check_result result;
	struct fs_options defaults;
	struct lsm_error error;
	int r;

	fs_options_init(&defaults);
	options.store = defaults.lsm;
	options.store.key = key;
	progress_init(&progress);
	r = fs_check(store, &options, &result, &error);
	progress_clear(&progress);
	if (r < 0)
		complain("warning: rolled back, but the result could not be checked: %s; run "
			 "lsmfsck",
			 error.message);
	else if (result.remaining > 0)
		complain("warning: %s is rolled back to %s, but is damaged, so files may be "
			 "unreadable; lsmfsck names them",
			 escape(store).text, escape(snapshot).text);
}

int run_rollback(const struct arguments *arguments)
{
	CLEANUP(fs_key_freep) struct lsm_master_key *key = NULL;
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	CLEANUP(freep) char *store = NULL;
	struct phase_progress shown = { .phase = "rolling back" };
	struct lsm_rollback_options how = {
		.snapshot = arguments->operands[1],
		.discard_later = arguments->discard_later,
		.progress = phase_progress_show,
		.progress_context = &shown,
	};
	struct lsm_error error = { "" };
	struct fs_options options;
	int r = snapshot_check_name(how.snapshot);

	if (r >= 0)
		r = store_resolve_whole(arguments->operands[0],
					", or take the part back with `lsmctl restore`", &store);
	if (r >= 0)
		r = store_unlock(store, false, &arguments->key, &key);
	if (r < 0)
		return r;

	fs_options_init(&options);
	options.lsm.key = key;
	remote_access_init(&access, NULL, NULL);
	remote_access_directory(&access, store, &options.lsm);
	progress_init(&shown.progress);
	r = fs_rollback(store, &options, how, &error);
	progress_clear(&shown.progress);
	if (r < 0)
		return fail(r, "%s%s", escape(error.message).text,
			    r == -EEXIST ? "; give --discard-later to delete them" : "");

	warn_of_damage(store, key, how.snapshot);
	return 0;
}
