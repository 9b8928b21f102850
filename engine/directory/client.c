#include "directory/client.h"

#include "base/lock.h"
#include "directory/marker.h"
#include "directory/replace.h"
#include "directory/sectors.h"
#include "env/env.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>

/* No disk takes two names of these for the same, or refuses one. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

struct client {
	struct lsm_objects objects;
	struct medium medium;
	bool writable;
	atomic_bool cancelled;
	_Atomic uint64_t requests, sent_bytes, received_bytes;

	mutex_t mutex;
	bool is_bound GUARDED_BY(mutex);
	struct file_id backup GUARDED_BY(mutex); /* the one that it keeps to */
	char path[];
};

/* One call. */
struct visit {
	struct client *client;
	struct lsm_error *error;
	struct lsm_storage *directory;
	char file[NAME_MAX + 1]; /* that it is about */
};

static struct client *client_of(struct lsm_objects *objects)
{
	return container_of(objects, struct client, objects);
}

static void visit_end(struct visit *visit)
{
	if (visit->directory)
		visit->client->medium.close(visit->directory);
}

#define VISIT(name, objects, error)                                                                \
	CLEANUP(visit_end) struct visit name = { .client = client_of(objects), .error = (error) }

/* ---- Failures ---- */

/* Words an error of the host, and turns it into one that lsm_objects.h knows. */
static int host_failure(const struct visit *visit, int r, const char *verb, const char *what)
{
	const char *path = visit->client->path;

	if (r == -ENOSPC || r == -EDQUOT)
		return error_set(visit->error, -ENOSPC, "%s: %s; make room there", path,
				 r == -ENOSPC ? "the disk is full" : "your quota is used up");
	if (r == -EAGAIN)
		return error_set(visit->error, r, "%s: another writer is in the way; try again",
				 path);
	if (r == -ENOMEM)
		return error_set(visit->error, r, "out of memory");
	if (r == -EACCES || r == -EPERM)
		return error_set(visit->error, -EACCES, "%s: cannot %s %s: %s; check whose it is",
				 path, verb, what, strerror(-r));
	return error_set(visit->error, -EHOSTUNREACH, "%s: cannot %s %s: %s; check its disk", path,
			 verb, what, strerror(-r));
}

static int explain_absence(const struct visit *visit, int r)
{
	if (r == -EIO && visit->directory)
		return error_set(visit->error, -EHOSTUNREACH,
				 "%s: cannot read " MARKER_NAME
				 ": %s; check its disk, and if only that file is bad, replace it "
				 "by one with any text",
				 visit->client->path, strerror(-r));
	if (r != -ENOENT && r != -ENOTDIR)
		return host_failure(visit, r, "read", "the backup");
	if (visit->directory && directory_is_backup(visit->directory))
		return error_set(visit->error, -EHOSTUNREACH,
				 "%s: the backup has lost its file " MARKER_NAME
				 "; make one with any text in it",
				 visit->client->path);
	return error_set(visit->error, -EHOSTUNREACH,
			 "%s: there is no backup there; mount its disk, or start one with `lsmctl "
			 "push --create`",
			 visit->client->path);
}

static int expect_backup(const struct visit *visit, const struct file_id *found)
{
	struct client *client = visit->client;

	WITH_MUTEX(&client->mutex);
	if (client->is_bound && !file_id_equal(&client->backup, found))
		return error_set(visit->error, -EHOSTUNREACH,
				 "%s: another backup has taken its place; mount the right disk",
				 client->path);

	client->backup = *found;
	client->is_bound = true;
	return 0;
}

/* The result of a call that has done all but return. */
static int conclude(const struct visit *visit, int r, const char *verb)
{
	struct file_id found;
	int marked;

	if (r == 0)
		return 0;
	if (r == -EEXIST || (r == -EFBIG && strcmp(verb, "read") == 0))
		return error_set(visit->error, r, "%s: %s %s", visit->client->path, visit->file,
				 r == -EEXIST ? "has changed" : "is too large");

	marked = marker_read_uncached(visit->directory, &found);
	marked = marked ? explain_absence(visit, marked) : expect_backup(visit, &found);
	if (marked != 0)
		return marked;
	if ((r == -ENOENT || r == -EUCLEAN) && strcmp(verb, "read") == 0)
		return error_set(visit->error, r, "%s: %s is %s", visit->client->path, visit->file,
				 r == -ENOENT ? "missing" : "cut short");
	return host_failure(visit, r, verb, visit->file);
}

/* ---- Getting there ---- */

static void swap_separators(char *name, char from, char to)
{
	while ((name = strchr(name, from)))
		*name = to;
}

