#include "daemon/daemon_private.h"

#include "base/escape.h"
#include "control/control.h"
#include "daemon/process.h"
#include "fs_branch.h"
#include "fs_store.h"
#include "log/log.h"
#include "mount/key.h"
#include "mount/utab.h"
#include "settings/bequest.h"

#include <fcntl.h>
#include <unistd.h>

static int mount_point(struct daemon *daemon)
{
	CLEANUP(buffer_release) struct buffer kernel_options = { 0 };
	const struct options *options = &daemon->settings.running;
	struct session_config config = {
		.point = daemon->paths.point,
		.source = mount_source(&daemon->paths),
		.subtype = FS_MOUNT_SUBTYPE,
		.writeback = options->fs.writeback,
		.no_polling = options->no_polling,
		.revalidates = options->follow,
		.ops = ops_table(),
		.context = &daemon->volume,
	};
	struct session_error error;
	int r;

	daemon->volume.store = daemon->paths.store;
	daemon->volume.options = options_given(options);
	daemon->volume.read_only = options->fs.lsm.read_only;
	daemon->volume.writeback = options->fs.writeback;
	daemon->volume.keep_cache = options->fs.atime != FS_ATIME_STRICT;
	/* A cached write is accepted before we hear of it, so the open is the place to refuse. */
	daemon->volume.check_opens =
		options->strict_open || options->fs.writeback || !daemon->volume.keep_cache;

	options_for_kernel(options, &kernel_options);
	if (buffer_status(&kernel_options) < 0)
		return log_error(-ENOMEM, "out of memory");
	config.options = (const char *)kernel_options.data;

	r = is_heir(daemon) ? succession_configure(&daemon->succession, &config)
			    : mount_remove_dead(&daemon->paths);
	if (r < 0)
		return r;

	r = session_mount(&config, &daemon->session, &error);
	if (r < 0)
		return log_error(r, "cannot mount on %s: %s", escape(config.point).text,
				 error.message);

	daemon->volume.session = daemon->session;
	log_adopt_libfuse();
	return options->no_symfollow && !is_heir(daemon) ? mount_forbid_symlinks(&daemon->paths)
							 : 0;
}

static void remove_parents(char *path, size_t highest)
{
	for (size_t at = strlen(path); highest > 0 && at >= highest; at--) {
		if (path[at] == '/') {
			path[at] = '\0';
			rmdir(path);
			path[at] = '/';
		}
	}
}

/* A store that root mounts stays its owner's to manage, and a new one to fill. */
static void find_owner(struct daemon *daemon)
{
	struct fs_options *options = &daemon->fs_options;
	struct stat st;

	if (stat(daemon->paths.store, &st) == 0) {
		options->owner_uid = st.st_uid;
		options->owner_gid = st.st_gid;
	}
	if (geteuid() == 0 && options->owner_uid != 0) {
		options->root_uid = options->owner_uid;
		options->root_gid = options->owner_gid;
	}
	daemon->volume.owner = options->owner_uid;
}

static int open_following(struct daemon *daemon, struct lsm_error *error)
{
	int r;

	daemon->follower = (struct follower){
		.store = daemon->paths.store,
		.options = &daemon->settings.running,
		.fs_options = &daemon->fs_options,
		.remote = &daemon->remote,
		.handover = &daemon->succession.handover,
		.volume = &daemon->volume,
	};
	r = follower_open(&daemon->follower, error);
	if (r == 0)
		timer_add(&daemon->timer, &daemon->follower.job);
	return r;
}

static int open_store(struct daemon *daemon)
{
	const struct lsm_options *lsm = &daemon->fs_options.lsm;
	char *store = daemon->paths.store;
	size_t made = lsm->create ? fs_path_make_parents(store) : 0;
	struct lsm_error error = { "" };
	int r;

	find_owner(daemon);
	r = follower_is_wanted(&daemon->settings.running)
		    ? open_following(daemon, &error)
		    : fs_open(store, &daemon->fs_options, &daemon->volume.fs, &error);
	if (r < 0)
		remove_parents(store, made);
	if (r == -ENOENT && !lsm->create)
		return log_error(-ENOMEDIUM, "there is no store at %s; %s", escape(store).text,
				 lsm->read_only ? "a read-only mount cannot create one"
						: "mount with -o create to make one");
	if (r < 0) {
		log_line(LOG_ERR, "%s", escape(error.message).text);
		if (mount_settings_push_by_themselves(&daemon->settings) && r != -EUCLEAN)
			mount_settings_explain_failure(&daemon->settings);
		return r;
	}

	/* Holding a backup's directory would keep its disk from being unmounted. */
	if (!daemon->volume.states && !daemon->remote.is_bucket)
		daemon->directory = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return mount_settings_attach(&daemon->settings, daemon->volume.fs, &daemon->remote,
				     daemon->volume.control);
}

