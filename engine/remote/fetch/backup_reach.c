/* Finds the backup, connects to it, and learns what it holds. */
#include "remote/fetch/backup_source_private.h"

#include "format/unseal.h"
#include "remote/fetch/tier.h"
#include "remote/remote.h"

/* A store may be pushed to one remote after another. Readers may still use an earlier link. */
struct backup_link {
	struct backup_link *next;
	struct file_id remote; /* zeros for a client that the store was given */
	struct connection connection;
};

UNSHARED void backup_source_free_links(struct backup_source *source)
{
	for (struct backup_link *link = source->links, *next; link; link = next) {
		next = link->next;
		connection_release(&link->connection);
		free(link);
	}
}

bool backup_source_is_possible(const struct backup_source *source)
{
	return !source->remote->options.no_healing &&
	       (source->remote->objects || source->remote->options.connect);
}

/* NULL is for a request that was answered. */
static void note_missed(struct backup_source *source, const struct lsm_error *failure)
{
	bool is_news;

	mutex_lock(&source->mutex);
	is_news = failure && !source->is_missed;
	source->is_missed = failure;
	source->misses += source->is_missed;
	if (failure)
		source->cause = *failure;
	mutex_unlock(&source->mutex);

	if (is_news)
		env_warn(source->env, "the backup cannot be used for healing for now: %s",
			 failure->message);
}

int backup_source_note_result(struct backup_source *source, int result,
			      const struct lsm_error *cause)
{
	bool is_answer = result >= 0 || result == -ENOENT || result == -EUCLEAN || result == -EFBIG;

	if (result == -ENOMEM)
		return result;

	note_missed(source, is_answer ? NULL : cause);
	return is_answer ? result : -EREMOTEIO;
}

uint64_t backup_source_misses(struct backup_source *source, struct lsm_error *cause)
{
	WITH_MUTEX(&source->mutex);
	*cause = source->cause;
	return source->misses;
}

static struct connection *link_to(struct backup_source *source, const struct file_id *remote)
	REQUIRES(source->reach_mutex)
{
	struct backup_link *link = source->links;

	while (link && !file_id_equal(&link->remote, remote))
		link = link->next;
	if (link)
		return &link->connection;

	link = calloc(1, sizeof(*link));
	if (!link)
		return NULL;

	link->next = source->links;
	link->remote = *remote;
	connection_init(&link->connection, source->env, &source->remote->options);
	source->links = link;
	return &link->connection;
}

/* Not even -ENOENT, for a file of credentials, says anything about an object. */
static int note_unconnected(struct backup_source *source, int r, const struct lsm_error *cause)
{
	if (r == -ENOMEM)
		return r;

	note_missed(source, cause);
	return -EREMOTEIO;
}

/* 1, or 0 if the store has used no remote. */
static int connect_to_backup(struct backup_source *source, struct connection **ret)
	REQUIRES(source->reach_mutex)
{
	CLEANUP(remote_state_release) struct remote_state remotes = { 0 };
	struct lsm_objects *given = source->remote->objects;
	struct lsm_error cause = { "" };
	struct file_id remote = { 0 };
	int r = given ? 0 : remote_state_read(source->env->storage, &remotes, &cause);

	if (r == -EUCLEAN)
		error_set(&cause, r,
			  "cannot read " REMOTE_STATE_NAME
			  ", which says where it is: %s; name it with "
			  "lsmfs -o remote=BACKUP,takeover, and run lsmctl scrub --heal",
			  lsm_strerror(r));
	if (r != 0)
		return note_unconnected(source, r, &cause);
	if (!given && remotes.count == 0)
		return 0;
	if (!given)
		remote = remotes.items[0].remote;

	*ret = link_to(source, &remote);
	if (!*ret)
		return -ENOMEM;
	if (given)
		connection_use(*ret, given);

	r = connection_connect(*ret, &remote, &cause);
	return r == 0 ? 1 : note_unconnected(source, r, &cause);
}

