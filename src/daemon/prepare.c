/* From the command line, the stored settings or a predecessor to the store's options. */
#include "daemon/daemon_private.h"

#include "base/escape.h"
#include "control/control.h"
#include "daemon/process.h"
#include "fs_dedupe.h"
#include "fs_store.h"
#include "log/log.h"
#include "mount/key.h"
#include "settings/bequest.h"

static void log_event(void *context, const struct lsm_event *event)
{
	const struct daemon *daemon = context;

	control_note_event(daemon->volume.control, event);
	if (event->kind == LSM_EVENT_WARNING)
		log_about(LOG_WARNING, daemon->paths.store, event->text);
}

static int bequeath(void *context, struct handover *handover)
{
	struct daemon *daemon = context;

	return bequest_leave(handover, &daemon->settings, daemon->key)
		       ?: (daemon->volume.states ? follower_bequeath(&daemon->follower) : 0);
}

/* The old daemon goes on by opening the store again, and a bucket may be out of reach or swept. */
static int check_bucket(void *context, struct lsm_error *error)
{
	struct daemon *daemon = context;

	if (daemon->volume.states)
		return follower_check_store(&daemon->follower, error);
	return remote_mount_try_again(&daemon->remote, daemon->fs_options, error);
}

static int prepare_succession(struct daemon *daemon)
{
	const struct options *options = &daemon->settings.running;
	struct succession *succession = &daemon->succession;

	succession->supervised = options->supervise;
	succession->bequeath = bequeath;
	succession->context = daemon;
	daemon->fs_options.lsm.handover = &succession->engine;
	succession->check_bucket =
		daemon->remote.is_bucket || follower_is_wanted(options) ? check_bucket : NULL;
	return is_heir(daemon) && daemon->remote.is_bucket
		       ? bequest_take_bucket_head(&succession->handover, &daemon->remote.head)
		       : 0;
}

static int inherit_paths_and_key(struct daemon *daemon)
{
	const struct handover_record *record = daemon->succession.handover.record;
	int r = bequest_take_key(&daemon->succession.handover, &daemon->key);

	daemon->settings.typed = record->options;
	daemon->settings.handover = &daemon->succession.handover;
	daemon->settings.stored.vouched = record->approved;
	memcpy(daemon->settings.home, record->home, sizeof(record->home));
	daemon->paths.store = strdup(record->store);
	daemon->paths.point = strdup(record->point);
	return daemon->paths.store && daemon->paths.point ? r : log_error(-ENOMEM, "out of memory");
}

static bool may_wait_for_network(void)
{
	return !fs_is_reading_ahead() && !fs_is_reading_original() && session_may_wait();
}

static int prepare_remote(struct daemon *daemon)
{
	const struct daemon_config *config = daemon->config;
	const struct remote_options *options = &daemon->settings.running.remote;
	int r = is_heir(daemon)
			? bequest_take_credentials(&config->handover, options, &daemon->remote)
			: 0;

	if (r == 0)
		r = remote_mount_prepare(&daemon->remote, options, config->store,
					 &daemon->fs_options.lsm);

	daemon->remote.access.remote.may_wait = may_wait_for_network;
	daemon->remote.access.bucket.may_wait = may_wait_for_network;
	return r;
}

/* Checks the options that are in force, and derives the rest from them. */
static int configure(struct daemon *daemon, bool is_bucket)
{
	struct options *options = &daemon->settings.running;
	struct lsm_options *lsm = &daemon->fs_options.lsm;
	struct lsm_error error;
	int r = (is_bucket ? options_check_values : options_check_together)(options, &error);

	if (r < 0)
		return log_error(r, "%s", error.message);

	daemon->fs_options = options->fs;
	lsm->create = options->create && !lsm->read_only;
	lsm->on_event = log_event;
	lsm->event_context = daemon;
	r = prepare_remote(daemon);

	/* Programs are waiting, and keys that have gone must not end their mount. */
	if (r < 0 && is_heir(daemon) && mount_settings_push_by_themselves(&daemon->settings)) {
		options->remote = daemon->config->options.remote;
		r = prepare_remote(daemon);
	}
	return r ?: prepare_succession(daemon);
}

static int find_paths_and_key(struct daemon *daemon, const char *store)
{
	const struct options *options = &daemon->config->options;
	struct lsm_error error;
	int r = mount_paths_resolve(&daemon->paths, store, daemon->config->point, options);

	if (r < 0)
		return r;

	r = options->snapshot[0]
		    ? 0
		    : fs_store_wait(daemon->paths.store, options->fs.lsm.read_only, &error);
	if (r < 0)
		return log_error(r, "%s", error.message);

	mount_settings_find_home(&daemon->settings, daemon->paths.point);
	return mount_key_obtain(options, daemon->paths.store, &daemon->key);
}

/* A successor must not look into the mount, which nobody serves yet. */
static int check_backup_apart(const struct daemon *daemon)
{
	const char *remote = daemon->settings.running.remote.url;
	struct lsm_error error;
	int r = *remote && !is_heir(daemon) ? remote_check_apart(remote, daemon->paths.store,
								 daemon->paths.point, &error)
					    : 0;

	return r < 0 ? log_error(r, "%s", escape(error.message).text) : 0;
}

static int check_source(const struct daemon *daemon)
{
	const struct handover_record *record = daemon->succession.handover.record;
	const char *store = daemon->config->store;

	if (store && names_remote(store))
		return 0;
	if (is_heir(daemon) && record->descriptors[HANDOVER_BUCKET_HEAD] != 0)
		return log_error(-EHOSTUNREACH, "there is no backup at %s; mount its disk",
				 escape(record->store).text);
	if (daemon->config->options.follow)
		return log_error(
			-EINVAL,
			"follow is for a backup or a bucket that a store is pushed to; name "
			"that in place of the store, or mount its disk");
	return 0;
}

int daemon_prepare(struct daemon *daemon)
{
	const char *store = daemon->config->store;
	struct lsm_error error;
	int r = options_check_values(&daemon->config->options, &error);

	if (r < 0)
		return log_error(r, "%s", error.message);

	r = check_source(daemon);
	if (r < 0)
		return r;

	process_tune();
	if (store && names_remote(store)) {
		r = configure(daemon, true)
			    ?: (is_heir(daemon) ? inherit_paths_and_key(daemon)
						: find_paths_and_key(daemon, daemon->remote.store));
	} else {
		r = is_heir(daemon) ? inherit_paths_and_key(daemon)
				    : find_paths_and_key(daemon, store);
		if (r < 0)
			return r;

		mount_settings_load(&daemon->settings, daemon->paths.store, daemon->key);
		r = check_backup_apart(daemon) ?: configure(daemon, false);
		if (r < 0)
			mount_settings_explain_failure(&daemon->settings);
	}
	daemon->fs_options.lsm.key = daemon->key;
	return r
		       ?: mount_paths_name_snapshot(&daemon->paths,
						    daemon->config->options.snapshot,
						    daemon->key != NULL);
}
