#include "settings/mount_settings.h"

#include "base/escape.h"
#include "fs_store.h"
#include "log/log.h"
#include "settings/reconfigure.h"

void mount_settings_init(struct mount_settings *settings, const struct options *given)
{
	*settings = (struct mount_settings){
		.given = given,
		.typed = options_given(given),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.running = *given,
		.stored.home = settings->home,
	};
}

/* A daemon that looked into its own mount could wait for itself. */
void mount_settings_find_home(struct mount_settings *settings, const char *point)
{
	CLEANUP(freep) char *home = NULL;

	if (fs_store_home(&home) == 0 && !fs_path_within(home, point) &&
	    strlen(home) < sizeof(settings->home))
		snprintf(settings->home, sizeof(settings->home), "%s", home);
}

void mount_settings_load(struct mount_settings *settings, const char *store,
			 const struct lsm_master_key *key)
{
	struct lsm_error error;

	settings->stored.store = store;
	if (fs_settings_read(&settings->stored, key, &error) == 0 &&
	    !fs_settings_apply(&settings->stored, &settings->running, &error))
		log_line(LOG_WARNING, "warning: %s: %s, and mounts without it", escape(store).text,
			 error.message);
}

bool mount_settings_push_by_themselves(const struct mount_settings *settings)
{
	return settings->running.remote.url[0] && !settings->given->remote.url[0];
}

void mount_settings_explain_failure(const struct mount_settings *settings)
{
	bool has_any = false;

	FOR_EACH_OPTION(row)
		has_any |= option_differs(&settings->running, settings->given, row);
	if (has_any)
		log_line(LOG_ERR,
			 "%s has stored settings, which `lsmctl config` shows and changes%s",
			 escape(settings->stored.store).text,
			 mount_settings_push_by_themselves(settings)
				 ? "; -o remote=none mounts it without pushing"
				 : "");
}

int mount_settings_attach(struct mount_settings *settings, struct fs *fs,
			  struct remote_mount *remote, struct control *control)
{
	struct fs_settings loaded = settings->stored;
	struct lsm_config config;

	settings->fs = fs;
	settings->db = fs_store(fs);
	settings->remote = remote;
	settings->control = control;
	control->run_settings = reconfigure_run;
	control->settings = settings;
	if (remote->is_bucket || settings->running.snapshot[0])
		return 0;

	lsm_config_get(settings->db, &config);
	fs_settings_take(&settings->stored, &config);
	if (strcmp(loaded.config.text, settings->stored.config.text) != 0)
		return log_error(-EAGAIN,
				 "the settings of %s changed while it was opened; try again",
				 escape(loaded.store).text);

	reconfigure_note_lapse(settings);
	return 0;
}

/* The remote's options that the store has, as settings or else as notes. */
static struct escaped_text describe_remote(const struct fs_settings *stored, bool as_notes)
{
	CLEANUP(buffer_release) struct buffer words = { 0 };

	FOR_EACH_OPTION(row) {
		struct option_text value =
			(as_notes ? fs_settings_note : fs_settings_value)(stored, row->name);

		if (row->storage == OPTION_APPROVED && value.text[0])
			buffer_printf(&words, " %s=%s", row->name, value.text);
	}
	return escape_slice(buffer_slice(&words));
}

static void warn_of_lapse(const struct mount_settings *settings)
{
	const struct fs_settings *stored = &settings->stored;
	bool is_stored = fs_settings_value(stored, "remote").text[0];
	const char *cause = "an earlier mount had";
	const char *cure = "`lsmctl config` stores those for every mount";

	if (is_stored && stored->is_approved) {
		cause = "this mount leaves out";
		cure = "a mount without remote=none pushes again";
	} else if (is_stored && !settings->home[0]) {
		cause = "with lsmfs's home hidden by the mount, it cannot have";
		cure = "give those with -o, or set LSMFS_HOME and store them with `lsmctl config`";
	} else if (is_stored) {
		cause = "in another place or for another user it had";
		cure = "if this store is to push there, store those again with `lsmctl config`";
	}
	log_line(LOG_WARNING,
		 "warning: %s is no longer pushed: %s%s; %s, and `lsmctl config --unset remote` on "
		 "it ends this warning",
		 escape(stored->store).text, cause, describe_remote(stored, !is_stored).text, cure);
}

static void warn_of_lost_cap(const struct mount_settings *settings)
{
	const struct fs_settings *stored = &settings->stored;
	struct option_text size = fs_settings_note(stored, "size");

	if (size.text[0] && settings->running.fs.lsm.capacity == 0 &&
	    !options_has_row(settings->typed, option_find("size")))
		log_line(
			LOG_WARNING,
			"warning: %s has no cap now: an earlier mount had size=%s; `lsmctl config` "
			"stores that for every mount, and `lsmctl config --unset size` on it ends "
			"this warning",
			escape(stored->store).text, escape(size.text).text);
}

void mount_settings_announce(struct mount_settings *settings)
{
	const struct remote_access *access = settings->remote->current;
	struct fs_settings noted = settings->stored;
	struct lsm_error error = { "the settings are too long" };

	if (settings->running.fs.lsm.read_only)
		return;

	if (settings->control->push_has_lapsed)
		warn_of_lapse(settings);
	warn_of_lost_cap(settings);

	if (fs_settings_note_given(&noted, &settings->running, settings->typed) == 0 &&
	    fs_settings_write(&noted, &settings->stored, settings->db, &error) == 0)
		settings->stored = noted;
	else
		log_line(LOG_NOTICE, "%s cannot note its options, to warn if they are left out: %s",
			 escape(noted.store).text, escape(error.message).text);

	/* Without it, `lsmctl push` asks for the destination once more. */
	if (access->remote.push && settings->home[0] &&
	    fs_approval_add(settings->home, noted.store, access->settings) < 0)
		log_line(LOG_INFO, "cannot remember where %s is pushed", escape(noted.store).text);
}
