#include "mount/remote_mount.h"

#include "base/escape.h"
#include "base/size.h"
#include "failure.h"
#include "fs_store.h"
#include "log/log.h"
#include "optional_text.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#define CACHE_DIRECTORY "/var/tmp" /* /tmp is often memory */
/* For the message about an unfinished push, which has a URL and a cause in it. */
#define UNSENT_TEXT_SIZE 3072

static int check_options(const struct remote_options *options, bool is_bucket, bool read_only)
{
	bool pushes = options->url[0] && !read_only;

	if (is_bucket && !read_only)
		return log_error(-EINVAL,
				 "a backup can only be mounted with -o ro; to write, `lsmctl pull` "
				 "it, then mount that store with -o remote=");
	if (is_bucket && options->url[0])
		return log_error(-EINVAL, "remote= is for a store, not for a backup; leave it out");
	if (options->takeover && !pushes)
		return log_error(-EINVAL, "takeover needs a writable mount with remote=");
	return 0;
}

static int open_client(struct remote_mount *remote, const char *url, struct lsm_error *error)
{
	int r;

	if (remote->exported.size == 0)
		return remote_access_open(&remote->access, url, error);

	r = remote_access_import(&remote->access, buffer_slice(&remote->exported),
				 S3_KEYS_AND_COMMAND, error);
	explicit_bzero(remote->exported.data, remote->exported.size);
	return r;
}

static void set_limits(struct lsm_remote_options *engine, const struct remote_options *options,
		       bool pushes)
{
	engine->push = pushes;
	engine->transfer.grace_s = (options->grace_ms + 999) / 1000;
	engine->transfer.transfers = options->transfers;
	engine->push_interval_ms = options->push_interval_ms;
	engine->local_size = pushes ? options->local_size : 0;
	engine->close_wait_ms = options->unmount_wait_ms;
}