static void check_root(const struct daemon *daemon)
{
	struct fs_attr root;
	int r = fs_getattr(daemon->volume.fs, FS_ROOT_INO, &root);

	if (r < 0)
		log_line(LOG_WARNING,
			 "warning: the root directory of %s cannot be read (%s), so no file and no "
			 "snapshot can be reached; unmount it and run lsmfsck",
			 escape(daemon->paths.store).text, strerror(-r));
}

/* The mount comes before the store, so that a refused mount leaves the store as it was. */
static int start(struct daemon *daemon)
{
	int r;

	lsm_master_key_relock(daemon->key);
	if (chdir("/") < 0)
		return log_error(-EIO, "cannot enter /: %s", strerror(errno));

	daemon->volume.control = control_new(daemon->paths.point);
	if (!daemon->volume.control)
		return log_error(-ENOMEM, "out of memory");
	daemon->volume.control_hooks = (struct control_hooks){ control_ioctl, control_note_proof };

	r = mount_point(daemon);
	if (r < 0)
		return r;

	r = remote_mount_attach(&daemon->remote, daemon->paths.store, &daemon->fs_options.lsm);
	if (r == 0)
		r = open_store(daemon);
	if (r == 0 && is_heir(daemon))
		r = succession_inherit(&daemon->succession, &daemon->volume);
	if (r < 0)
		return r;

	check_root(daemon);
	scrub_schedule_init(&daemon->scrub, &daemon->volume, &daemon->timer,
			    &daemon->settings.running, daemon->key != NULL);
	if (daemon->key && is_heir(daemon))
		mount_key_check_slots(daemon->paths.store, daemon->paths.point);
	remote_mount_announce(&daemon->remote, daemon->volume.fs, daemon->paths.store,
			      daemon->volume.control);

	snapshot_schedule_init(&daemon->schedule, &daemon->volume, &daemon->timer,
			       daemon->settings.running.snapshots);
	daemon->settings.schedule = &daemon->schedule;
	if (!daemon->fs_options.lsm.read_only)
		hint_sweep_init(&daemon->sweep, daemon->volume.fs, &daemon->timer);
	if (is_heir(daemon))
		return succession_start(&daemon->succession, &daemon->volume);

	mount_settings_announce(&daemon->settings);
	snapshot_schedule_catch_up(&daemon->schedule);
	r = session_start(daemon->session);
	if (r < 0)
		return log_error(r, "cannot serve %s: %s", escape(daemon->paths.point).text,
				 strerror(-r));
	return 0;
}

static void announce(struct daemon *daemon, int parent)
{
	struct escaped_text point = escape(daemon->paths.point);
	struct escaped_text store = escape(mount_source(&daemon->paths));
	bool is_new = fs_is_new(daemon->volume.fs);

	if (is_new || !daemon->config->quiet) {
		printf("lsmfs: mounted %s from the %s %s\n", point.text,
		       daemon->paths.snapshot ? "snapshot"
		       : is_new               ? "new store"
					      : "existing store",
		       store.text);
		fflush(stdout);
	}
	if (is_new && daemon->key)
		mount_key_advise(daemon->paths.point);
	if (parent >= 0) {
		process_detach(parent);
		log_line(LOG_INFO, "mounted %s from %s", point.text, store.text);
	}
	process_notify_ready();
}

/* Under supervision it returns only on failure, and answers no request after announcing. */
static int publish(struct daemon *daemon, int parent)
{
	struct succession *succession = &daemon->succession;
	struct lsm_error error;
	int r;

	mount_record(&daemon->paths);
	succession->detached = parent >= 0;
	succession->in_utab = !daemon->config->no_utab &&
			      utab_add(mount_source(&daemon->paths), daemon->paths.point,
				       options_given(&daemon->config->options));

	r = succession->supervised ? succession_prepare(succession, &daemon->volume, &error) : 0;
	if (r == 0)
		announce(daemon, parent);
	if (r == 0 && succession->supervised)
		r = succession_leave(succession, &daemon->volume, &error);
	return r < 0 ? log_error(r, "cannot supervise %s: %s", escape(daemon->paths.point).text,
				 escape(error.message).text)
		     : 0;
}

static void mark_closing(const struct daemon *daemon)
{
	if (daemon->directory >= 0 && fs_store_lock_closing(daemon->directory) < 0)
		log_line(LOG_NOTICE,
			 "%s cannot be marked as closing, so tools will not wait for it",
			 escape(daemon->paths.store).text);
}

