#include "remote/fetch/connection.h"

#include "base/lock.h"
#include "remote/remote_state.h"

#define MEMORY_CACHE_SIZE (32 * MIB)
#define NO_CLIENT_MESSAGE "no connection to its remote was given"

static struct connection *connection_of(struct origin *origin)
{
	return container_of(origin, struct connection, origin);
}

bool connection_is_up(struct connection *connection, struct lsm_error *cause)
{
	WITH_MUTEX(&connection->mutex);
	if (!connection->objects && !connection->options->connect)
		return error_set(cause, false, NO_CLIENT_MESSAGE);
	if (connection->failing && cause)
		*cause = connection->cause;
	return !connection->failing;
}

bool connection_note(struct connection *connection, const struct lsm_error *failure)
{
	WITH_MUTEX(&connection->mutex);
	bool was_up = !connection->failing;

	connection->failing = failure;
	if (failure)
		connection->cause = *failure;
	return was_up;
}

void connection_allow_disk_cache(struct connection *connection, uint64_t size)
{
	WITH_MUTEX(&connection->setup_mutex);
	connection->disk_cache_size = size;
}

static int make_cache(struct connection *connection)
{
	struct range_cache *cache = NULL;
	struct file *file = NULL;
	int r;

	WITH_MUTEX(&connection->setup_mutex);
	if (connection->cache)
		return 0;

	/* A full disk must not keep anything from being read. */
	if (connection->disk_cache_size > 0 &&
	    storage_open(connection->directory, CACHE_FILE_NAME, OPEN_CREATE, &file) == 0)
		connection->has_cache_file = true;
	r = range_cache_new(file, file ? connection->disk_cache_size : MEMORY_CACHE_SIZE, &cache);
	connection->cache = cache;
	return r;
}

static int connection_cache(struct origin *origin, struct range_cache **ret)
{
	struct connection *connection = connection_of(origin);
	int r = connection->cache ? 0 : make_cache(connection);

	*ret = connection->cache;
	return r;
}

void connection_use(struct connection *connection, struct lsm_objects *objects)
{
	WITH_MUTEX(&connection->setup_mutex);
	if (atomic_exchange(&connection->objects, objects) != objects)
		outage_note(&connection->outage, 0, NULL);
}

int connection_connect(struct connection *connection, const struct file_id *remote,
		       struct lsm_error *error)
{
	const struct lsm_remote_options *options = connection->options;
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	struct lsm_objects *objects = NULL;
	const struct known_remote *known;
	int r;

	WITH_MUTEX(&connection->setup_mutex);
	if (connection->objects)
		return 0;
	if (!options->connect)
		return error_set(error, -ENOTCONN, NO_CLIENT_MESSAGE);

	r = remote_state_load(connection->directory, &remotes, error);
	if (r != 0)
		return r;

	known = remote_state_find(&remotes, remote);
	if (!known)
		return error_set(error, -ENOTCONN,
				 "the file " REMOTE_STATE_NAME
				 " no longer says where its remote is; name it");

	r = options->connect(options->connect_context, known->settings, &objects, error);
	if (r == 0)
		connection->objects = connection->own_objects = objects;
	return r;
}

int connection_confirm_loss(const struct env *env, struct lsm_objects *objects,
			    const struct stub *stub, struct lsm_error *error)
{
	CLEANUP(head_release) struct head head = { 0 };
	int r = head_fetch(objects, env->options.key, &head, NULL, error);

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

int connection_read(struct connection *connection, const struct object_ref *object, uint64_t offset,
		    void *buffer, size_t size, struct lsm_error *error)
{
	return outage_read(&connection->outage, connection->objects, object, offset, buffer, size,
			   error);
}

static int connection_fetch(struct origin *origin, const struct stub *stub, uint64_t offset,
			    void *buffer, size_t size)
{
	struct file_name name = file_name_of(stub->file.kind, stub->file.number);
	struct connection *connection = connection_of(origin);
	struct lsm_error cause = { "" };
	int r = -EREMOTEIO;

	if (connection->objects || connection_connect(connection, &stub->remote, &cause) == 0) {
		r = object_read_result(connection_read(connection, &stub->file.object, offset,
						       buffer, size, &cause));
		if (r == -ESTALE)
			r = connection_confirm_loss(connection->env, connection->objects, stub,
						    &cause);
	}
	if (connection_note(connection, r == -EREMOTEIO ? &cause : NULL) && r == -EREMOTEIO)
		env_warn(connection->env, "%s is evicted, and cannot be read for now: %s",
			 name.text, cause.message);
	if (r == -ESTALE)
		env_warn(connection->env, "%s; another writer may have deleted it", cause.message);
	return r;
}

void connection_init(struct connection *connection, struct env *env,
		     const struct lsm_remote_options *options)
{
	*connection = (struct connection){
		.origin = { connection_cache, connection_fetch, options->may_wait },
		.env = env,
		.directory = env->storage,
		.options = options,
	};
	atomic_init(&connection->objects, options->objects);
	outage_init(&connection->outage, env);
	pthread_mutex_init(&connection->setup_mutex, NULL);
	pthread_mutex_init(&connection->mutex, NULL);
}

UNSHARED void connection_release(struct connection *connection)
{
	struct lsm_objects *objects = connection->own_objects;

	outage_cancel(&connection->outage);
	outage_release(&connection->outage);
	if (connection->cache)
		range_cache_free(connection->cache);
	if (connection->has_cache_file &&
	    storage_remove(connection->directory, CACHE_FILE_NAME) < 0)
		env_warn(connection->env, "cannot remove " CACHE_FILE_NAME);
	if (objects)
		objects->ops->free(objects);
	pthread_mutex_destroy(&connection->mutex);
	pthread_mutex_destroy(&connection->setup_mutex);
}