int remote_mount_prepare(struct remote_mount *remote, const struct remote_options *options,
			 const char *store, struct lsm_options *lsm)
{
	struct lsm_remote_options *engine = &remote->access.remote;
	const char *temporary = getenv("TMPDIR"), *url;
	struct lsm_error error;
	int r;

	remote->current = &remote->access;
	remote->options = *options;
	remote->read_only = lsm->read_only;
	remote->is_bucket = store && names_remote(store);
	r = check_options(options, remote->is_bucket, lsm->read_only);
	if (r != 0)
		return r;

	remote_access_init(&remote->access, unless_empty(remote->options.endpoint),
			   unless_empty(remote->options.credentials));
	url = remote->is_bucket ? store : unless_empty(options->url);
	r = url ? open_client(remote, url, &error) : 0;
	if (r != 0)
		return log_error(-EINVAL, "%s", escape(error.message).text);

	remote->store = remote->is_bucket ? engine->objects->url : store;
	remote->access.bucket.cache_directory =
		temporary && temporary[0] == '/' ? temporary : CACHE_DIRECTORY;
	remote->access.bucket.cache_size = options->local_size;
	set_limits(engine, options, url && !lsm->read_only);
	engine->transfer.takeover = options->takeover;
	engine->changeable = !lsm->read_only;
	engine->closing_status = &remote->closing;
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

/*
 * Refuses to make a new store for a prefix that holds one. The open would refuse too, but only
 * after making an empty store in the directory that the user will want to pull into.
 */
static int check_before_creating(const struct lsm_remote_options *remote, const char *store)
{
	struct lsm_storage *pushed = NULL;
	struct lsm_error error;
	int r = lsm_bucket_open(remote->objects, NULL, &pushed, NULL, &error);

	lsm_bucket_free(pushed);
	if (r == -ENOKEY)
		r = 0;
	if (r == -ENOENT || (remote->transfer.takeover && (r == 0 || r == -EUCLEAN)))
		return 0;
	if (r != 0)
		return log_error(r, "%s", escape(error.message).text);
	return log_error(-EPERM,
			 "%s holds a store, and %s does not; `lsmctl pull` it there first, or "
			 "choose another place for a new one",
			 escape(remote->objects->url).text, escape(store).text);
}

int remote_mount_attach(struct remote_mount *remote, const char *store, struct lsm_options *lsm)
{
	struct lsm_error error;
	int r;

	if (!remote->is_bucket) {
		remote_access_directory(&remote->access, store, lsm);
		return lsm->remote->push && lsm->create && is_absent_or_empty(store)
			       ? check_before_creating(lsm->remote, store)
			       : 0;
	}

	remote->access.bucket.head = &remote->head;
	r = remote_access_bucket(&remote->access, lsm, &error);
	return r != 0 ? log_error(r, "%s", escape(error.message).text) : 0;
}

static void tell_control(const struct remote_mount *remote, struct control *control)
{
	control->objects = remote->current->remote.objects;
	control->grace_s = remote->current->remote.transfer.grace_s;
}

int remote_mount_try_again(struct remote_mount *remote, struct fs_options options,
			   struct lsm_error *error)
{
	struct lsm_storage *storage = NULL;
	struct fs *fs = NULL;
	int r = lsm_bucket_open(remote->access.remote.objects, &remote->access.bucket, &storage,
				NULL, error);

	options.lsm.storage = storage;
	if (r == 0)
		r = fs_open(remote->store, &options, &fs, error);
	fs_close(fs);
	lsm_bucket_free(storage);
	return r;
}

void remote_mount_announce(const struct remote_mount *remote, struct fs *fs, const char *store,
			   struct control *control)
{
	struct lsm_remote_status status;

	tell_control(remote, control);
	control->shown_sequence = remote->access.head.sequence;
	control->shown_ns = remote->access.head.time_ns;
	if (remote->read_only)
		return;

	fs_store_forget_unsent(store);
	lsm_remote_status(fs_store(fs), &status);
	if (status.evicted_files > 0 && !remote->current->remote.push)
		log_line(LOG_WARNING,
			 "%s of %s is only in a bucket or a backup, and is read from there; "
			 "without remote= nothing new is pushed",
			 size_format(status.evicted_bytes).text, escape(store).text);
}

struct later_client {
	struct remote_options options;
	struct remote_access access;
	struct later_client *older;
};

static void later_client_free(struct later_client *client)
{
	remote_access_release(&client->access);
	free(client);
}
DEFINE_CLEANUP(struct later_client, later_client_free)

static bool is_same_place(const struct remote_options *a, const struct remote_options *b)
{
	return strcmp(a->url, b->url) == 0 && strcmp(a->endpoint, b->endpoint) == 0 &&
	       strcmp(a->credentials, b->credentials) == 0;
}

static int connect_anew(const struct remote_mount *remote, const struct remote_options *options,
			struct later_client **ret, struct lsm_error *error)
{
	/* A relative path is from the directory that the mount was made in. */
	bool keeps_keys = strcmp(options->credentials, remote->options.credentials) == 0;
	struct later_client *client = *ret = calloc(1, sizeof(*client));

	if (!client)
		return fail_with(error, -ENOMEM, "out of memory");
	client->options = *options;
	remote_access_init(&client->access, unless_empty(client->options.endpoint),
			   keeps_keys ? remote->access.credentials
				      : unless_empty(client->options.credentials));
	return options->url[0] ? remote_access_open(&client->access, options->url, error) : 0;
}

int remote_mount_change(struct remote_mount *remote, const struct remote_options *options,
			struct lsm *db, struct control *control, struct lsm_error *error)
{
	CLEANUP(later_client_freep) struct later_client *client = NULL;
	const struct remote_options *now =
		remote->later ? &remote->later->options : &remote->options;
	struct lsm_remote_options engine;
	struct remote_access *access;
	int r = is_same_place(now, options) ? 0 : connect_anew(remote, options, &client, error);

	if (r != 0)
		return r;

	access = client ? &client->access : remote->current;
	engine = access->remote;
	engine.transfer.takeover = false;
	set_limits(&engine, options, options->url[0]);
	r = lsm_remote_change(db, &engine, error);
	if (r != 0)
		return r;

	set_limits(&access->remote, options, options->url[0]);
	if (client) {
		client->older = remote->later;
		remote->later = TAKE(client);
	}
	remote->current = access;
	tell_control(remote, control);
	return 0;
}

/*
 * The store is unlocked before the outcome is known here. So the note is made beforehand, and
 * its own lock holds a reader back until it is filled or removed. The log gets its text too.
 */
void remote_mount_begin_close(struct remote_mount *remote, int directory)
{
	struct stat owner;
	int note;

	if (!remote->current->remote.push)
		return;

	note = openat(directory, FS_UNSENT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (note < 0 || flock(note, LOCK_EX | LOCK_NB) < 0 || fstat(directory, &owner) < 0 ||
	    (geteuid() == 0 && fchown(note, owner.st_uid, owner.st_gid) < 0))
		log_line(LOG_NOTICE, "cannot make " FS_UNSENT_NAME " in the store: %s",
			 strerror(errno));
	remote->note = MAX(note, 0);
}

int remote_mount_finish(const struct remote_mount *remote, int directory)
{
	const struct lsm_remote_status *status = &remote->closing;
	char text[UNSENT_TEXT_SIZE];

	if (remote->note > 0 && status->current)
		unlinkat(directory, FS_UNSENT_NAME, 0);
	if (!remote->current->remote.push || status->current)
		return 0;

	snprintf(text, sizeof(text),
		 "unmounted, but %s lacks the changes of the last %" PRIu64 " s (%s unsent): %s. "
		 "They are safe in the store; `lsmctl push` or the next mount sends them%s",
		 escape(remote->current->remote.objects->url).text, status->lag_ns / NS_PER_S + 1,
		 size_format(status->unsent_bytes).text,
		 status->error != 0 && status->error != -ECANCELED
			 ? escape(status->cause.message).text
			 : "unmount_wait= ran out",
		 status->fenced ? ", to another place or with a takeover" : "");
	log_line(LOG_ERR, "%s", text);
	if (remote->note > 0)
		dprintf(remote->note, "%s\n", text);
	return -ETIMEDOUT;
}

void remote_mount_release(struct remote_mount *remote)
{
	if (remote->note > 0)
		close(remote->note);
	buffer_release(&remote->exported);
	free(remote->head.data);
	remote_access_release(&remote->access);
	for (struct later_client *client = remote->later, *older; client; client = older) {
		older = client->older;
		later_client_free(client);
	}
}

int remote_mount_report_unsent(const char *store)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	char text[UNSENT_TEXT_SIZE];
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