/* As session_wait(). Background work may wait for requests, so it runs only meanwhile. */
static int wait_with_timer(struct daemon *daemon)
{
	int r = timer_start(&daemon->timer);

	if (r < 0)
		log_line(LOG_ERR, "%s: no scheduled work will be done: %s; run `lsmctl restart`",
			 escape(daemon->paths.point).text, strerror(-r));

	volume_start_freeing(&daemon->volume);
	r = session_wait(daemon->session);

	/* A job that is stalled can take long to end. */
	if (r <= 0)
		mark_closing(daemon);
	if (r <= 0 && daemon->volume.states)
		follower_cancel(&daemon->follower);
	timer_stop(&daemon->timer);
	fs_freeing_stop(daemon->volume.fs);
	return r;
}

static int serve(struct daemon *daemon)
{
	int r;

	while ((r = wait_with_timer(daemon)) > 0)
		succession_restart(&daemon->succession, &daemon->volume);
	return r < 0 ? log_error(r, "lost the connection of %s: %s",
				 escape(daemon->paths.point).text, strerror(-r))
		     : 0;
}

/* After a signal, programs may still have files open and mapped. */
static int write_back(const struct daemon *daemon)
{
	int r = session_is_serving(daemon->session) ? volume_write_back(&daemon->volume) : 0;

	return r < 0 ? log_error(r, "%s: cached writes were lost: %s",
				 escape(daemon->paths.point).text, strerror(-r))
		     : 0;
}

static int stop(struct daemon *daemon)
{
	int r = 0, written;

	mark_closing(daemon);
	if (daemon->succession.in_utab &&
	    utab_lists(mount_source(&daemon->paths), daemon->paths.point))
		utab_remove(daemon->paths.point);

	written = write_back(daemon);
	session_free(daemon->session);
	succession_end(&daemon->succession);
	if (daemon->volume.states)
		follower_close(&daemon->follower);
	if (daemon->volume.fs) {
		remote_mount_begin_close(&daemon->remote, daemon->directory);
		r = fs_close(daemon->volume.fs);
	}
	if (r < 0)
		log_line(LOG_ERR,
			 "closing %s failed, and its last writes may be lost: %s; run lsmfsck",
			 escape(daemon->paths.store).text, lsm_strerror(r));

	if (daemon->volume.fs && r == 0)
		r = remote_mount_finish(&daemon->remote, daemon->directory);

	if (daemon->directory >= 0)
		close(daemon->directory);
	return r < 0 ? r : written;
}

/* Tells the supervisor whether another daemon would fare any better. Returns `r`. */
static int note_failed_start(const struct daemon *daemon, int r)
{
	if (is_heir(daemon))
		daemon->succession.handover.record->source_is_gone =
			r == -EHOSTUNREACH || r == -EREMOTEIO || r == -ESRCH;
	return r;
}

static int run(struct daemon *daemon)
{
	int parent = -1, r, stopped;

	r = daemon_prepare(daemon);
	if (r < 0)
		return note_failed_start(daemon, r);

	if (!daemon->config->foreground) {
		parent = process_fork();
		if (parent < 0)
			return log_error(parent, "cannot start the daemon: %s", strerror(-parent));
	}

	r = start(daemon);
	/* A stop would end the mount, and free the files that are open but unlinked. */
	if (r < 0 && is_heir(daemon)) {
		note_failed_start(daemon, r);
		_exit(EXIT_FAILURE);
	}
	if (r == 0 && !is_heir(daemon))
		r = publish(daemon, parent);
	if (r == 0)
		r = serve(daemon);
	stopped = stop(daemon);
	return r < 0 ? r : stopped;
}

int daemon_run(const struct daemon_config *config)
{
	struct daemon daemon = { .config = config, .directory = -1 };
	int r;

	daemon.succession.handover = config->handover;
	succession_init(&daemon.succession);
	mount_settings_init(&daemon.settings, &config->options);
	r = run(&daemon);

	handover_release(&daemon.succession.handover);
	control_free(daemon.volume.control);
	remote_mount_release(&daemon.remote);
	lsm_master_key_free(daemon.key);
	mount_paths_release(&daemon.paths);
	return r;
}

int daemon_take_over(struct daemon_config *config, const char *fd)
{
	const struct handover_record *record;
	int r = handover_adopt(&config->handover, fd);

	if (r < 0)
		return r;

	record = config->handover.record;
	config->store = record->store;
	config->point = record->point;
	config->foreground = true;
	return bequest_take_options(&config->handover, &config->options) ?: daemon_run(config);
}