/* `name` is an object's, or the start of one. */
static int visit_begin(struct visit *visit, const char *name)
{
	struct client *client = visit->client;
	int r;

	if (client->cancelled)
		return error_set(visit->error, -ECANCELED, "%s: cancelled", client->path);
	if (name[strspn(name, NAME_CHARACTERS "/")] || name[0] == '/' || strlen(name) > NAME_MAX)
		return error_set(visit->error, -EINVAL, "a directory cannot hold an object '%s'",
				 name);

	snprintf(visit->file, sizeof(visit->file), "%s", name);
	swap_separators(visit->file, '/', '.');
	client->requests++;
	r = client->medium.open(client->medium.context, client->path, &visit->directory);
	return r < 0 ? explain_absence(visit, r) : 0;
}

static int visit_backup(struct visit *visit, const char *name)
{
	struct file_id found;
	int r = visit_begin(visit, name);

	if (r != 0)
		return r;

	r = marker_read(visit->directory, &found);
	return r ? explain_absence(visit, r) : expect_backup(visit, &found);
}

static int visit_to_write(struct visit *visit, const char *name)
{
	if (!visit->client->writable)
		return error_set(visit->error, -EACCES, "%s: it was opened only for reading",
				 visit->client->path);
	return visit_backup(visit, name);
}

/* Such a name ends in a hash of the bytes, so any backup that has it has the same object. */
static bool is_immutable(const char *name)
{
	return strchr(name, '/');
}

/* ---- The calls ---- */

/* Whole objects are also read to learn whether this very backup has them. */
static int get_object(struct lsm_objects *objects, struct lsm_object_get *get,
		      struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	VISIT(visit, objects, error);
	int r = visit_backup(&visit, get->name);

	if (r == 0)
		r = conclude(&visit,
			     read_current(visit.directory, visit.file, get->size_max, &bytes),
			     "read");
	if (r != 0)
		return r;

	visit.client->received_bytes += bytes.size;
	get->tag = tag_of(buffer_slice(&bytes));
	get->size = bytes.size;
	get->data = TAKE(bytes.data);
	return 0;
}

static int read_range(struct lsm_objects *objects, const char *name, uint64_t offset, void *buffer,
		      size_t size, struct lsm_error *error)
{
	VISIT(visit, objects, error);
	CLEANUP(file_closep) struct file *file = NULL;
	int r = is_immutable(name) ? visit_begin(&visit, name) : visit_backup(&visit, name);

	if (r != 0)
		return r;

	r = storage_open(visit.directory, visit.file, OPEN_READ, &file)
		    ?: read_past_bad_sectors(visit.directory, file, offset, buffer, size);
	if (r == 0)
		visit.client->received_bytes += size;
	return conclude(&visit, r, "read");
}

static int put_object(struct lsm_objects *objects, struct lsm_object_put *put,
		      struct lsm_error *error)
{
	struct slice bytes = slice_of(put->data, put->size);
	VISIT(visit, objects, error);
	int r = visit_to_write(&visit, put->name);

	if (r != 0)
		return r;

	r = is_immutable(put->name) && put->condition == LSM_PUT_ALWAYS
		    ? replace_at_once(visit.directory, visit.file, bytes)
		    : replace_in_turn(visit.directory, visit.file, put);
	if (r != 0)
		return conclude(&visit, r, "write");

	visit.client->sent_bytes += put->size;
	put->tag = tag_of(bytes);
	return 0;
}

static int remove_file(struct lsm_storage *directory, const char *name)
{
	int r = storage_remove(directory, name);

	return r == -ENOENT ? 0 : r;
}

/* Not synced: a dead object that comes back is found by the next listing. */
static int remove_object(struct lsm_objects *objects, const char *name, struct lsm_error *error)
{
	VISIT(visit, objects, error);
	int r = visit_to_write(&visit, name);

	if (r != 0)
		return r;

	if (strcmp(name, HEAD_FILE) == 0)
		r = remove_file(visit.directory, HEAD_COPY_FILE);
	return conclude(&visit, r ?: remove_file(visit.directory, visit.file), "remove");
}

struct listing {
	const struct visit *visit;
	lsm_object_fn fn;
	void *context;
	int ended; /* what `fn` gave, if that ended the listing */
};

static int list_file(void *context, const char *file_name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct listing *listing = context;
	const struct visit *visit = listing->visit;
	char name[NAME_MAX + 1];
	struct lsm_object_info object = { .name = name };
	int r;

	if (strncmp(file_name, visit->file, strlen(visit->file)) != 0 ||
	    file_name[strspn(file_name, NAME_CHARACTERS ".")] || is_draft(file_name) ||
	    strcmp(file_name, HEAD_COPY_FILE) == 0)
		return 0;

	r = storage_open(visit->directory, file_name, OPEN_READ, &file)
		    ?: file_size(file, &object.size);
	/* It has just been removed, or is no regular file. */
	if (r == -ENOENT || r == -EUCLEAN || r == -ELOOP)
		return 0;
	if (r != 0)
		return r;

	snprintf(name, sizeof(name), "%s", file_name);
	swap_separators(name, '.', '/');
	r = listing->fn(listing->context, &object);
	listing->ended = MIN(r, 0);
	return r;
}

