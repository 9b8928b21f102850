#include "remote/fetch/line.h"

#include "base/lock.h"
#include "remote/ties.h"

#define MEMORY_CACHE_SIZE (32 * MIB)
#define NO_WAY "no connection to its remote was given"

static struct line *line_of(struct origin *origin)
{
	return container_of(origin, struct line, origin);
}

bool line_is_up(struct line *line, struct lsm_error *cause)
{
	WITH_MUTEX(&line->mutex);
	if (!line->options->objects && !line->options->connect)
		return error_set(cause, false, NO_WAY);
	if (line->failing && cause)
		*cause = line->cause;
	return !line->failing;
}

bool line_note(struct line *line, const struct lsm_error *failure)
{
	WITH_MUTEX(&line->mutex);
	bool was_up = !line->failing;

	line->failing = failure;
	if (failure)
		line->cause = *failure;
	return was_up;
}

static int make_cache(struct line *line)
{
	struct range_cache *cache = NULL;
	struct file *file = NULL;
	int r;

	WITH_MUTEX(&line->setup_mutex);
	if (line->cache)
		return 0;

	/* A full disk must not keep anything from being read. */
	if (line->disk_cache_size > 0 &&
	    storage_open(line->directory, CACHE_FILE_NAME, OPEN_CREATE, &file) == 0)
		line->has_cache_file = true;
	r = range_cache_new(file, file ? line->disk_cache_size : MEMORY_CACHE_SIZE, &cache);
	line->cache = cache;
	return r;
}

static int line_cache(struct origin *origin, struct range_cache **ret)
{
	struct line *line = line_of(origin);
	int r = line->cache ? 0 : make_cache(line);

	*ret = line->cache;
	return r;
}

int line_connect(struct line *line, const struct file_id *remote, struct lsm_error *error)
{
	const struct lsm_remote_options *options = line->options;
	CLEANUP(ties_release) struct ties ties = { 0 };
	struct lsm_objects *objects = NULL;
	const struct tie *tie;
	int r;

	WITH_MUTEX(&line->setup_mutex);
	if (line->objects)
		return 0;
	if (!options->connect)
		return error_set(error, -ENOTCONN, NO_WAY);

	r = ties_load(line->directory, &ties);
	if (r != 0)
		return error_set(error, r, "cannot read " TIES_NAME ": %s", lsm_strerror(r));

	tie = ties_find(&ties, remote);
	if (!tie)
		return error_set(error, -ENOTCONN,
				 "the file " TIES_NAME
				 " no longer says where its remote is; name it");

	r = options->connect(options->connect_context, tie->settings, &objects, error);
	if (r == 0)
		line->objects = objects;
	return r;
}

/* An object that is absent proves a loss only if this is the right place to look. */
static int confirm_loss(struct lsm_objects *objects, const struct stub *stub,
			struct lsm_error *error)
{
	CLEANUP(head_release) struct head head = { 0 };
	int r = head_fetch(objects, &head, NULL, error);

	if (r != 0)
		return -EREMOTEIO;
	if (!file_id_equal(&head.remote, &stub->remote))
		return error_set(error, -EREMOTEIO, "%s is not the remote that it was evicted to",
				 objects->url);
	if (head.epoch < stub->file.object.epoch)
		return error_set(error, -EREMOTEIO,
				 "%s is an older copy of the remote that it was evicted to",
				 objects->url);
	return head_explain_object(objects, &stub->file, -ENOENT, error);
}

static int line_fetch(struct origin *origin, const struct stub *stub, uint64_t offset, void *buffer,
		      size_t size)
{
	struct file_name name = file_name_of(stub->file.kind, stub->file.number);
	struct line *line = line_of(origin);
	struct lsm_error cause = { "" };
	int r = -EREMOTEIO;

	if (line->objects || line_connect(line, &stub->remote, &cause) == 0) {
		struct lsm_objects *objects = line->objects;

		r = object_read_result(objects->ops->read(objects,
							  object_name_of(&stub->file.object).text,
							  offset, buffer, size, &cause));
		if (r == -ESTALE)
			r = confirm_loss(objects, stub, &cause);
	}
	if (line_note(line, r == -EREMOTEIO ? &cause : NULL) && r == -EREMOTEIO)
		context_warn(line->context, "%s is evicted, and cannot be read for now: %s",
			     name.text, cause.message);
	if (r == -ESTALE)
		context_warn(line->context, "%s; another writer may have deleted it",
			     cause.message);
	return r;
}

void line_init(struct line *line, struct context *context, const struct lsm_remote_options *options)
{
	*line = (struct line){
		.origin = { line_cache, line_fetch, options->may_wait },
		.context = context,
		.directory = context->storage,
		.options = options,
	};
	atomic_init(&line->objects, options->objects);
	pthread_mutex_init(&line->setup_mutex, NULL);
	pthread_mutex_init(&line->mutex, NULL);
}

void line_release(struct line *line)
{
	struct lsm_objects *objects = line->objects;

	if (line->cache)
		range_cache_free(line->cache);
	if (line->has_cache_file && storage_remove(line->directory, CACHE_FILE_NAME) < 0)
		context_warn(line->context, "cannot remove " CACHE_FILE_NAME);
	if (objects && objects != line->options->objects)
		objects->ops->free(objects);
	pthread_mutex_destroy(&line->mutex);
	pthread_mutex_destroy(&line->setup_mutex);
}
