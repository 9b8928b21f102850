#include "settings/reconfigure.h"

#include "base/escape.h"
#include "control/job.h"
#include "control/scrub_schedule.h"
#include "failure.h"
#include "fs_dedupe.h"
#include "fs_store.h"
#include "log/log.h"
#include "schedule/snapshot_schedule.h"
#include "settings/bequest.h"

/* ---- One function for each enum option_effect. A failure must change nothing. ---- */

static int tune_engine(struct mount_settings *settings, const struct options *wanted,
		       struct lsm_error *error)
{
	return lsm_tune(settings->db, &wanted->fs.lsm, error);
}

static int tune_scrub(struct mount_settings *settings, const struct options *wanted,
		      struct lsm_error *error)
{
	scrub_schedule_change(settings->control->scrub_schedule, wanted);
	return 0;
}

static int tune_remote(struct mount_settings *settings, const struct options *wanted,
		       struct lsm_error *error)
{
	const char *keys = wanted->remote.credentials;

	if (keys[0] == '/' && fs_path_within(keys, settings->control->point))
		return fail_with(
			error, -EINVAL,
			"the next mount could not read credentials that lie within it; move them");
	return remote_mount_change(settings->remote, &wanted->remote, settings->db,
				   settings->control, error);
}

/* A deletion could not be undone, so the schedule is told only once the setting is stored. */
static int tune_snapshots(struct mount_settings *settings, const struct options *wanted,
			  struct lsm_error *error)
{
	return 0;
}

static int tune_dedupe(struct mount_settings *settings, const struct options *wanted,
		       struct lsm_error *error)
{
	fs_dedupe_set(settings->fs, wanted->fs.dedupe);
	return 0;
}

static int (*const effects[OPTION_EFFECTS])(struct mount_settings *settings,
					    const struct options *wanted,
					    struct lsm_error *error) = {
	[OPTION_TUNES_ENGINE] = tune_engine, [OPTION_TUNES_SCRUB] = tune_scrub,
	[OPTION_TUNES_REMOTE] = tune_remote, [OPTION_TUNES_SNAPSHOTS] = tune_snapshots,
	[OPTION_TUNES_DEDUPE] = tune_dedupe,
};

/* ---- Changing ---- */

/* Puts the live options of `wanted` in force. After a failure, `running` says how far it got. */
static int put_in_force(struct mount_settings *settings, const struct options *wanted,
			struct lsm_error *error)
{
	for (enum option_effect effect = OPTION_NEXT_MOUNT + 1; effect < OPTION_EFFECTS; effect++) {
		struct options next = settings->running;
		bool differs = false;
		int r;

		FOR_EACH_OPTION(row) {
			if (row->effect == effect && option_differs(&next, wanted, row)) {
				option_copy(&next, wanted, row);
				differs = true;
			}
		}
		r = differs ? effects[effect](settings, &next, error) : 0;
		if (r < 0)
			return r;
		settings->running = next;
	}
	return 0;
}

/* A remote that is stored alone would be sought on another server by the next mount. */
static void complete_remote(const struct mount_settings *settings, struct slice asked,
			    struct buffer *edits)
{
	const struct remote_options *given = &settings->given->remote;
	const char *keys = settings->remote->access.credentials;
	CLEANUP(freep) char *endpoint = NULL;
	bool sets_remote = false;
	struct lsm_error ignored;

	FOR_EACH_EDIT(asked)
		sets_remote |= strncmp(edit, "remote=", strlen("remote=")) == 0 &&
			       s3_is_url(strchr(edit, '=') + 1);

	if (sets_remote && given->endpoint[0])
		fs_edits_suggest(edits, "endpoint", given->endpoint);
	if (sets_remote && given->credentials[0])
		fs_edits_suggest(edits, "credentials", keys);
	buffer_append(edits, asked);
	if (sets_remote && s3_resolve(&(struct s3_settings){ 0 }, &endpoint, &ignored) == 0 &&
	    endpoint)
		fs_edits_suggest(edits, "endpoint", endpoint);
}