static int list_objects(struct lsm_objects *objects, const char *prefix, lsm_object_fn fn,
			void *context, struct lsm_error *error)
{
	VISIT(visit, objects, error);
	struct listing listing = { &visit, fn, context, 0 };
	struct file_id found;
	int r = visit_backup(&visit, prefix);

	if (r != 0)
		return r;

	/* On FAT, a listing just ends where the disk stops answering. */
	r = storage_list(visit.directory, list_file, &listing)
		    ?: marker_read_uncached(visit.directory, &found);
	if (r == 0 || listing.ended != 0)
		return listing.ended;
	return host_failure(&visit, r, "list", "the backup");
}

static int identify(struct lsm_objects *objects, uint8_t id[LSM_OBJECTS_ID_SIZE],
		    struct lsm_error *error)
{
	VISIT(visit, objects, error);
	struct client *client = visit.client;
	struct file_id found;
	int r = visit_begin(&visit, "");

	if (r != 0)
		return r;

	r = marker_read(visit.directory, &found);
	if (r != 0)
		return explain_absence(&visit, r);

	WITH_MUTEX(&client->mutex);
	client->backup = found;
	client->is_bound = true;
	memcpy(id, found.bytes, LSM_OBJECTS_ID_SIZE);
	return 0;
}

static int measure_room(struct lsm_objects *objects, uint64_t *ret, struct lsm_error *error)
{
	VISIT(visit, objects, error);
	struct host_space space;
	int r = visit_backup(&visit, "");

	if (r != 0)
		return r;

	r = storage_space(visit.directory, &space);
	if (r != 0)
		return host_failure(&visit, r, "measure", "the free space");

	/* Some FUSE file systems give zeros for what they do not know. */
	*ret = space.total > 0 ? space.available : UINT64_MAX;
	return 0;
}

static void count_traffic(struct lsm_objects *objects, struct lsm_object_traffic *ret)
{
	struct client *client = client_of(objects);

	*ret = (struct lsm_object_traffic){ client->requests, client->sent_bytes,
					    client->received_bytes };
}

static void cancel(struct lsm_objects *objects)
{
	client_of(objects)->cancelled = true;
}

static void client_free(struct lsm_objects *objects)
{
	struct client *client = client_of(objects);

	pthread_mutex_destroy(&client->mutex);
	free(client);
}

int directory_client_new(const char *path, bool writable, struct medium medium,
			 struct lsm_objects **ret)
{
	static const struct lsm_objects_ops operations = {
		.get = get_object,
		.read = read_range,
		.put = put_object,
		.remove = remove_object,
		.list = list_objects,
		.traffic = count_traffic,
		.cancel = cancel,
		.free = client_free,
		.identify = identify,
		.room = measure_room,
	};
	struct client *client = calloc(1, sizeof(*client) + strlen(path) + 1);

	if (!client)
		return -ENOMEM;

	memcpy(client->path, path, strlen(path) + 1);
	client->objects = (struct lsm_objects){ &operations, client->path };
	client->medium = medium;
	client->writable = writable;
	pthread_mutex_init(&client->mutex, NULL);
	*ret = &client->objects;
	return 0;
}

static int examine_head(struct lsm_objects *objects, struct lsm_error *error)
{
	VISIT(visit, objects, error);
	int r = visit_backup(&visit, HEAD_FILE);

	if (r != 0)
		return r;

	r = head_needs_copying(visit.directory);
	return r < 0 ? conclude(&visit, r, "read") : r;
}

int directory_head_is_degraded(struct lsm_objects *objects, struct lsm_error *error)
{
	return objects->ops->get == get_object ? examine_head(objects, error) : 0;
}

static int open_on_host(void *context, const char *path, struct lsm_storage **ret)
{
	return posix_storage_new(path, false, false, ret);
}

int lsm_directory_open(const char *path, bool writable, struct lsm_objects **ret,
		       struct lsm_error *error)
{
	int r;

	if (path[0] != '/')
		return error_set(error, -EINVAL, "a backup's path must be absolute, unlike '%s'",
				 path);

	r = directory_client_new(path, writable,
				 (struct medium){ open_on_host, storage_free, NULL }, ret);
	return r < 0 ? error_set(error, r, "out of memory") : 0;
}
