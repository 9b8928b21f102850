#include "offsite.h"

#include "base/escape.h"
#include "base/size.h"
#include "fs_store.h"
#include "log/log.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#define CACHE_DIRECTORY "/var/tmp" /* /tmp is often memory */

static const char *unless_empty(const char *text)
{
	return text && *text ? text : NULL;
}

static int check_options(const struct remote_options *options, bool is_bucket, bool read_only)
{
	bool pushes = options->url[0] && !read_only;

	if (is_bucket && !read_only)
		return log_error(-EINVAL,
				 "a bucket can only be mounted with -o ro; to write, `lsmctl pull` "
				 "it, then mount that store with -o remote=");
	if (is_bucket && options->url[0])
		return log_error(-EINVAL, "remote= is for a store in a directory; leave it out");
	if (options->takeover && !pushes)
		return log_error(-EINVAL, "takeover needs a writable mount with remote=");
	if (options->local_size > 0 && !options->url[0] && !is_bucket)
		return log_error(-EINVAL, "local= needs remote=, a place for what is evicted");
	if (options->local_size > 0 && options->local_size < MIB)
		return log_error(-EINVAL, "local= must be at least 1M");
	if (options->push_interval_ms == 0)
		return log_error(-EINVAL, "push_interval= must be above 0");
	if (options->transfers == 0 || options->transfers > LSM_TRANSFERS_MAX)
		return log_error(-EINVAL, "transfers= must be from 1 to %d", LSM_TRANSFERS_MAX);
	return 0;
}

int offsite_prepare(struct offsite *offsite, const struct remote_options *options,
		    const char *store, struct lsm_options *lsm)
{
	struct lsm_remote_options *engine = &offsite->access.remote;
	const char *temporary = getenv("TMPDIR"), *url;
	struct lsm_error error;
	int r;

	offsite->read_only = lsm->read_only;
	offsite->is_bucket = store && s3_is_url(store);
	r = check_options(options, offsite->is_bucket, lsm->read_only);
	if (r != 0)
		return r;

	s3_access_init(&offsite->access, unless_empty(options->endpoint),
		       unless_empty(options->credentials));
	url = offsite->is_bucket ? store : unless_empty(options->url);
	r = url ? s3_access_open(&offsite->access, url, &error) : 0;
	if (r != 0)
		return log_error(-EINVAL, "%s", escape(error.message).text);

	offsite->store = offsite->is_bucket ? engine->objects->url : store;
	offsite->access.bucket.cache_directory =
		temporary && temporary[0] == '/' ? temporary : CACHE_DIRECTORY;
	offsite->access.bucket.cache_size = options->local_size;
	engine->transfer.grace_s = (options->grace_ms + 999) / 1000;
	if (!url || lsm->read_only)
		return 0;

	engine->push = true;
	engine->transfer.takeover = options->takeover;
	engine->transfer.transfers = options->transfers;
	engine->push_interval_ms = options->push_interval_ms;
	engine->local_size = options->local_size;
	engine->close_wait_ms = options->unmount_wait_ms;
	engine->closing_status = &offsite->closing;
	return 0;
}

static bool is_absent_or_empty(const char *path)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;
	bool empty = true;

	if (!directory)
		return errno == ENOENT;

	while (empty && (entry = readdir(directory)))
		empty = entry->d_name[0] == '.' || strcmp(entry->d_name, "lost+found") == 0;
	closedir(directory);
	return empty;
}

/* The open would refuse it too, but leave an empty store where a pull may be about to go. */
static int check_before_creating(const struct lsm_remote_options *remote, const char *store)
{
	struct lsm_storage *pushed = NULL;
	struct lsm_error error;
	int r = lsm_bucket_open(remote->objects, NULL, &pushed, NULL, &error);

	lsm_bucket_free(pushed);
	if (r == -ENOENT || (remote->transfer.takeover && (r == 0 || r == -EUCLEAN)))
		return 0;
	if (r != 0)
		return log_error(r, "%s", escape(error.message).text);
	return log_error(-EPERM,
			 "%s holds a store, and %s does not; `lsmctl pull` it there first, or "
			 "choose another prefix for a new one",
			 escape(remote->objects->url).text, escape(store).text);
}