/* The next daemon must start, and so must the next mount with the same command line. */
static int check_with_typed(const struct mount_settings *settings, const struct fs_settings *next,
			    struct lsm_error *error)
{
	CLEANUP(options_release) struct options options = { 0 };
	struct lsm_error cause;
	int r;

	options_init(&options);
	r = options_parse(&options, settings->typed);
	if (r < 0)
		return fail_with(error, r, "%s", strerror(-r));

	fs_settings_apply(next, &options, &cause);
	r = options_check_together(&options, &cause);
	if (r < 0)
		describe(error, "with this mount's -o, %.400s", cause.message);
	return r;
}

/* The new size is in force before it is written, so that a full store has room for that. */
static int change(struct mount_settings *settings, struct slice edits, struct lsm_error *error)
{
	struct options before = settings->running, wanted = *settings->given;
	struct fs_settings next = settings->stored;
	struct lsm_error other;
	int r = fs_settings_edit(&next, edits, error) ?: check_with_typed(settings, &next, error);

	r = r ?: fs_settings_approve(&next, error);
	if (r < 0)
		return r;

	fs_settings_apply(&next, &wanted, &other);
	r = put_in_force(settings, &wanted, error)
		    ?: fs_settings_write(&next, &settings->stored, settings->db, error);
	if (r == 0)
		settings->stored = next;
	else if (put_in_force(settings, &before, &other) < 0)
		log_line(LOG_ERR, "%s: settings that could not be stored stay in force: %s",
			 escape(next.store).text, escape(other.message).text);

	if (settings->handover && bequest_update(settings->handover, settings) < 0)
		log_line(LOG_NOTICE, "the next daemon of %s will have to find its keys anew",
			 escape(next.store).text);

	if (r == 0 && strcmp(before.snapshots, settings->running.snapshots) != 0)
		snapshot_schedule_change(settings->schedule, settings->running.snapshots);

	reconfigure_note_lapse(settings);
	return r;
}

void reconfigure_note_lapse(const struct mount_settings *settings)
{
	const struct fs_settings *stored = &settings->stored;

	settings->control->push_has_lapsed = !settings->running.remote.url[0] &&
					     !settings->running.fs.lsm.read_only &&
					     (fs_settings_value(stored, "remote").text[0] ||
					      fs_settings_note(stored, "remote").text[0]);
}

static int configure(struct mount_settings *settings, struct job *job)
{
	const struct fs_control_request *request = job->request;
	struct slice asked = slice_of(request->data, request->data_size);
	CLEANUP(buffer_release) struct buffer edits = { 0 };
	struct lsm_error error;
	int r;

	if (asked.size == 0 || asked.size > sizeof(request->data) || asked.data[asked.size - 1])
		return -EINVAL;
	if (settings->running.fs.lsm.read_only)
		return job_explain(job, -EROFS, "it is read-only; unmount it, and name the store");
	/* The daemon would sign with its own user's keys. */
	r = fs_edits_touch(asked, NULL) ? job_check_mounter(job, "change its remote") : 0;
	if (r < 0)
		return r;

	complete_remote(settings, asked, &edits);
	if (edits.failed)
		return -ENOMEM;

	r = change(settings, buffer_slice(&edits), &error);
	return r < 0 ? job_explain(job, r, error.message) : 0;
}

static int emit_setting(void *job, const struct fs_setting *setting)
{
	return job_emit(job, &(struct fs_record){
				     FS_RECORD_SETTING,
				     { setting->source, setting->state },
				     { setting->name, setting->value, setting->stored },
			     });
}

int reconfigure_run(void *context, struct job *job)
{
	struct mount_settings *settings = context;

	WITH_MUTEX(&settings->mutex);
	return (job->request->command == FS_COMMAND_CONFIGURE ? configure(settings, job) : 0)
		       ?: fs_settings_report(&settings->stored, &settings->running, settings->typed,
					     emit_setting, job);
}