void backup_source_note_head(struct backup_source *source, const struct lsm_objects *objects,
			     const struct head *head)
{
	WITH_MUTEX(&source->mutex);
	/* Without memory the index is empty, and the head is read again when it is needed. */
	backup_index_update(&source->index, objects->url, head);
}

/* A client that also pushes is moved to another disk only by a push. */
static int take_present_disk(const struct backup_source *source, struct lsm_objects *objects,
			     struct lsm_error *error)
{
	uint8_t disk[LSM_OBJECTS_ID_SIZE];

	if (!objects->ops->identify || objects == source->remote->objects)
		return 0;
	return objects->ops->identify(objects, disk, error);
}

static int read_head(struct backup_source *source, struct connection *connection)
{
	CLEANUP(head_release) struct head head = { 0 };
	struct lsm_objects *objects = connection->objects;
	struct lsm_error cause = { "" };
	int r = outage_admit(&connection->outage, objects, HEAD_NAME, &cause);

	if (r == 0) {
		r = take_present_disk(source, objects, &cause)
			    ?: head_fetch(objects, source->env->options.key, &head, NULL, &cause);
		outage_note(&connection->outage, r, &cause);
	}

	/* Under another key it is another store's, and vouches for nothing. */
	if (r == -ENOKEY || r == -EKEYREJECTED)
		r = -ENOENT;
	r = backup_source_note_result(source, r, &cause);
	if (r == -EREMOTEIO || r == -ENOMEM)
		return r;

	WITH_MUTEX(&source->mutex);
	return backup_index_update(&source->index, objects->url,
				   r == 0 ? &head : &(struct head){ 0 });
}

static bool has_index(struct backup_source *source, const char *url)
{
	WITH_MUTEX(&source->mutex);
	return source->index.url && strcmp(source->index.url, url) == 0;
}

/* 1 with the index of that remote in place, or 0 if there is no backup. */
static int reach(struct backup_source *source, bool anew, struct connection **ret)
{
	int r;

	if (!backup_source_is_possible(source))
		return 0;

	WITH_MUTEX(&source->reach_mutex);
	r = connect_to_backup(source, ret);
	if (r <= 0 || (!anew && has_index(source, atomic_load(&(*ret)->objects)->url)))
		return r;
	return read_head(source, *ret) ?: 1;
}

int backup_source_refresh(struct backup_source *source)
{
	struct connection *connection;

	return reach(source, true, &connection);
}

int backup_source_locate(struct backup_source *source, struct store_file *file,
			 struct backup_copy *ret)
{
	const struct object_ref *object;
	int r;

	/* Its object is the copy that has failed. */
	if (tier_is_evicted(source->remote->tier, store_file_identity(file)))
		return 0;

	r = reach(source, false, &ret->connection);
	if (r <= 0)
		return r;

	WITH_MUTEX(&source->mutex);
	object = backup_index_find(&source->index, file);
	ret->source = source;
	ret->is_live = object;
	object = object ?: backup_index_find_dead(&source->index, file);
	if (object)
		ret->object = *object;
	return object != NULL;
}

int backup_copy_download(const struct backup_copy *copy, struct store_file *file,
			 struct buffer *ret)
{
	struct lsm_objects *objects = copy->connection->objects;
	struct outage *outage = &copy->connection->outage;
	struct object_name name = object_name_of(&copy->object);
	struct lsm_object_get get = { name.text, .size_max = (size_t)store_file_size(file) };
	struct lsm_error cause = { "" };
	int r = outage_admit(outage, objects, name.text, &cause)
			?: outage_note(outage, objects->ops->get(objects, &get, &cause), &cause);

	if (r == 0)
		*ret = (struct buffer){ .data = get.data, .size = get.size, .capacity = get.size };
	return backup_source_note_result(copy->source, r, &cause);
}

bool backup_copy_is_whole(const struct backup_copy *copy, struct store_file *file,
			  struct slice bytes)
{
	return bytes.size == store_file_size(file) && seal_whole_holds(bytes, copy->object.hash) &&
	       object_is_authentic(&copy->object, store_file_key(file), bytes);
}