int offsite_attach(struct offsite *offsite, const char *store, struct lsm_options *lsm)
{
	struct lsm_error error;
	int r;

	if (!offsite->is_bucket) {
		s3_access_directory(&offsite->access, store, lsm);
		return lsm->remote->push && lsm->create && is_absent_or_empty(store)
			       ? check_before_creating(lsm->remote, store)
			       : 0;
	}

	r = s3_access_bucket(&offsite->access, lsm, &error);
	return r != 0 ? log_error(r, "%s", escape(error.message).text) : 0;
}

void offsite_greet(const struct offsite *offsite, struct fs *fs, const char *store,
		   struct control *control)
{
	struct lsm_remote_status status;

	control->objects = offsite->access.remote.objects;
	control->grace_s = offsite->access.remote.transfer.grace_s;
	if (offsite->read_only)
		return;

	fs_store_forget_unsent(store);
	lsm_remote_status(fs_store(fs), &status);
	if (status.evicted_files > 0 && !offsite->access.remote.push)
		log_line(LOG_WARNING,
			 "%s of %s is only in a bucket, and is read from there; without remote= "
			 "nothing new is pushed",
			 size_format(status.evicted_bytes).text, escape(store).text);
}

/*
 * The store is unlocked before the outcome is known here. So the note is made beforehand, and
 * its own lock holds a reader back until it is filled or removed. The log gets its text too.
 */
void offsite_begin_close(struct offsite *offsite, int directory)
{
	struct stat owner;
	int note;

	if (!offsite->access.remote.push)
		return;

	note = openat(directory, FS_UNSENT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (note < 0 || flock(note, LOCK_EX | LOCK_NB) < 0 || fstat(directory, &owner) < 0 ||
	    (geteuid() == 0 && fchown(note, owner.st_uid, owner.st_gid) < 0))
		log_line(LOG_NOTICE, "cannot make " FS_UNSENT_NAME " in the store: %s",
			 strerror(errno));
	offsite->note = MAX(note, 0);
}

int offsite_finish(const struct offsite *offsite, int directory)
{
	const struct lsm_remote_status *status = &offsite->closing;
	char text[3072];

	if (offsite->note > 0 && status->current)
		unlinkat(directory, FS_UNSENT_NAME, 0);
	if (!offsite->access.remote.push || status->current)
		return 0;

	snprintf(text, sizeof(text),
		 "unmounted, but %s lacks the changes of the last %" PRIu64 " s (%s unsent): %s. "
		 "They are safe in the store; `lsmctl push` or the next mount sends them%s",
		 escape(offsite->access.remote.objects->url).text, status->lag_ns / NS_PER_S + 1,
		 size_format(status->unsent_bytes).text,
		 status->error != 0 && status->error != -ECANCELED
			 ? escape(status->cause.message).text
			 : "unmount_wait= ran out",
		 status->fenced ? ", to another prefix or with a takeover" : "");
	log_line(LOG_ERR, "%s", text);
	if (offsite->note > 0)
		dprintf(offsite->note, "%s\n", text);
	return -ETIMEDOUT;
}

void offsite_release(struct offsite *offsite)
{
	if (offsite->note > 0)
		close(offsite->note);
	s3_access_release(&offsite->access);
}

int offsite_report_unsent(const char *store)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	char text[3072];
	ssize_t size;
	int note;

	buffer_printf(&path, "%s/" FS_UNSENT_NAME, store);
	note = path.failed || s3_is_url(store)
		       ? -1
		       : open((char *)path.data, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (note < 0)
		return 0;

	TEMP_FAILURE_RETRY(flock(note, LOCK_SH));
	size = read(note, text, sizeof(text));
	close(note);
	if (size == 0 && access((char *)path.data, F_OK) < 0)
		return 0;

	return log_error(-ETIMEDOUT, "%s",
			 size > 1 ? escape_slice(slice_of(text, (size_t)size - 1)).text
				  : "unmounted, but the last push did not finish");
}
